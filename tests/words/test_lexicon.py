import pytest

from earmark import EarmarkError
from earmark.words.lexicon import read_lexicon
from tests.words.helpers import LETTER_ALPHABET


def test_entries_are_normalized_or_rejected(tmp_path):
    valid_entries = ["Cat", "Café", "Straße", "don\u2019t", "New York", "ice-cream"]
    invalid_entries = ["R2D2", "東京", "!!!", "<unk>"]
    path = tmp_path / "words.txt"
    path.write_text("\ufeff" + "\r\n".join(valid_entries + invalid_entries), encoding="utf-8")
    lexicon = read_lexicon(path, LETTER_ALPHABET)
    assert list(lexicon.spellings) == "cat cafe strasse don't new york ice cream".split()
    assert list(lexicon.normalized_entries) == ["Café", "Straße", "don\u2019t", "ice-cream"]
    assert list(lexicon.rejected_entries) == invalid_entries


@pytest.mark.parametrize(
    "text",
    [
        "cat\ndog\n",
        "cat 12\ndog 3\n",
        "rank,Word\n1,cat\n2,dog\n",
        "12\tcat\n3\tdog",
        "cat, dog",
        "CAT  K AE1 T\nDOG D AO1 G\n",
        "cat dog",
        "word,count\ncat,12\ndog,3\nTotal,15",
        "  12 cat\n   3 dog 0.5\n",
        "1. cat\n2. dog\n",
        "cat 1.0 k ae t # a pet\ndog 1.0 d ao g\n",
        "word,phones\ncat,K AE T\ndog,D AO G",
        "My words\n\nword;kind\ncat;noun\ndog;noun",
    ],
)
def test_common_word_list_layouts_give_same_lexicon(tmp_path, text):
    (path := tmp_path / "words.txt").write_text(text)
    lexicon = read_lexicon(path, LETTER_ALPHABET)
    assert (list(lexicon.spellings), lexicon.rejected_entries) == (["cat", "dog"], {})


@pytest.mark.parametrize(
    "text",
    [
        "cat,noun\ndog,noun",
        "lemma,count\ncat,12\ndog,3\nmat,1",
        "My words\nlemma\tkind\ncat\tnoun",
        "word,term\ncat,autumn",
    ],
)
def test_table_without_certain_word_column_is_rejected(tmp_path, text):
    (path := tmp_path / "words.txt").write_text(text)
    with pytest.raises(EarmarkError, match=r"word.column"):
        read_lexicon(path, LETTER_ALPHABET)


def test_given_word_column_is_used_and_na_is_a_word(tmp_path):
    (path := tmp_path / "words.csv").write_text("word,Lemma\ncats,cat\nnah,NA\n")
    assert list(read_lexicon(path, LETTER_ALPHABET, "lemma").spellings) == ["cat", "na"]


def test_total_is_a_word_unless_it_has_the_sum_and_a_header_is_no_word(tmp_path):
    (path := tmp_path / "words.csv").write_text("word,count\ncat,12\ndog,3\ntotal,2\n")
    assert list(read_lexicon(path, LETTER_ALPHABET).spellings) == ["cat", "dog", "total"]
    path.write_text("word,count\n")
    with pytest.raises(EarmarkError, match="has no word"):
        read_lexicon(path, LETTER_ALPHABET)
