import gzip
import math

import pytest

from earmark import EarmarkError
from earmark.words.language_model import read_language_model
from tests.words.helpers import LETTER_ALPHABET, VOCABULARY, recognize_text

ARPA_TEXT = """\\data\\
ngram 1=4

\\1-grams:
-99 <s> -0.3
-0.5 CAT -0.2
-1 dog
-2 yak

\\2-grams:
-0.1 <s> dog
-0.7 CAT dog -0.4

\\3-grams:
-0.05 CAT dog CAT
\\end\\
"""


def test_arpa_back_off_matches_manual_calculation(tmp_path):
    (path := tmp_path / "lm.gz").write_bytes(gzip.compress(ARPA_TEXT.encode()))
    vocabulary = ["cat", "dog", "mat"]
    model = read_language_model(path, vocabulary, LETTER_ALPHABET.split_words)
    expected = {
        ("cat", "dog", "cat"): 0.05,
        ("cat", "dog", "dog"): 1.4,
        ("<s>", "cat"): 0.8,
        ("dog", "mat"): 1,
    }
    actual = {ngram: model.compute_cost(ngram[:-1], ngram[-1]) / math.log(10) for ngram in expected}
    assert actual == pytest.approx(expected)
    words = recognize_text("cat dog cat mat", vocabulary, path)
    assert [word.text for word in words] == ["cat", "dog", "cat", "mat"]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (ARPA_TEXT[:-7], "truncated"),
        (ARPA_TEXT.replace("-1 dog", "dog"), "line 7"),
        ("le chien", "no sentence of"),
    ],
)
def test_invalid_language_model_error_names_cause(tmp_path, text, expected_message):
    (path := tmp_path / "lm").write_text(text)
    with pytest.raises(EarmarkError, match=expected_message):
        read_language_model(path, {"cat", "dog"}, LETTER_ALPHABET.split_words)


def test_pruning_keeps_most_probable_ngrams(tmp_path, monkeypatch):
    monkeypatch.setattr("earmark.words.language_model.MAX_NGRAM_COUNT", 2)
    (path := tmp_path / "text").write_text("The cat. The cat! The cat, a dog.")
    model = read_language_model(path, VOCABULARY, LETTER_ALPHABET.split_words)
    assert {ngram for ngram in model.costs if len(ngram) > 1} == {("<s>", "the"), ("the", "cat")}
