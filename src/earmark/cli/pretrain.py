"""The command that trains the backbone: pretrain."""

from pathlib import Path
from typing import Annotated

from typer import Option

import earmark
from earmark.cli.output import print_path
from earmark.pretraining.config import DEFAULT_BATCH_SIZE, DEFAULT_STEP_COUNT
from earmark.training.config import DEFAULT_SEED


def run_pretrain_command(
    output_directory: Annotated[
        Path,
        Option("--out", "-o", metavar="DIR", help="Receives the checkpoint and the weights."),
    ],
    steps: Annotated[
        int, Option("--steps", metavar="N", help="Number of gradient steps.")
    ] = DEFAULT_STEP_COUNT,
    batch_size: Annotated[
        int, Option("--batch-size", metavar="N", help="Windows per step, a multiple of 16.")
    ] = DEFAULT_BATCH_SIZE,
    seed: Annotated[int, Option("--seed", metavar="N", help="Random seed.")] = DEFAULT_SEED,
    device: Annotated[
        str | None,
        Option("--device", metavar="NAME", help="cpu, cuda or cuda:N. Default: cuda if available."),
    ] = None,
) -> None:
    """Rebuild the built-in backbone from procedural sounds. Run it again to resume."""
    earmark.pretrain(output_directory, steps=steps, batch_size=batch_size, seed=seed, device=device)
    print_path("Saved", output_directory)
