import numpy as np
import pytest

from earmark import EarmarkError
from earmark.datasets.synthetic import RATE_HZ
from earmark.inference import plot


def test_time_bins_contain_maximum_scores_of_range(
    model, scene, scene_detections, monkeypatch, tmp_path
):
    plots = []
    monkeypatch.setattr(plot, "save_spectrogram_plot", lambda data, path: plots.append(data))
    monkeypatch.setattr(plot, "MAX_TIME_BINS", 10)
    model.plot(scene.samples, tmp_path / "plot.png", RATE_HZ, start_s=5, end_s=15)
    scores = model.score(scene.samples, RATE_HZ)
    values_by_second = scores.values.reshape(20, scores.frames_per_s, -1)
    np.testing.assert_array_equal(plots[0].scores, values_by_second[5:15].max(axis=1))
    assert plots[0].events == [e for e in scene_detections if e.offset_s > 5 and e.onset_s < 15]


@pytest.mark.parametrize(
    ("filename", "start_s", "message"),
    [("plot.png", 25, "lasts 20.00 s"), ("plot.wav", 0, "must end in one of")],
)
def test_plot_rejects_empty_range_or_unknown_format(
    model, scene, tmp_path, filename, start_s, message
):
    with pytest.raises(EarmarkError, match=message):
        model.plot(scene.samples, tmp_path / filename, RATE_HZ, start_s=start_s)
    assert not list(tmp_path.iterdir())


def test_plot_replaces_only_its_own_image(model, scene, tmp_path):
    path = tmp_path / "plot.png"
    for end_s in 1, 2:
        model.plot(scene.samples[: end_s * RATE_HZ], path, RATE_HZ)
    path.write_bytes(edited := path.read_bytes() + b"edited")
    with pytest.raises(EarmarkError, match="exists and is not"):
        model.plot(scene.samples, path, RATE_HZ)
    assert path.read_bytes() == edited
