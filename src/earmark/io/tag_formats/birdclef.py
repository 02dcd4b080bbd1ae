"""The metadata of the BirdCLEF challenges. The tables of 2020 also have a column `species`."""

from earmark.io.tag_formats.base import TagFormat

FORMAT = TagFormat(
    name="a BirdCLEF table",
    signatures=[("filename", "primarylabel", "secondarylabels")],
    tag_pattern="primarylabel|secondarylabels",
    unused_pattern="species",
)
