"""Darwin Core occurrences, such as GBIF's downloads."""

from earmark.io.tag_formats.base import NamedCells, RowTags, TagFormat, extract_url_filename
from earmark.io.tag_formats.scientific_names import parse_species

BACKGROUND_PREFIX = "has background sounds:"  # the only association that implies a sound


def _parse_tags(cells: NamedCells) -> RowTags:
    if cells.get("occurrencestatus", "").casefold() == "absent":
        return RowTags([])
    _, _, background_text = cells.get("associatedtaxa", "").partition(BACKGROUND_PREFIX)
    return parse_species(cells.get("scientificname", ""), background_text)


def _build_filenames(cells: NamedCells) -> list[str]:
    """Return the catalogue number, the names of the media files, and the ID in GBIF."""
    urls = cells.get("associatedmedia", "").split("|")
    names = [cells.get("catalognumber", ""), *map(extract_url_filename, urls)]
    return [name for name in (*names, cells.get("gbifid", "")) if name]


FORMAT = TagFormat(
    name="a Darwin Core table",
    signatures=[(name, "scientificname") for name in ("gbifid", "occurrenceid", "basisofrecord")],
    tag_pattern="scientificname|associatedtaxa|occurrencestatus",
    parse_tags=_parse_tags,
    unused_pattern="class|species|individualcount",
    file_pattern="associatedmedia|catalognumber|gbifid",
    build_filenames=_build_filenames,
)
