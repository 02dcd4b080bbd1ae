"""Synthetic CTC posteriors, for which the correct output is known."""

import string

import numpy as np
import soundfile
from scipy.special import log_softmax

from earmark.words.acoustic_model import AcousticModel
from earmark.words.language_model import read_language_model
from earmark.words.lexicon import read_lexicon
from earmark.words.recognizer import Recognizer
from earmark.words.tokens import Alphabet

LETTER_ALPHABET = Alphabet(("", "", *string.ascii_uppercase, "'"), blank_id=0, space_id=1)
VOCABULARY = "the a cat dog sat ran on mat gather coal to home and big red".split()
RATE_HZ, HOP_SAMPLES = 16_000, 320
FRAME_STEP_S = HOP_SAMPLES / RATE_HZ


def encode_text(text):
    """Return the token ID of each frame: two frames of each letter, then two blanks."""
    token_ids = [
        LETTER_ALPHABET.token_ids.get(letter, LETTER_ALPHABET.space_id) for letter in text + " "
    ]
    return [frame for token_id in token_ids for frame in (token_id, token_id, 0, 0)]


def make_log_posteriors(token_ids, token_count=29):
    return log_softmax(12 * np.eye(token_count)[token_ids], axis=1).astype("f4")


def make_recognizer(vocabulary=VOCABULARY, alphabet=LETTER_ALPHABET, text_path=None):
    lexicon = read_lexicon(vocabulary, alphabet)
    language_model = read_language_model(text_path, lexicon.spellings, alphabet.split_words)
    return Recognizer(alphabet, lexicon, language_model)


def recognize_text(text, vocabulary=VOCABULARY, text_path=None):
    blocks = [make_log_posteriors(encode_text(text))]
    return list(
        make_recognizer(vocabulary, LETTER_ALPHABET, text_path).iter_words(blocks, FRAME_STEP_S)
    )


class FakeAcousticModel(AcousticModel):
    """Reads each frame's token ID from its amplitude."""

    def __init__(self, source):
        self.alphabet, self.rate_hz, self.hop_samples = LETTER_ALPHABET, RATE_HZ, HOP_SAMPLES
        self.name = self.digest = source

    def compute_log_posteriors(self, samples):
        centers = samples[HOP_SAMPLES // 2 : -HOP_SAMPLES // 2 : HOP_SAMPLES]
        return make_log_posteriors((centers * 100).round().astype(int).clip(0, 28))


def synthesize_tokens(token_ids):
    """Return the audio from which `FakeAcousticModel` recognizes `token_ids`."""
    return np.repeat(token_ids, HOP_SAMPLES) / 100


def write_fake_speech(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, synthesize_tokens(encode_text(text)), RATE_HZ, "FLOAT")
