"""An end-to-end run on synthetic audio: train on tags, detect, and compare with the true events."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from earmark.audio.discovery import create_recording
from earmark.core.events import Event
from earmark.core.hierarchy import UNKNOWN_PREFIX
from earmark.datasets.synthetic import NOVEL_LABEL, DemoDataset, write_demo_dataset
from earmark.inference.model import Model
from earmark.inference.plot import plot_recording
from earmark.io.archive import check_archive_path
from earmark.metrics.event_matching import match_events
from earmark.training.api import train
from earmark.utils.errors import EarmarkError
from earmark.utils.outputs import check_output

DEMO_STEP_COUNT = 700
EXPECTED_NOVEL_LABEL = UNKNOWN_PREFIX + "bird"

MARKER_FILENAME = ".earmark-demo"  # marks a directory that the demo has written to
DEMO_MODEL_FILENAME = "demo.model"
DEMO_PLOT_FILENAME = "demo.png"
DEMO_DATASET_PATHS = ("train", "test", "tags.csv", "hierarchy.csv", "stranger.wav")


@dataclass(frozen=True)
class DemoResult:
    """The demo's model, and how it performs on the test recordings.

    Attributes:
        model: The evaluated model.
        true_event_count: The number of ground-truth events in the test recordings.
        detected_event_count: The number of detections in them, correct or not.
        matches: Pairs of a ground-truth event and its detection.
        novel_event: The detection of the bird that is in no training recording; None if missed.
        plot_path: A plot of the recording that contains that bird.
    """

    model: Model
    true_event_count: int
    detected_event_count: int
    matches: list[tuple[Event, Event]]
    novel_event: Event | None
    plot_path: Path

    @property
    def median_onset_error_s(self) -> float:
        """NaN if there are no matches."""
        return _compute_median_magnitude(
            [true.onset_s - detected.onset_s for true, detected in self.matches]
        )

    @property
    def median_offset_error_s(self) -> float:
        """NaN if there are no matches."""
        return _compute_median_magnitude(
            [true.offset_s - detected.offset_s for true, detected in self.matches]
        )


def _compute_median_magnitude(values: Sequence[float]) -> float:
    return median(map(abs, values)) if values else math.nan


def run_demo(directory: Path, seed: int = 0) -> DemoResult:
    """Write a synthetic dataset to `directory`, train a model on its tags, and evaluate it."""
    _prepare_directory(directory)
    dataset = write_demo_dataset(directory, seed)
    model = train(
        dataset.train_directory,
        dataset.tags_path,
        hierarchy=dataset.hierarchy_path,
        steps=DEMO_STEP_COUNT,
        seed=seed,
    )
    model.save(directory / DEMO_MODEL_FILENAME)
    return evaluate_demo(model, dataset, directory / DEMO_PLOT_FILENAME)


def _prepare_directory(directory: Path) -> None:
    """Create and mark `directory`. Raise if the demo would overwrite or mix with a user's files."""
    marker_path = directory / MARKER_FILENAME
    check_archive_path(directory / DEMO_MODEL_FILENAME, "model")
    check_output(directory / DEMO_PLOT_FILENAME)
    for name in (*DEMO_DATASET_PATHS, DEMO_MODEL_FILENAME):
        if (directory / name).exists() and not marker_path.exists():
            raise EarmarkError(
                f'"{directory / name}" exists and is not an output of the demo. '
                "Move it, or choose another output directory."
            )
    directory.mkdir(parents=True, exist_ok=True)
    marker_path.touch()


def evaluate_demo(model: Model, dataset: DemoDataset, plot_path: Path) -> DemoResult:
    """Run `model` on the test recordings, and plot the one with the novel class to `plot_path`."""
    detected_event_count, matches = 0, []
    for path, true_events in dataset.test_events.items():
        detected_events = model.detect(path).events
        detected_event_count += len(detected_events)
        matches += match_events(true_events, detected_events)

    reference_events = [
        replace(event, label=EXPECTED_NOVEL_LABEL) if event.label == NOVEL_LABEL else event
        for event in dataset.novel_events
    ]
    novel_matches = match_events(reference_events, model.detect(dataset.novel_path).events)
    recording = create_recording(dataset.novel_path, None)
    plot_recording(
        model, model.scorer.front_end, recording, plot_path, reference_events=reference_events
    )
    return DemoResult(
        model=model,
        true_event_count=sum(map(len, dataset.test_events.values())),
        detected_event_count=detected_event_count,
        matches=matches,
        novel_event=next((detected for _, detected in novel_matches if detected.unknown), None),
        plot_path=plot_path,
    )
