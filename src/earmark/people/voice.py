"""Voice activity detection and speaker features."""

import importlib.util
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from earmark.audio.decoding import open_stream
from earmark.audio.resampling import resample_to_mono
from earmark.core.recording import Recording
from earmark.features.backends import create_onnx_session, open_hub_model
from earmark.features.encoder_identity import compute_weights_digest
from earmark.features.plp import PlpFrontEnd
from earmark.people.observations import (
    DEFAULT_ENCODERS,
    FUSION_WINDOW_S,
    LoadedEncoder,
    Observation,
)
from earmark.utils.blocks import iter_overlapping_blocks
from earmark.utils.types import FloatArray

PLP_REPRESENTATION = "plp"
ENCODER_LAYER_COUNT = 3  # higher layers are trained to be speaker-invariant
SPEECH_RATE_HZ = 16_000
VAD_FRAME_SAMPLES, VAD_CONTEXT_SAMPLES = 512, 64  # the input layout of Silero VAD
MIN_SPEECH_S = 0.5  # in a window


class VoiceExtractor:
    """Summarizes the speech in each window. `representation` is "plp" or a wav2vec2-like model."""

    def __init__(self, representation: str) -> None:
        self._representation = representation
        # Importing the package would restrict PyTorch to one thread, so only its file is used.
        if not (package := importlib.util.find_spec("silero_vad")):
            raise ModuleNotFoundError(name="silero_vad")
        path = Path(str(package.origin)).with_name("data") / "silero_vad_16k_sequence.onnx"
        self._vad_session = create_onnx_session(path.read_bytes())

    @property
    def digest(self) -> str | None:
        return None if self._representation == PLP_REPRESENTATION else self._encoder.digest

    def iter_observations(self, recording: Recording, problems: list[str]) -> Iterator[Observation]:
        window_samples = FUSION_WINDOW_S * SPEECH_RATE_HZ
        with open_stream(recording) as stream:
            chunks = resample_to_mono(stream, SPEECH_RATE_HZ)
            for block in iter_overlapping_blocks(chunks, window_samples, window_samples, 0):
                samples = block.padded[-window_samples:]  # a short last block is extended backwards
                probabilities = self._detect_speech(samples / (np.abs(samples).max() + 1e-9))
                speech_starts = np.flatnonzero(probabilities > 0.5) * VAD_FRAME_SAMPLES
                is_in_block = speech_starts >= len(samples) - (block.stop - block.start)
                if is_in_block.sum() * VAD_FRAME_SAMPLES >= MIN_SPEECH_S * SPEECH_RATE_HZ:
                    speech = samples[speech_starts[0] : speech_starts[-1] + VAD_FRAME_SAMPLES]
                    onset_s, offset_s = block.start / SPEECH_RATE_HZ, block.stop / SPEECH_RATE_HZ
                    yield Observation(onset_s, offset_s, self._compute_features(speech))
            # A track of pure silence, as in a muted video, is valid and has no speaker.
            if stream.damaged or stream.gaps_s != [(0, stream.position_s)]:
                problems += stream.problems

    def _detect_speech(self, samples: FloatArray) -> FloatArray:
        """Return the speech probability of each frame of `VAD_FRAME_SAMPLES`."""
        padding_samples = VAD_CONTEXT_SAMPLES, -len(samples) % VAD_FRAME_SAMPLES
        frames = np.lib.stride_tricks.sliding_window_view(
            np.pad(samples, padding_samples).astype(np.float32),
            VAD_CONTEXT_SAMPLES + VAD_FRAME_SAMPLES,
        )[::VAD_FRAME_SAMPLES]
        lstm_state = np.zeros((1, 1, 128), np.float32)
        inputs = {"input": frames, "h": lstm_state, "c": lstm_state}
        probabilities: FloatArray = self._vad_session.run(None, inputs)[0]
        return probabilities.ravel()

    def _compute_features(self, samples: FloatArray) -> FloatArray:
        """Return the mean and standard deviation over time of each frame-level feature."""
        if self._representation == PLP_REPRESENTATION:
            frames = PlpFrontEnd().compute_cepstra(samples, SPEECH_RATE_HZ)
        else:
            normalized = (samples - samples.mean()) / (samples.std() + 1e-9)
            outputs = self._encoder.network(torch.from_numpy(normalized)[None])
            frames = np.asarray(outputs.last_hidden_state[0])
        return np.concatenate([frames.mean(axis=0), frames.std(axis=0)])

    @cached_property
    def _encoder(self) -> LoadedEncoder:
        example = DEFAULT_ENCODERS["voice"]
        with open_hub_model(self._representation, "voice encoder", example) as model:
            digest = compute_weights_digest(model)
            network = model.network.requires_grad_(False)
            network.encoder.layers = network.encoder.layers[:ENCODER_LAYER_COUNT]
            network(input_values=torch.zeros(1, SPEECH_RATE_HZ))
        return LoadedEncoder(network, digest)
