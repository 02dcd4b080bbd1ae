import pytest

from earmark.core.events import resolve_thresholds
from earmark.utils.text import casefold_label, match_label, normalize_label, strip_padding


@pytest.mark.parametrize(
    "spelling",
    [
        "ME\u0301SANGE  bleue",
        "\ufeffm\xe9\xadsange\xa0bleue\u200e",
        "me\u200b\u0301sange bleue\u200d",
        "\uff4d\xe9sange bleue",
    ],
)
def test_equivalent_spellings_have_one_key(spelling):
    assert casefold_label(spelling) == "mésange bleue"


def test_normalize_label_keeps_only_joiners_that_shape_letters():
    assert normalize_label("\u200cme\u0301san\u200dge \u200b") == "mésange"
    assert normalize_label("\u0633\u0647\u200c\u0631\u0647") == "\u0633\u0647\u200c\u0631\u0647"


def test_strip_padding_keeps_interior_characters():
    assert strip_padding("\u202a a\u200b é\xa0\u202c") == "a\u200b é"


def test_match_label_prefers_exact_spelling():
    assert match_label("wren", ["wren\u200b", "wren"]) == "wren"
    assert match_label("owl", ["wren"]) == "owl"


def test_threshold_matches_stored_label_with_invisible_character():
    thresholds = resolve_thresholds({"wren": 0.8, "me\u0301sange": 0.2}, ["wren\u200b", "mésange"])
    assert thresholds == {"wren\u200b": 0.8, "mésange": 0.2}
