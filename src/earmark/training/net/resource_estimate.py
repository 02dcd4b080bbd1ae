"""Estimates the time and disk space that a training run needs, before it starts."""

import logging
import time

import torch

from earmark.features.mel import FrontEnd
from earmark.training.config import ExecutorConfig
from earmark.training.dataset import TrainingDataset
from earmark.training.feature_cache import FeatureCache, format_byte_count
from earmark.training.net.config import ComputeConfig, TrainerConfig
from earmark.training.net.distillation import DISTILLED_WINDOW_COUNT
from earmark.training.net.features import BYTES_PER_BAND
from earmark.training.net.network import SHORT_CONTEXT, Network
from earmark.training.net.sampler import BATCH_SIZE, WINDOW_FRAMES
from earmark.training.net.trainer import Trainer
from earmark.utils.threads import resolve_job_count

logger = logging.getLogger("earmark")

STEP_OVERHEAD_FACTOR = 1.5  # a whole step, relative to its forward pass, backward pass and update
FRAMES_PER_CORE_SECOND = 60_000  # for decoding and for all pseudo-labelling together
EXPORT_DURATION_S = 8
TIMED_STEP_COUNT = 4


def estimate_cache_bytes(duration_s: float, front_end: FrontEnd) -> float:
    return duration_s * front_end.frames_per_s * front_end.band_count * BYTES_PER_BAND


def log_resource_estimate(
    dataset: TrainingDataset,
    front_end: FrontEnd,
    config: TrainerConfig,
    cache: FeatureCache,
    executor: ExecutorConfig,
) -> None:
    """Log the expected duration and disk usage at level INFO, if that level is enabled."""
    if not logger.isEnabledFor(logging.INFO):
        return
    tag_matrix = dataset.build_tag_matrix(dataset.all_bags)
    recording_count, label_count = tag_matrix.shape
    frame_count = dataset.total_duration_s * front_end.frames_per_s
    extraction_s = frame_count / FRAMES_PER_CORE_SECOND / resolve_job_count(executor.jobs)
    step_s = _measure_step_s(front_end.band_count, label_count, config.compute)
    if dataset.teacher_annotations:
        step_s *= 1 + DISTILLED_WINDOW_COUNT / BATCH_SIZE
    training_s = config.estimate_cost_in_steps(tag_matrix, frame_count) * step_s
    logger.info(
        "Training on %d tags from %d recordings (%s). Expect about %s, and %s of disk in %s.",
        label_count,
        recording_count,
        format_approximate_duration(dataset.total_duration_s),
        format_approximate_duration(EXPORT_DURATION_S + extraction_s + training_s),
        format_byte_count(estimate_cache_bytes(dataset.total_duration_s, front_end)),
        cache.directory,
    )


def format_approximate_duration(duration_s: float) -> str:
    duration_min = duration_s / 60
    if duration_min < 1.5:
        return f"{duration_s:.0f} s"
    if duration_min < 90:
        return f"{duration_min:.0f} min"
    return f"{duration_min / 60:.1f} h"


def _measure_step_s(band_count: int, label_count: int, compute: ComputeConfig) -> float:
    """Return the duration of one training step on this machine, timed on a temporary network."""
    with torch.random.fork_rng([]):
        trainer = Trainer(Network(band_count, label_count), compute)
        frames = torch.ones(BATCH_SIZE, WINDOW_FRAMES, 2, band_count, device=compute.device)
        durations_s = []
        for _ in range(TIMED_STEP_COUNT):
            start_s = time.perf_counter()
            loss = trainer.compute_logits(frames, SHORT_CONTEXT).sum()
            trainer.take_step(loss, 0)  # on a GPU, the update takes as long as both passes
            loss.item()  # synchronizes with a GPU
            durations_s.append(time.perf_counter() - start_s)
    return min(durations_s) * STEP_OVERHEAD_FACTOR
