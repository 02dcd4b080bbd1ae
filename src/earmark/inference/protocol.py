"""The interface through which batch detection and plotting run a model."""

from collections.abc import Iterable, Iterator
from typing import Protocol, Self

from earmark.core.bands import FrequencyBand
from earmark.core.events import Detection, Threshold
from earmark.core.hierarchy import Link
from earmark.core.recording import AudioStream
from earmark.core.scores import Scores
from earmark.inference.postprocessing import PostprocessingConfig
from earmark.utils.threads import Mapper


class Detector(Protocol):
    """`Model` implements this protocol, and documents its members."""

    @property
    def labels(self) -> tuple[str, ...]: ...

    @property
    def bands_hz(self) -> tuple[FrequencyBand, ...]: ...

    @property
    def postprocessing(self) -> PostprocessingConfig: ...

    @property
    def links(self) -> tuple[Link, ...]: ...

    @property
    def parents(self) -> dict[str, list[str]]: ...

    @property
    def fingerprint(self) -> str: ...

    def with_threshold(self, threshold: Threshold | None) -> Self: ...

    def iter_scores(self, stream: AudioStream, mapper: Mapper) -> Iterator[Scores]: ...

    def detect_from_scores(self, blocks: Iterable[Scores]) -> Detection: ...
