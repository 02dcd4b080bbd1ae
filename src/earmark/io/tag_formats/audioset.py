"""AudioSet's lists of segments, whose tags are IDs in its ontology."""

from earmark.io.tag_formats.base import TagFormat

FORMAT = TagFormat(
    name="an AudioSet table",
    signatures=[("ytid", "positivelabels")],
    tag_pattern="positivelabels",
)
