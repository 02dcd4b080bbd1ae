"""Runs pretraining with checkpoints, and exports the backbone's files."""

import logging
import time
from pathlib import Path

import numpy as np
import torch

from earmark.backbone.scorer import GRAPH_FILENAME
from earmark.backbone.weights import WEIGHTS_FILENAME
from earmark.features.front_end_selection import SELECTED_BAND_COUNT
from earmark.pretraining.config import PretrainingConfig
from earmark.pretraining.trainer import Pretrainer
from earmark.training.net.config import select_compute_config
from earmark.training.net.onnx_export import export_network, quantize_network
from earmark.training.net.trainer import build_lr_schedule
from earmark.utils.errors import EarmarkError, format_option
from earmark.utils.outputs import check_output, write_output
from earmark.utils.progress import show_progress

logger = logging.getLogger("earmark")

CHECKPOINT_FILENAME = "checkpoint.pt"
CHECKPOINT_INTERVAL_S = 60
PEAK_LR_SCALE = 0.5


def run_pretraining(config: PretrainingConfig, directory: Path, device_name: str | None) -> None:
    compute = select_compute_config(device_name)
    for filename in CHECKPOINT_FILENAME, WEIGHTS_FILENAME, GRAPH_FILENAME:
        check_output(directory / filename)
    with compute.fork_rng():
        trainer = Pretrainer(compute, config.batch_size, config.seed)
        checkpoint_path = directory / CHECKPOINT_FILENAME
        first_step = 0
        if checkpoint_path.is_file() and checkpoint_path.stat().st_size:
            checkpoint = torch.load(checkpoint_path, compute.device, weights_only=True)
            _check_same_options(checkpoint["options"], config, directory)
            trainer.load_state_dict(checkpoint["state"])
            first_step = checkpoint["step_count"]
        _train_from_step(trainer, config, first_step, checkpoint_path)
        export_backbone(trainer, directory)


def export_backbone(trainer: Pretrainer, directory: Path) -> None:
    """Write the files that `earmark.backbone` reads."""
    weights = {
        name: values.cpu().numpy()
        for name, values in trainer.backbone.network.state_dict().items()
        if not name.startswith("class_head.")
    }
    with write_output(directory / WEIGHTS_FILENAME) as file:
        np.savez(file, allow_pickle=False, **weights)
    graph = export_network(trainer.backbone, SELECTED_BAND_COUNT)
    with write_output(directory / GRAPH_FILENAME) as file:
        file.write(quantize_network(graph, trainer.iter_calibration_frames()))


def _train_from_step(
    trainer: Pretrainer, config: PretrainingConfig, first_step: int, checkpoint_path: Path
) -> None:
    schedule = build_lr_schedule(config.steps, PEAK_LR_SCALE)
    losses, checkpoint_time_s = [], time.monotonic()
    with show_progress("Pretraining", config.steps - first_step) as advance_progress:
        for step in range(first_step, config.steps):
            losses.append(trainer.take_step(step, schedule[step]))
            advance_progress(1)
            step_count = step + 1
            is_due = time.monotonic() - checkpoint_time_s >= CHECKPOINT_INTERVAL_S
            if not (is_due or step_count == config.steps):
                continue
            loss = torch.stack(losses).mean().item()
            if not np.isfinite(loss):
                raise EarmarkError(f"pretraining diverged by step {step_count}: the loss is {loss}")
            with write_output(checkpoint_path) as file:
                options, state = config.to_dict(), trainer.state_dict()
                torch.save({"options": options, "step_count": step_count, "state": state}, file)
            logger.info("Step %d of %d: loss %.3f", step_count, config.steps, loss)
            losses, checkpoint_time_s = [], time.monotonic()


def _check_same_options(stored: dict[str, int], config: PretrainingConfig, directory: Path) -> None:
    for option, value in config.to_dict().items():
        if stored[option] != value:
            raise EarmarkError(
                f'the checkpoint in "{directory}" has {format_option(option)} {stored[option]}, '
                f"not {value}. Use that value to resume, or choose another output directory."
            )
