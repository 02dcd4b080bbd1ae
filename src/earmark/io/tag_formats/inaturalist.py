"""iNaturalist's export of observations."""

from earmark.io.tag_formats.base import NamedCells, RowTags, TagFormat, extract_url_filename
from earmark.io.tag_formats.scientific_names import parse_species


def _parse_tags(cells: NamedCells) -> RowTags:
    return parse_species(cells.get("scientificname", ""))


def _build_filenames(cells: NamedCells) -> list[str]:
    return [extract_url_filename(url) for url in cells.values()]


FORMAT = TagFormat(
    name="an iNaturalist export",
    signatures=[("soundurl", "scientificname")],
    tag_pattern="scientificname",
    parse_tags=_parse_tags,
    file_pattern="soundurl",
    build_filenames=_build_filenames,
)
