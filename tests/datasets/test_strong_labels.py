import numpy as np
import pytest

from earmark import EarmarkError, Event
from earmark.core.annotations import Bag
from earmark.core.recording import Recording
from earmark.datasets.strong_labels import attach_strong_labels, clip_events, load_strong_labels
from tests.audio.helpers import write_pcm16_wav
from tests.audio.test_triggered import FILENAME, make_triggered_samples

RECORDING = Recording("a.wav", "a.wav")


@pytest.mark.parametrize(
    ("filename", "text", "expected"),
    [
        ("a.txt", "10\t20\tbat\n10\t20\tbat\n", Event(1, 2, "bat", 1)),
        ("dcase.tsv", "a.wav\t10\t20\tbat\n", Event(10, 20, "bat", 1)),
    ],
)
def test_only_playback_times_are_divided_by_time_expansion(tmp_path, filename, text, expected):
    (path := tmp_path / filename).write_text(text)
    events = load_strong_labels([RECORDING], path, get_time_expansion=lambda recording: 10)
    assert events == {RECORDING: [expected]}


def test_playback_times_in_triggered_recording_include_its_silences(tmp_path):
    """At 25.6 kHz, a marker takes 0.01 s, and 1,000 blocks are 10 s."""
    second = np.full(25_600, 99)
    stored, _ = make_triggered_samples([second, 1000, second, 2000, second])
    recording = Recording(FILENAME, str(write_pcm16_wav(tmp_path / FILENAME, stored, 25_600)))
    (path := tmp_path / f"{FILENAME}.txt").write_text("0.2\t0.5\tbat\n2.22\t2.52\tbat\n")
    events = load_strong_labels([recording], path)[recording]
    intervals_s = [(event.onset_s, event.offset_s) for event in events]
    np.testing.assert_allclose(intervals_s, [(0.2, 0.5), (32.2, 32.5)])


def test_label_with_point_annotation_becomes_tag_without_events(caplog):
    events = [Event(1, 1, "owl", 1), Event(2, 3, "owl", 1), Event(4, 5, " wren", 1)]
    (bag,) = attach_strong_labels([Bag(RECORDING, frozenset({"dog"}))], {RECORDING: events})
    assert bag.tags == {"dog", "owl", "wren"}
    assert bag.events == (Event(4, 5, "wren", 1),)
    assert "point annotations" in caplog.text


def test_clip_events_limits_offsets_and_rejects_late_onsets():
    assert clip_events([Event(1, 9, "owl", 1)], "a.wav", 5) == [Event(1, 5, "owl", 1)]
    with pytest.raises(EarmarkError, match='at 5 s is after the end of "a'):
        clip_events([Event(5, 9, "owl", 1)], "a.wav", 5)
