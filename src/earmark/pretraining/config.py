"""The options of pretraining. The CLI reads the defaults at startup, so imports must be light."""

from dataclasses import dataclass

from earmark.training.config import MAX_SEED
from earmark.utils.errors import EarmarkError, check_range, format_option

DEFAULT_STEP_COUNT = 10_000
DEFAULT_BATCH_SIZE = 32
# Front ends per batch. With only one, batch normalization would hide their differences.
GROUP_COUNT = 4
BATCH_SIZE_MULTIPLE = 4 * GROUP_COUNT  # each front end gets whole sets of neighboring classes


@dataclass(frozen=True)
class PretrainingConfig:
    """The options that determine the weights. `earmark.pretrain` describes them."""

    steps: int
    batch_size: int
    seed: int

    def __post_init__(self) -> None:
        check_range("steps", self.steps, 1, 10**7)
        check_range("batch_size", self.batch_size, BATCH_SIZE_MULTIPLE, 4096)
        check_range("seed", self.seed, 0, MAX_SEED)
        if self.batch_size % BATCH_SIZE_MULTIPLE:
            raise EarmarkError(
                f"{format_option('batch_size')} must be a multiple of {BATCH_SIZE_MULTIPLE}, "
                f"not {self.batch_size}"
            )

    def to_dict(self) -> dict[str, int]:
        return {"steps": self.steps, "batch_size": self.batch_size, "seed": self.seed}
