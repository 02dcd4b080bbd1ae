"""Pseudo-labels: the label imputation step of mi-SVM (Kumar and Raj 2016), for whole events.

A network trained on weak labels scores high only on an event's most discriminative frames. The
scores therefore determine an event's label, and the audio's salience determines its boundaries.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from earmark.core.bands import FrequencyBand
from earmark.features.front_end_selection import MIN_STATIONARY_CONTRAST
from earmark.training.net.dataset import CONFIRMED, REJECTED, PseudoLabels, TrainingExample
from earmark.utils.arrays import find_true_runs, sliding_reduce
from earmark.utils.threads import Mapper
from earmark.utils.types import BoolArray, FloatArray, IntArray

LOCAL_CONTEXT_FRAMES = 32  # on each side, for the local maxima of salience and energy
MIN_SALIENCE = 0.5
MIN_RELATIVE_SALIENCE = 0.1  # relative to the local maximum
MIN_RELATIVE_ENERGY = 0.01  # an event ends 20 dB below the local maximum
# A candidate's score, relative to that of the tag's best candidate in the recording.
MIN_POSITIVE_RATIO, MAX_NEGATIVE_RATIO = 0.15, 0.1
MIN_COMPETING_TAG_RATIO = 0.7  # relative to the candidate's highest score for any tag
WEAK_NEGATIVE_WEIGHT = 0.3  # the loss weight of a tagged recording's frames outside events
BAND_CONTRAST_EXPONENT = 0.7
STATIONARY_SCORE_RATIO = 0.5  # a stationary sound's minimum median score, relative to its maximum
TRANSIENT_ACTIVITY_RATIO = 1.25  # of a confirmed event's mean activity to its recording's


@dataclass(frozen=True, eq=False)
class LabelProfiles:
    """The acoustic properties of each label, estimated from all of its recordings."""

    band_weights: FloatArray  # (labels, bands), from 0 to 1
    is_stationary: BoolArray  # (labels,)


def generate_pseudo_labels(
    examples: Sequence[TrainingExample],
    is_first_pass: BoolArray,
    label_count: int,
    max_gap_frames: int,
    mapper: Mapper,
) -> list[TrainingExample]:
    """Return `examples` with new pseudo-labels for each example that has tags.

    Args:
        examples: Each example with tags must have predictions.
        is_first_pass: For each example, whether the network has yet to be trained on pseudo-labels
            for the example. The scores then mark only parts of events.
        label_count: The number of labels.
        max_gap_frames: The longest pause within one event.
        mapper: Processes the examples in parallel.
    """
    profiles = estimate_label_profiles(examples, label_count, mapper)

    def label_example(index: int) -> PseudoLabels:
        return compute_pseudo_labels(
            examples[index], profiles, max_gap_frames, is_first_pass=is_first_pass[index]
        )

    labelled = list(examples)
    indices = [index for index, example in enumerate(examples) if len(example.supervision.tags)]
    for index, pseudo_labels in zip(indices, mapper(label_example, indices), strict=True):
        labelled[index] = replace(examples[index], pseudo_labels=pseudo_labels)
    return labelled


def estimate_label_profiles(
    examples: Sequence[TrainingExample], label_count: int, mapper: Mapper
) -> LabelProfiles:
    """Return each label's band weights, and whether the label is stationary.

    A stationary label has nearly constant scores in most of its recordings, and is not pulsed.
    Scores are also constant if the network has memorized a few recordings' background, so a
    confirmed event that is more salient than its surroundings overrules them.
    """
    stationary_votes = np.zeros(label_count)
    for example in _select_tagged_examples(examples):
        scores = example.require_predictions().tag_scores
        min_medians = STATIONARY_SCORE_RATIO * scores.max(axis=1).clip(min=0.5)
        votes = np.where(np.median(scores, axis=1) > min_medians, 1, -1)
        activity = example.features.activity
        for tag_index, answers in example.supervision.answers_by_tag_index.items():
            confirmed = activity[answers == CONFIRMED]
            if len(confirmed) and confirmed.mean() > TRANSIENT_ACTIVITY_RATIO * activity.mean():
                votes[tag_index] = -1
        stationary_votes[example.supervision.tags] += votes
    is_stationary = [
        votes > 0 and not _is_pulsed(examples, label)
        for label, votes in enumerate(stationary_votes)
    ]
    band_weights = _estimate_band_weights(examples, label_count, mapper)
    return LabelProfiles(band_weights, np.array(is_stationary))


def estimate_frequency_bands(
    examples: Sequence[TrainingExample], label_count: int, mapper: Mapper
) -> tuple[FrequencyBand, ...]:
    """Return the 5th, 50th and 95th percentile of each label's band weights, in hertz."""
    cumulative_weights = _estimate_band_weights(examples, label_count, mapper).cumsum(1)

    def find_quantile_bands(quantile: float) -> IntArray:
        indices: IntArray = (cumulative_weights < cumulative_weights[:, -1:] * quantile).sum(axis=1)
        return indices

    # Mel filter i extends from edge i to edge i + 2.
    edges_hz = examples[0].features.front_end.edges_hz.round().astype(int)
    lows_hz = edges_hz[find_quantile_bands(0.05)].tolist()
    centers_hz = edges_hz[find_quantile_bands(0.5) + 1].tolist()
    highs_hz = edges_hz[find_quantile_bands(0.95) + 2].tolist()
    return tuple(map(FrequencyBand, lows_hz, centers_hz, highs_hz, strict=True))


