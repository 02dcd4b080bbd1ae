"""The values that identify a recording and hold its result in a results directory."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple, Self

import numpy as np

from earmark.audio.fingerprint import FileFingerprint
from earmark.core.recording import Excerpt, Recording
from earmark.utils.types import FloatArray


class RecordingKey(NamedTuple):
    """Identifies the recording that an answer refers to."""

    name: str
    digest: str


@dataclass(frozen=True, eq=False, slots=True)
class RecordingResult:
    """One recording's result, without its candidates.

    Attributes:
        path: The file's absolute path.
        name: The name that identifies the recording in tables.
        digest: The digest of the file's fingerprint.
        modified_ns: The file's modification time; None if the next run must reread the file.
        changed_ns: The file's status change time, if known.
        problem: A message on why the file was skipped or partly read; empty otherwise.
        duration_s: The duration of the decoded audio; 0 if the file was skipped.
        rate_hz: The real-time sample rate.
        time_expansion: The factor by which the file plays slower than real time.
        start: The recording's start by the recorder's clock, if known.
        recorder: The recorder's serial number, optionally after its model.
        scores_bytes: The size of the table of frame scores; 0 if none was written.
        probabilities: The probability that the recording contains each of the run's labels.
        damaged: Whether undecodable audio was replaced with silence.
        gaps_s: The sorted, disjoint (start, end) intervals without a signal, which are no effort.
        id: The row ID; None unless the value was read from the database.
    """

    path: str
    name: str
    digest: str = ""
    modified_ns: int | None = None
    changed_ns: int | None = None
    problem: str = ""
    duration_s: float = 0.0
    rate_hz: int = 0
    time_expansion: float = 1
    start: datetime | None = None
    recorder: str = ""
    scores_bytes: int = 0
    probabilities: FloatArray = field(default_factory=lambda: np.empty(0))
    damaged: bool = False
    gaps_s: tuple[tuple[float, float], ...] = ()
    id: int | None = None

    @property
    def key(self) -> RecordingKey:
        return RecordingKey(self.name, self.digest)

    @property
    def fingerprint(self) -> FileFingerprint:
        return FileFingerprint(self.digest, self.modified_ns, self.changed_ns)

    def with_fingerprint(self, fingerprint: FileFingerprint) -> Self:
        return replace(
            self,
            digest=fingerprint.digest,
            modified_ns=fingerprint.modified_ns,
            changed_ns=fingerprint.changed_ns,
        )

    def to_recording(
        self, channel: int | None = None, interval_s: tuple[float, float] | None = None
    ) -> Recording:
        """Return a reference to the audio file, or to its (start, end) `interval_s`."""
        excerpt = None if interval_s is None else Excerpt(*interval_s, damaged=self.damaged)
        return Recording(self.name, self.path, channel, excerpt, self.time_expansion)
