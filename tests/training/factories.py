"""Builds datasets and scores without audio."""

import numpy as np

from earmark.core.annotations import Bag
from earmark.core.hierarchy import Hierarchy
from earmark.core.recording import Recording
from earmark.datasets.groupings import Grouping
from earmark.datasets.taxonomy import build_taxonomy, resolve_labels
from earmark.inference.postprocessing import (
    Calibration,
    Candidates,
    PostprocessingConfig,
    RecordingScores,
)
from earmark.training.dataset import TrainingDataset

IDENTITY = Calibration(1, (0, 0))
CONFIG = PostprocessingConfig(1, 1, IDENTITY, IDENTITY, (0.5, 0.5))


def create_scores(candidate_logits=(), pooled_logit=0.0):
    """Return a recording's scores for two labels, with candidates of the first."""
    zeros, pooled_logits = np.zeros(len(candidate_logits), int), np.array([pooled_logit, 0])
    candidates = Candidates(zeros, zeros, zeros + 1, np.array(candidate_logits, float))
    return RecordingScores(candidates, pooled_logits, pooled_logits)


def create_dataset(tag_lists, **sites_by_description):
    bags = [Bag(Recording(str(i), str(i)), frozenset(tags)) for i, tags in enumerate(tag_lists)]
    hierarchy, bags = resolve_labels(bags, None, None, ()) if bags else (Hierarchy(()), [])
    recordings = [bag.recording for bag in bags]
    return TrainingDataset(
        bags=dict(zip(recordings, bags, strict=True)),
        duration_s=1,
        background=[],
        incomplete=False,
        taxonomy=build_taxonomy(hierarchy, bags),
        groupings=tuple(
            Grouping(description, dict(zip(recordings, map(str, sites), strict=True)))
            for description, sites in sites_by_description.items()
        ),
    )
