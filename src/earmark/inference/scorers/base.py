"""The interface of the model component that differs between training methods."""

from collections.abc import Iterator
from typing import Protocol

from earmark.core.recording import AudioStream
from earmark.features.mel import FrontEnd
from earmark.utils.threads import Mapper
from earmark.utils.types import FloatArray

SILENCE_LOGIT = -20.0  # every output's value in frames without a signal


class Scorer(Protocol):
    @property
    def front_end(self) -> FrontEnd: ...

    @property
    def output_count(self) -> int:
        """The number of columns: the known labels, and any others that `OpenSetDetector` needs."""

    def iter_logits(
        self, stream: AudioStream, mapper: Mapper, logit_count: int | None = None
    ) -> Iterator[FloatArray]:
        """Yield consecutive blocks of shape (frames, outputs), at the front end's frame rate.

        The first `logit_count` outputs, by default all, are logits. The others describe the sound.
        """