def compute_pseudo_labels(
    example: TrainingExample, profiles: LabelProfiles, max_gap_frames: int, *, is_first_pass: bool
) -> PseudoLabels:
    """Return one example's pseudo-labels. Strong labels and review answers take precedence."""
    supervision = example.supervision
    scores = example.require_predictions().tag_scores.astype(np.float32)
    targets = np.zeros(scores.shape, np.float16)
    has_high_score = scores > scores.max(axis=1, keepdims=True) / 2
    if not supervision.is_complete:
        # A few answered recordings are soon memorized, and then score high throughout.
        for tag_index, answers in supervision.answers_by_tag_index.items():
            has_high_score[tag_index] &= answers == CONFIRMED
    weights = np.where(has_high_score, 0, WEAK_NEGATIVE_WEIGHT).astype(np.float16)
    band_weights = profiles.band_weights[supervision.tags]
    is_salient = _find_salient_frames(example, scores, band_weights, is_first_pass)
    novelty = example.features.novelty if is_first_pass else None

    for tag_index, label in enumerate(supervision.tags):
        tag_targets, tag_weights = targets[tag_index], weights[tag_index]
        if profiles.is_stationary[label]:  # part of the noise floor, so no frame is salient
            mean_scores = sliding_reduce(np.add, scores[tag_index], 16, 15) / 32
            is_present = mean_scores > STATIONARY_SCORE_RATIO * np.median(scores[tag_index])
            tag_targets[is_present] = tag_weights[is_present] = 1
            continue
        candidates = find_true_runs(is_salient[tag_index], max_gap_frames)
        positives, ignored = _classify_candidates(candidates, scores, tag_index, novelty)
        for start, stop in positives:
            tag_targets[start:stop] = tag_weights[start:stop] = 1
        for start, stop in ignored:
            tag_weights[start:stop] = 0

    for tag_index, mask in supervision.strong_label_masks.items():
        if supervision.is_complete:
            targets[tag_index], weights[tag_index] = 0, 1
        targets[tag_index, mask] = weights[tag_index, mask] = 1

    # A confirmed event's score peaks at 1, so its salient frames are positives, but not its pauses.
    for tag_index, answers in supervision.answers_by_tag_index.items():
        tag_targets, tag_weights = targets[tag_index], weights[tag_index]
        for start, stop in find_true_runs(answers == CONFIRMED):
            if not tag_targets[start:stop].any():  # present, although no frame is salient
                tag_targets[start:stop] = tag_weights[start:stop] = 1
        tag_targets[answers == REJECTED] = 0
        tag_weights[answers == REJECTED] = 1
    return PseudoLabels(targets, weights)


def _select_tagged_examples(examples: Sequence[TrainingExample]) -> list[TrainingExample]:
    return [example for example in examples if len(example.supervision.tags)]


def _estimate_band_weights(
    examples: Sequence[TrainingExample], label_count: int, mapper: Mapper
) -> FloatArray:
    """Return (labels, bands), from 0 to 1: the bands in which each label is salient."""
    tagged = _select_tagged_examples(examples)
    totals = np.zeros((label_count, tagged[0].features.front_end.band_count), np.float32)
    for example, salience in zip(tagged, mapper(_compute_band_salience, tagged), strict=True):
        totals[example.supervision.tags] += salience
    totals /= totals.max(axis=1, keepdims=True) + 1e-9
    if any(example.supervision.teacher_windows for example in tagged):
        # In field audio, the bands that most labels share are also those of louder, other sounds.
        totals *= (totals / (totals.mean(axis=0) + 0.1)) ** BAND_CONTRAST_EXPONENT
        totals /= totals.max(axis=1, keepdims=True) + 1e-9
    return ((totals - 0.15) / 0.5).clip(0, 1)


