"""Kaleidoscope's id.csv, meta.csv and cluster.csv, and other tables with its column MANUAL ID."""

from earmark.io.tables import normalize_column_name
from earmark.io.tag_formats.base import NamedCells, RowTags, TagFormat, parse_tag_lists

# Placeholders, in the form that `normalize_column_name` returns. GUANO metadata has them too.
UNIDENTIFIED_IDS = {"noid", "unknown", "unidentified", ""}
NO_ANIMAL_IDS = {"noise", "none", "nobat", "notbat"}


def parse_manual_ids(cells: NamedCells) -> RowTags:
    """Return the species. A row without any ID is unreviewed, so its tags are incomplete."""
    keys_by_id = {name: normalize_column_name(name) for name in parse_tag_lists(cells).tags}
    tags = [name for name, key in keys_by_id.items() if key not in UNIDENTIFIED_IDS | NO_ANIMAL_IDS]
    return RowTags(tags, bool(keys_by_id) and UNIDENTIFIED_IDS.isdisjoint(keys_by_id.values()))


def _build_filenames(cells: NamedCells) -> list[str]:
    """Return the input file, and the file that Kaleidoscope cut from it."""
    folder = cells.get("folder", "")
    names = [cells[column] for column in ("infile", "outfilefs", "outfile") if column in cells]
    return [f"{folder}/{name}" if folder else name for name in names]


FORMAT = TagFormat(
    name="a Kaleidoscope table",
    signatures=[("manualid",), ("speciesmanualid",), ("infile", "autoid")],
    tag_pattern="(species)?manualid",
    parse_tags=parse_manual_ids,
    parses_any_column=True,
    file_pattern="folder|infile|outfile(fs)?",
    build_filenames=_build_filenames,
)
