"""`earmark.pretrain`. Options are validated before any slow import."""

from pathlib import Path

from earmark.pretraining.config import DEFAULT_BATCH_SIZE, DEFAULT_STEP_COUNT, PretrainingConfig
from earmark.training.config import DEFAULT_SEED
from earmark.utils.imports import require_extra
from earmark.utils.types import PathLike


def pretrain(
    output_directory: PathLike,
    *,
    steps: int = DEFAULT_STEP_COUNT,
    batch_size: int = DEFAULT_BATCH_SIZE,
    seed: int = DEFAULT_SEED,
    device: str | None = None,
) -> None:
    """Train the backbone on procedural sounds. An interrupted run resumes from its checkpoint.

    Args:
        output_directory: Receives the checkpoint, and then the two files of `earmark.backbone`.
        steps: The number of gradient steps.
        batch_size: The number of windows per step, a multiple of 16.
        seed: The random seed.
        device: "cpu", "cuda" or "cuda:N". By default, CUDA if it is available.

    Raises:
        EarmarkError: If an option is invalid, or differs from that of the checkpoint.
    """
    config = PretrainingConfig(steps, batch_size, seed)
    with require_extra("train", "Pretraining"):
        from earmark.pretraining.pipeline import run_pretraining

    run_pretraining(config, Path(output_directory), device)
