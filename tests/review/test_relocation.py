import numpy as np
import pytest

from earmark import EarmarkError
from earmark.datasets.review_labels import load_review_labels
from earmark.datasets.synthetic import make_scene
from earmark.utils.errors import format_option
from tests.storage.helpers import REVIEWED_FILENAME, create_reviewed_run


def test_moved_and_renamed_audio_is_relocated_by_content(model, demo_directory, tmp_path):
    run = create_reviewed_run(model, demo_directory, tmp_path, other_recording_count=3)
    new_directory = tmp_path / "disk"
    new_directory.mkdir()
    run.audio_directory.rename(new_directory / "new")
    with pytest.raises(EarmarkError, match=format_option("audio")):
        load_review_labels(run.directory).apply_to_bags([])

    other_scene = make_scene(np.random.default_rng(4), duration_s=30, class_count=5)
    other_scene.write_wav(tmp_path / "other" / REVIEWED_FILENAME)  # the same name and size
    with pytest.raises(EarmarkError, match="none of the 4 missing recordings"):
        run.service.relocate_audio(tmp_path / "other")

    (new_directory / "new" / REVIEWED_FILENAME).rename(new_directory / "renamed.wav")
    counts = run.service.relocate_audio(new_directory)
    assert counts.relocated_count == counts.missing_count == 4
    bags = load_review_labels(run.directory).apply_to_bags([])
    assert {bag.recording.source for bag in bags} == {str(new_directory / "renamed.wav")}
