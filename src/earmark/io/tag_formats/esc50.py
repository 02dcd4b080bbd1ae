"""The metadata of ESC-50, and of data sets that follow its layout."""

from earmark.io.tag_formats.base import TagFormat

FORMAT = TagFormat(
    name="an ESC-50 table",
    signatures=[("filename", "fold", "target", "category")],
    tag_pattern="category",
)
