from pathlib import Path

import numpy as np
import pytest

import earmark.backbone
from earmark.backbone.scorer import load_backbone_scorer
from earmark.core.recording import AudioStream
from earmark.features.front_end_selection import build_front_end

CALL_FRAMES, SLOT_FRAMES = 16, 160
# The start and end frequency of each call, as fractions of the front end's highest frequency.
SWEEPS = [(0.2, 0.4), (0.4, 0.2), (0.3, 0.3), (0.5, 0.7)]


@pytest.mark.parametrize(("high_hz", "frames_per_s"), [(500, 50), (12_000, 100), (120_000, 800)])
def test_backbone_finds_and_matches_calls_at_any_scale(high_hz, frames_per_s):
    rate_hz = 4 * high_hz
    frame_samples = rate_hz // frames_per_s
    slots = np.random.default_rng(0).normal(0, 0.003, (2 * len(SWEEPS), SLOT_FRAMES, frame_samples))
    call = slice(80, 80 + CALL_FRAMES)
    for index, sweep in enumerate(2 * SWEEPS):
        pitch_scale, amplitude = (1, 0.05) if index < len(SWEEPS) else (1.02, 0.015)
        frequencies_hz = pitch_scale * high_hz * np.linspace(*sweep, CALL_FRAMES * frame_samples)
        samples = amplitude * np.sin(2 * np.pi * frequencies_hz.cumsum() / rate_hz)
        slots[index, call] += samples.reshape(CALL_FRAMES, -1)
    stream = AudioStream("calls", rate_hz, iter([slots.reshape(-1, 1).astype(np.float32)]))

    scorer = load_backbone_scorer(build_front_end(0, high_hz, frames_per_s))
    outputs = np.concatenate(list(scorer.iter_logits(stream, map, logit_count=1)))

    outputs = outputs.reshape(len(slots), SLOT_FRAMES, -1)
    assert (outputs[:, call, 0].mean(axis=1) > 1).all()
    assert (outputs[:, 10:60, 0].mean(axis=1) < -1).all()
    embeddings = outputs[:, call, 1:].mean(axis=1)
    loud, faint = np.split(embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True), 2)
    assert (loud @ faint.T).argmax(axis=1).tolist() == [0, 1, 2, 3]


def test_backbone_files_are_under_5_mb():
    paths = Path(earmark.backbone.__file__).parent.glob("*.*")
    assert sum(path.stat().st_size for path in paths) < 5e6
