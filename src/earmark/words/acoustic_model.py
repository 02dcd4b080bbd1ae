"""A pretrained CTC model that gives frame-level posteriors of letters or phones."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from earmark.audio.resampling import resample_to_mono
from earmark.core.recording import AudioStream
from earmark.features.backends import has_fast_bfloat16, open_hub_model
from earmark.features.encoder_identity import compute_weights_digest, get_encoder_name
from earmark.utils.blocks import iter_overlapping_blocks
from earmark.utils.errors import EarmarkError
from earmark.utils.types import FloatArray, PathLike
from earmark.words.tokens import Alphabet

DEFAULT_ACOUSTIC_MODEL = "facebook/wav2vec2-base-960h"
ACOUSTIC_WINDOW_S, ACOUSTIC_CONTEXT_S = 16, 2
_SPECIAL_TOKEN_PATTERN = re.compile(r"<.+>|\[.+\]")
_SUBWORD_PREFIXES = ("\u2581", "##")  # of SentencePiece and WordPiece


class AcousticModel:
    """The model at `source`: a name on the Hugging Face hub, or a directory."""

    def __init__(self, source: PathLike) -> None:
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        with open_hub_model(
            source,
            "CTC acoustic model",
            DEFAULT_ACOUSTIC_MODEL,
            auto_class="AutoModelForCTC",
            with_feature_extractor=True,
        ) as model:
            if any("head" in name for name in model.missing_keys):
                raise EarmarkError(f'"{source}" has no trained output layer. Give a CTC model.')
            self.name = get_encoder_name(model.location)
            self.digest = compute_weights_digest(model)
            self._network = model.network.to(self._device)
            self._feature_extractor = model.feature_extractor
            self.rate_hz: int = self._feature_extractor.sampling_rate
            # Otherwise a phone tokenizer requires an external grapheme-to-phoneme program.
            tokenizer = model.load_tokenizer(do_phonemize=False)
            one_second, two_seconds = (
                self.compute_log_posteriors(np.zeros(duration_s * self.rate_hz, np.float32))
                for duration_s in (1, 2)
            )
        self.hop_samples: int = round(self.rate_hz / (len(two_seconds) - len(one_second)))
        blank_id = self._network.config.pad_token_id or 0
        self.alphabet = _build_alphabet(source, tokenizer, one_second.shape[1], blank_id)

    @property
    def frame_step_s(self) -> float:
        return self.hop_samples / self.rate_hz

    def compute_log_posteriors(self, samples: FloatArray) -> FloatArray:
        """Return log posteriors of shape (frames, tokens) for mono `samples` at `rate_hz`."""
        inputs = self._feature_extractor(samples, sampling_rate=self.rate_hz, return_tensors="pt")
        autocast = torch.autocast(
            self._device.type, torch.bfloat16, has_fast_bfloat16(self._device)
        )
        with torch.inference_mode(), autocast:
            logits = self._network(**inputs.to(self._device)).logits[0]
        return np.asarray(logits.float().log_softmax(-1).cpu())

    def iter_log_posteriors(self, stream: AudioStream) -> Iterator[FloatArray]:
        """Yield consecutive blocks of shape (frames, tokens)."""
        hop_samples = self.hop_samples
        block_samples = round(ACOUSTIC_WINDOW_S / self.frame_step_s) * hop_samples
        context_samples = round(ACOUSTIC_CONTEXT_S / self.frame_step_s) * hop_samples
        chunks = resample_to_mono(stream, self.rate_hz)
        for block in iter_overlapping_blocks(
            chunks, block_samples, context_samples, context_samples
        ):
            # The last frame needs samples after it, and the model needs at least 0.25 s of audio.
            padding_samples = max(
                0 if block.right_context else hop_samples, self.rate_hz // 4 - len(block.padded)
            )
            frames = self.compute_log_posteriors(np.pad(block.padded, (0, padding_samples)))
            frame_count = -(-(block.stop - block.start) // hop_samples)  # rounded up
            yield frames[block.left_context // hop_samples :][:frame_count]


def _build_alphabet(source: PathLike, tokenizer: Any, token_count: int, blank_id: int) -> Alphabet:
    tokens_by_id = {token_id: token for token, token_id in tokenizer.get_vocab().items()}
    tokens = [tokens_by_id.get(token_id, "") for token_id in range(token_count)]
    if any(len(token) > 1 and token.startswith(_SUBWORD_PREFIXES) for token in tokens):
        raise EarmarkError(f'"{source}" has subword tokens. Give a model of letters or phones.')
    delimiter = getattr(tokenizer, "word_delimiter_token", None) or "|"
    space_id = next((tokens.index(token) for token in (delimiter, " ") if token in tokens), None)
    symbols = (
        "" if token_id in (blank_id, space_id) or _SPECIAL_TOKEN_PATTERN.fullmatch(token) else token
        for token_id, token in enumerate(tokens)
    )
    return Alphabet(tuple(symbols), blank_id, space_id)
