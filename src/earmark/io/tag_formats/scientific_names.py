"""Extracts species from the scientific names in the exports of sound archives."""

import re

from earmark.io.cell_lists import split_list
from earmark.io.tag_formats.base import RowTags
from earmark.utils.errors import EarmarkError, format_option
from earmark.utils.text import normalize_label

# The genus and the epithet, which a subspecies or an author may follow, but no second species.
SPECIES_PATTERN = re.compile(
    r"(?:^|\()([A-Z][a-z\u00eb]+)[ _](?!(?:spp?|spec|cf|aff|indet)\b)([a-z][a-z-]++)(?![./]| x )"
)
# xeno-canto's names for an unidentified animal and for a soundscape; they also occur in GBIF.
UNIDENTIFIED_NAME, SOUNDSCAPE_NAME = "Mystery mystery", "Sonus naturalis"


def parse_species(main_name: str, background_text: str = "") -> RowTags:
    """Return the binomial names in `main_name` and in the list `background_text`.

    The tags are incomplete if an animal is not identified to its species.
    """
    species = [_extract_binomial(main_name.capitalize() if main_name.islower() else main_name)]
    for name in split_list(background_text):
        binomial = _extract_binomial(name)
        if not binomial and not re.search(r" (spp?|spec)\b| x |/", name):
            raise EarmarkError(
                f'the background species "{name}" is not a scientific name, unlike the main one. '
                f"Select columns with {format_option('tag_column')} (repeatable)."
            )
        species.append(binomial)
    tags = [name for name in species if name not in ("", UNIDENTIFIED_NAME, SOUNDSCAPE_NAME)]
    return RowTags(tags, bool(tags) and {"", UNIDENTIFIED_NAME}.isdisjoint(species))


def _extract_binomial(name: str) -> str:
    match = SPECIES_PATTERN.search(normalize_label(name))
    return " ".join(match.groups()) if match else ""
