"""xeno-canto's metadata, with the column names of its API, of its website or of warbleR."""

import re

from earmark.io.tag_formats.base import NamedCells, RowTags, TagFormat
from earmark.io.tag_formats.scientific_names import parse_species

ID_COLUMNS = ("recordingid", "cataloguenumber", "id")
NAME_PATTERN = "gen|sp|genus|specificepithet|scientificname"
BACKGROUND_PATTERN = r"also\d*|otherspecies\d*|backlatin|background(species)?"


def _get_main_name(cells: NamedCells) -> str:
    genus = cells.get("gen") or cells.get("genus", "")
    epithet = cells.get("sp") or cells.get("specificepithet")
    if not epithet:
        return cells.get("scientificname", "")
    return f"{genus.rstrip('.')} {epithet.rstrip('.')}".capitalize()


def _parse_tags(cells: NamedCells) -> RowTags:
    rows = [
        parse_species(_get_main_name(cells), text)
        for name, text in cells.items()
        if re.fullmatch(BACKGROUND_PATTERN, name)
    ] or [parse_species(_get_main_name(cells))]
    return RowTags([tag for row in rows for tag in row.tags], all(row.is_complete for row in rows))


def _build_filenames(cells: NamedCells) -> list[str]:
    numbers = [
        cells[name].removeprefix("XC").removesuffix(".0") for name in ID_COLUMNS if name in cells
    ]
    warbler_prefix = _get_main_name(cells).replace(" ", "-") + "-"
    return [prefix + number for number in numbers[:1] for prefix in ("XC", "", warbler_prefix)]


FORMAT = TagFormat(
    name="a xeno-canto export",
    signatures=[
        ("gen", "sp"),
        ("specificepithet", "genus"),
        ("cataloguenumber", "scientificname"),
    ],
    tag_pattern=f"{NAME_PATTERN}|{BACKGROUND_PATTERN}",
    parse_tags=_parse_tags,
    unused_pattern="species",
    file_pattern="|".join((*ID_COLUMNS, NAME_PATTERN)),
    build_filenames=_build_filenames,
)