def _compute_band_salience(example: TrainingExample) -> FloatArray:
    """Return (tags, bands): the log salience weighted by each tag's scores, with a maximum of 1."""
    features = example.features
    frame_weights = example.require_predictions().tag_scores * features.activity
    chunk_totals = [
        frame_weights[:, chunk.start : chunk.stop]
        @ np.log1p(features.compute_salience(chunk).excess_z_score)
        for chunk in features.chunks
    ]
    totals = np.sum(chunk_totals, 0)
    normalized: FloatArray = totals / (totals.max(axis=1, keepdims=True) + 1e-20)
    return normalized


def _is_pulsed(examples: Sequence[TrainingExample], label: int) -> bool:
    """Return whether the label's recordings differ from others in peaks, but not in noise spectrum.

    For example, a bat calls so often that its score never drops, but the sound is not stationary.
    Nor does the score of a label without negatives drop, so then the noise spectrum alone decides.
    """
    has_label = np.array([label in example.supervision.tags for example in examples])
    if has_label.all():
        return False
    peaks = np.array([example.features.novelty.max() for example in examples])
    spectra = np.array([example.features.chunks[0].noise.median for example in examples])
    spectra -= np.median(spectra, axis=1, keepdims=True)
    contrast = np.median(spectra[has_label], axis=0) - np.median(spectra[~has_label], axis=0)
    has_higher_peaks = np.median(peaks[has_label]) > np.quantile(peaks[~has_label], 0.75)
    others = compress(examples, ~has_label)
    lacks_negatives = all(label in example.supervision.ignored_labels for example in others)
    return bool((has_higher_peaks or lacks_negatives) and contrast.max() < MIN_STATIONARY_CONTRAST)


def _find_salient_frames(
    example: TrainingExample, scores: FloatArray, band_weights: FloatArray, is_first_pass: bool
) -> BoolArray:
    """Return (tags, frames): whether the frame is salient in the bands of the tag."""
    features = example.features
    edges_hz = features.front_end.edges_hz
    salience_weights = (band_weights / np.sqrt(band_weights.sum(axis=1, keepdims=True) + 1e-6)).T
    energy_weights = (band_weights**2 * (edges_hz[2:] - edges_hz[:-2])).T.astype(np.float32)
    salience_blocks, energy_blocks = [], []
    for chunk_salience in map(features.compute_salience, features.chunks):
        salience_blocks.append(chunk_salience.excess_z_score @ salience_weights)
        energy_blocks.append(chunk_salience.excess_power @ energy_weights)
    salience, energy = np.concatenate(salience_blocks), np.concatenate(energy_blocks)

    dilated_scores = _compute_local_maxima(scores.T, 2)
    min_salience = MIN_RELATIVE_SALIENCE * _compute_local_maxima(salience, LOCAL_CONTEXT_FRAMES)
    is_salient: BoolArray = salience > np.maximum(MIN_SALIENCE, min_salience)
    tag_energy = energy * (dilated_scores > 0.3 * scores.max(axis=1))
    peak_energy = _compute_local_maxima(tag_energy, LOCAL_CONTEXT_FRAMES)
    is_salient &= energy > MIN_RELATIVE_ENERGY * peak_energy
    if not is_first_pass:  # the scores now cover whole events, so they separate adjacent events
        is_salient &= dilated_scores > 0.3 * _compute_local_maxima(scores.T, 50)
    return is_salient.T


def _compute_local_maxima(values: FloatArray, context_frames: int) -> FloatArray:
    return sliding_reduce(np.maximum, values, context_frames, context_frames)


def _classify_candidates(
    candidates: IntArray, scores: FloatArray, tag_index: int, novelty: FloatArray | None
) -> tuple[IntArray, IntArray]:
    """Return the rows of `candidates` that are positives for the tag, and the rows to ignore.

    The tag's best candidate is always a positive.

    Args:
        candidates: Rows of (start, stop).
        scores: Shape (tags, frames).
        tag_index: The tag's row in `scores`.
        novelty: Shape (frames,). If given, scores are scaled by sqrt(1 + peak novelty).
    """
    if not len(candidates):
        return candidates, candidates
    segments = [scores[:, start:stop] for start, stop in candidates]
    candidate_scores = np.array([0.8 * s.mean(axis=1) + 0.2 * s.max(axis=1) for s in segments])
    if novelty is not None:
        candidate_scores *= np.sqrt([[1 + novelty[start:stop].max()] for start, stop in candidates])
    tag_scores = candidate_scores[:, tag_index]
    best_score = tag_scores.max()
    is_competitive = tag_scores >= MIN_COMPETING_TAG_RATIO * candidate_scores.max(axis=1)
    is_positive = (tag_scores >= best_score) | (
        (tag_scores > MIN_POSITIVE_RATIO * best_score) & is_competitive
    )
    is_ignored = ~is_positive & (tag_scores > MAX_NEGATIVE_RATIO * best_score)
    return candidates[is_positive], candidates[is_ignored]
