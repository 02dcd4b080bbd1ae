"""Assigns a classifier's window scores to the frames in which each label's sound is salient."""

import math

import numpy as np

from earmark.utils.arrays import sigmoid
from earmark.utils.types import FloatArray

# Levels are in nats. Salience is a cell's level above its band's median.
MAX_MEDIAN_RANGE = math.log(1e6)  # a band 60 dB below the loudest has only codec artifacts
MAX_SALIENCE = math.log(1e9)  # applies to sounds in digital silence
NOISE_SALIENCE = 0.5  # typical of the most salient band in a frame of noise
PEAK_SALIENCE_RANGE = (0.7, 1.1)  # over which the gate fades in; noise alone stays below it
MIN_GATE_SALIENCE = 0.8  # the gate is half open here, or at GATE_PEAK_FRACTION of the peak
GATE_PEAK_FRACTION = 0.3
GATE_SLOPE = 3.0
MIN_GATE = 0.01
CONTEXT_WEIGHT = 0.3  # of a label's highest score in the context


def localize_scores(
    log_power: FloatArray, scores: FloatArray, frames: slice, window_frames: int
) -> FloatArray:
    """Return each label's log probability in `frames`, of shape (frames, labels).

    Args:
        log_power: The smoothed spectrogram of `frames` and their context, (frames, bands).
        scores: The log probabilities of the classifier's windows there, (frames, labels).
        frames: The rows to score.
        window_frames: The length of the classifier's window.
    """
    levels = np.sort(log_power[::2], axis=0)
    medians = levels[len(levels) // 2]
    min_level = max(medians.max() - MAX_MEDIAN_RANGE, log_power.max() - MAX_SALIENCE)
    salience = np.maximum(log_power - np.maximum(medians, min_level), 0)

    # A label's bands are those that are salient while its probability is high.
    top_scores = scores.max(axis=0)
    band_weights = np.exp(scores - top_scores).T @ np.maximum(salience - NOISE_SALIENCE, 0) + 1e-12
    band_weights /= band_weights.max(axis=1, keepdims=True)
    label_salience = (salience[frames, None] * band_weights).max(axis=2)
    nearby = slice(max(frames.start - window_frames, 0), frames.stop + window_frames)
    peaks = (salience[nearby].max(axis=0) * band_weights).max(axis=1)

    # The gate is relative to the peak, so that the classifier alone decides the confidence.
    midpoints = np.maximum(GATE_PEAK_FRACTION * peaks, MIN_GATE_SALIENCE)
    log_gate = _compute_log_gate(label_salience / midpoints) - _compute_log_gate(peaks / midpoints)
    log_gate *= np.interp(peaks, PEAK_SALIENCE_RANGE, (0, 1))
    localized: FloatArray = scores[frames] + CONTEXT_WEIGHT * (top_scores - scores[frames])
    return localized + log_gate


def _compute_log_gate(relative_salience: FloatArray) -> FloatArray:
    log_gate: FloatArray = np.log(MIN_GATE + sigmoid(GATE_SLOPE * (relative_salience - 1)))
    return log_gate
