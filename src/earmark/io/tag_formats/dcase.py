"""The weak labels of the DCASE challenges."""

from earmark.io.tag_formats.base import TagFormat

FORMAT = TagFormat(
    name="a DCASE table of weak labels",
    signatures=[("filename", "eventlabels")],
    allows_other_columns=False,
    tag_pattern="eventlabels",
)
