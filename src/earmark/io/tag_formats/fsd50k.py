"""The ground truth of FSD50K."""

from earmark.io.tag_formats.base import TagFormat

FORMAT = TagFormat(
    name="an FSD50K table",
    signatures=[("fname", "labels", "mids")],
    tag_pattern="labels",
)
