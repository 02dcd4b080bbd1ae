"""Checks after training: sample rates that are too low, and tags that may be wrong."""

import logging

import numpy as np

from earmark.inference.report import Doubt
from earmark.training.dataset import TrainingDataset
from earmark.training.label_noise import compute_label_noise_scores
from earmark.training.result import TrainingResult
from earmark.utils.text import format_truncated_list

logger = logging.getLogger("earmark")

# The minimum label noise scores of a `Doubt`. The threshold for wrong tags is higher, because a
# correctly tagged sound with a low signal-to-noise ratio also has a high noise score.
MISSING_TAG_THRESHOLD = 0.3
WRONG_TAG_THRESHOLD = 0.7


def warn_about_low_sample_rates(dataset: TrainingDataset, result: TrainingResult) -> None:
    """Log the recordings that have a tag whose frequency band is above their Nyquist frequency."""
    rows = zip(result.recordings, result.rates_hz, result.tag_matrix, strict=True)
    descriptions = [
        f"{recording.name} ({dataset.labels[label_index]})"
        for recording, rate_hz, is_tagged in rows
        for label_index in np.flatnonzero(is_tagged).tolist()
        if not result.bands[label_index].is_below_nyquist(rate_hz)
    ]
    if descriptions:
        logger.warning(
            "recordings whose sample rate is too low for their tag (%d): %s",
            len(descriptions),
            format_truncated_list(descriptions),
        )


def find_doubtful_tags(dataset: TrainingDataset, result: TrainingResult) -> tuple[Doubt, ...]:
    """Return the probably missing tags and then the probably wrong ones, by descending score.

    Composite labels are excluded, and so are recordings that have review answers only.
    """
    if not result.recordings:
        return ()
    tag_matrix, is_validation = result.tag_matrix, result.holdout.is_validation
    untagged_names = {bag.recording.name for bag in dataset.bags.values() if bag.is_untagged}
    noise_scores = compute_label_noise_scores(result.peak_logits, tag_matrix, is_validation)
    thresholds = np.where(tag_matrix, WRONG_TAG_THRESHOLD, MISSING_TAG_THRESHOLD)
    doubts = []
    for recording_index, label_index in np.argwhere(noise_scores >= thresholds).tolist():
        filename, label = result.recordings[recording_index].name, dataset.labels[label_index]
        if label in dataset.taxonomy.parts_by_whole or filename in untagged_names:
            continue
        doubts.append(
            Doubt(
                filename=filename,
                tag=label,
                verdict="wrong" if tag_matrix[recording_index, label_index] else "missing",
                doubt=float(noise_scores[recording_index, label_index]),
                at_s=float(result.peak_times_s[recording_index, label_index]),
            )
        )
    return tuple(sorted(doubts, key=lambda doubt: (doubt.verdict, -doubt.doubt)))
