"""The Macaulay Library's export of a media search."""

from earmark.io.tag_formats.base import NamedCells, RowTags, TagFormat
from earmark.io.tag_formats.scientific_names import parse_species


def _parse_tags(cells: NamedCells) -> RowTags:
    return parse_species(cells.get("scientificname", ""), cells.get("backgroundspecies", ""))


def _build_filenames(cells: NamedCells) -> list[str]:
    return [prefix + text.removeprefix("ML") for text in cells.values() for prefix in ("ML", "")]


FORMAT = TagFormat(
    name="a Macaulay Library export",
    signatures=[("mlcatalognumber", "scientificname")],
    tag_pattern="scientificname|backgroundspecies",
    parse_tags=_parse_tags,
    file_pattern="mlcatalognumber",
    build_filenames=_build_filenames,
)
