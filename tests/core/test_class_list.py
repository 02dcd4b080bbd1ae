import unicodedata

import pytest

from earmark import EarmarkError
from earmark.core.class_list import ClassList

CLASSES = ClassList(
    (
        ("Rüppell's Warbler", "Curruca ruppeli", "ruewar1"),
        ("Eurasian Blackbird", "Turdus merula"),
        ("Yellow Warbler", "Setophaga petechia"),
        ("Yellow Warbler", "Iduna natalensis"),
        ("Chirp, tweet",),
        ("Boat, Water",),
        ("Water",),
        ("カラ",),
        ("ガラ",),
    )
)


@pytest.mark.parametrize(
    ("label", "expected_index"),
    [
        ("RUPPELLS_WARBLER", 0),
        (unicodedata.normalize("NFD", "rüppell\u2019s warbler"), 0),
        ("ruewar1", 0),
        ("turdus-merula", 1),
        ("TurdusMerula", 1),
        ("Turdus merula_Eurasian Blackbird", 1),
        ("Eurasian Blackbird (Turdus merula)", 1),
        ("Iduna natalensis_Yellow Warbler", 3),
        ("tweet", 4),
        ("water", 6),
        ("ｶﾞ_ﾗ", 8),
    ],
)
def test_label_matches_any_name_in_any_spelling(label, expected_index):
    assert CLASSES.match_labels([label, "blackbird", "-"]) == {label: expected_index}


def test_synonyms_are_used_only_if_label_has_no_match():
    labels = {"merel": ["zwarte lijster", "Turdus merula"], "water": ["tweet"], "other": []}
    assert CLASSES.match_labels(labels) == {"merel": 1, "water": 6}


def test_ambiguous_label_is_rejected_with_unique_names():
    with pytest.raises(EarmarkError, match=r"yellow warbler.*Setophaga petechia.*Iduna natalensis"):
        CLASSES.match_labels(["yellow warbler"])


def test_unmatched_labels_get_suggestions():
    assert CLASSES.describe_unmatched(["blackbird", "turdus_merrula", "cow"]) == (
        '"blackbird" (did you mean "Eurasian Blackbird"?), '
        '"turdus_merrula" (did you mean "Turdus merula"?), "cow"'
    )
