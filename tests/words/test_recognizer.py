import numpy as np
import pytest

from earmark.words.lexicon import read_lexicon
from earmark.words.oov_detectors import compute_untrained_scores
from earmark.words.tokens import Alphabet
from tests.words.helpers import (
    FRAME_STEP_S,
    VOCABULARY,
    encode_text,
    make_log_posteriors,
    make_recognizer,
    recognize_text,
)


def test_recognizers_disagree_only_on_oov_word():
    words = recognize_text("the cat gathercole sat")
    assert [word.greedy_text for word in words if word.kl_divergence > 1] == ["gathercole"] * 2
    matching_words = [
        word for word in words if max(word.cmax, word.kl_divergence, word.log_ratio) < 0.1
    ]
    assert [
        (word.text, word.greedy_text, word.onset_s, word.offset_s) for word in matching_words
    ] == [
        ("the", "the", 0, 0.2),
        ("cat", "cat", 0.32, 0.52),
        ("sat", "sat", pytest.approx(1.52), 1.72),
    ]


@pytest.mark.parametrize(
    ("vocabulary", "text"),
    [(VOCABULARY, "the xq cat"), (["cat"], "dog"), (["the", "extraordinary"], "the extra")],
)
def test_word_skipped_by_constrained_recognizer_is_reported(vocabulary, text):
    words = recognize_text(text, vocabulary)
    assert [word.greedy_text for word in words] == text.split()
    is_oov = [word not in vocabulary for word in text.split()]
    assert (compute_untrained_scores(words) > 0.5).tolist() == is_oov


def test_silence_has_no_words():
    assert not list(make_recognizer().iter_words([make_log_posteriors([0] * 99)], FRAME_STEP_S))


def test_word_posterior_is_shared_between_equally_close_words():
    (word,) = recognize_text("bat", ["cat", "mat", "sat", "dog"])
    assert 1 - word.cmax == pytest.approx(1 / 3, abs=0.03)


def test_long_stream_is_split_between_words():
    text = " ".join(np.random.default_rng(0).choice(VOCABULARY, 400))
    blocks = np.array_split(make_log_posteriors(encode_text(text)), 17)
    words = list(make_recognizer().iter_words(blocks, FRAME_STEP_S))
    assert [word.text for word in words] == text.split()
    assert words[-1].offset_s == pytest.approx((4 * len(text) - 2) * FRAME_STEP_S)


def test_phone_model_uses_pronunciation_dictionary(tmp_path):
    phone_alphabet = Alphabet(("", "ah", "k", "ae", "t", "dh", "iy"), blank_id=0, space_id=None)
    path = tmp_path / "cmudict"
    path.write_text(";;; notes\nTHE  DH AH0\nTHE(2)  DH IY1\nCAT  K AE1 T\nDOG\n")
    assert list(read_lexicon(path, phone_alphabet).rejected_entries) == ["DOG"]
    token_ids = [frame for token_id in (5, 6, 2, 3, 4, 2, 6, 4) for frame in (token_id, 0)]
    words = make_recognizer(path, phone_alphabet).iter_words(
        [make_log_posteriors(token_ids, 7)], 0.02
    )
    assert [(word.text, word.greedy_text) for word in words] == (
        [("the", "dh iy"), ("cat", "k ae t"), ("cat", "k iy t")]
    )
