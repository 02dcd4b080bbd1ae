import shutil

import numpy as np
import pytest
import soundfile
import soxr

import earmark
from earmark.core.answers import Answer
from earmark.core.events import Event
from earmark.datasets.synthetic import RATE_HZ
from earmark.search.api import update_search
from earmark.storage.results import open_results
from tests.features.helpers import save_spectrum_onnx
from tests.helpers import assert_command_failed, invoke_cli, read_tsv
from tests.search.helpers import (
    LABELS,
    find_true_event,
    list_best_labels,
    synthesize_call,
    synthesize_recording,
    write_audio,
)


def read_examples(directory):
    with open_results(directory) as results:
        return results.run.search.examples


def test_search_ranks_planted_calls_first_with_their_edges(archive, tmp_path):
    arguments = archive.index_directory, archive.example_directory, "-o", tmp_path
    assert invoke_cli("search", *arguments, "--threshold", 0).returncode == 0
    events = read_tsv(tmp_path / "events.tsv")
    recordings = read_tsv(tmp_path / "recordings.tsv", index_col="filename")
    tags = {name: {e.label for e in events} for name, events in archive.events_by_name.items()}
    for label in LABELS:
        hits = events[events.event_label == label]
        for hit in hits.nlargest(4, "confidence").itertuples():
            event = find_true_event(archive.events_by_name, hit.filename, hit.onset, hit.offset)
            assert event.label == label
            assert (hit.onset, hit.offset) == pytest.approx(
                (event.onset_s, event.offset_s), abs=0.1
            )
        assert all(label in tags[name] for name in recordings[label].nlargest(4).index)
        best = hits.groupby("filename").confidence.max()
        np.testing.assert_allclose(recordings[label][best.index], best, atol=1e-4)
    assert earmark.evaluate(tmp_path, times=archive.events_by_name, resamples=10).labels.keys() == {
        *LABELS
    }
    assert invoke_cli("summary", tmp_path).returncode == 0
    assert "2024-05-01" in (tmp_path / "summary.tsv").read_text()


def test_default_threshold_lists_only_the_call(archive, tmp_path):
    earmark.search_index(archive.index_directory, archive.example_directory / "bark", tmp_path)
    assert list_best_labels(tmp_path, archive.events_by_name, 100) == ["bark"] * 8


@pytest.mark.parametrize(
    ("label", "make_clip", "rate_hz"),
    [
        ("trill", lambda: synthesize_call("trill", 7), RATE_HZ),
        ("chirp", lambda: synthesize_call("chirp", 7), 44_100),
        ("bark", lambda: np.pad(synthesize_call("bark", 7), 2 * RATE_HZ), 8000),
        ("bark", lambda: synthesize_call("bark", 7)[800:1120], RATE_HZ),
        ("chirp", lambda: synthesize_recording(7, {"chirp": [17]}, 30)[0], 48_000),
    ],
    ids=["tight", "tight and resampled", "in digital silence", "20 ms", "in 30 s of noise"],
)
def test_any_cut_of_an_example_finds_its_call(archive, tmp_path, label, make_clip, rate_hz):
    path = write_audio(tmp_path / "clip.wav", soxr.resample(make_clip(), RATE_HZ, rate_hz), rate_hz)
    earmark.search_index(archive.index_directory, path, tmp_path / "out", threshold=0)
    assert list_best_labels(tmp_path / "out", archive.events_by_name) == [label] * 4
    (example,) = read_examples(tmp_path / "out")
    assert example.label == "clip"
    assert example.interval_s[1] - example.interval_s[0] < 1.3


def test_times_select_one_sound_of_a_recording(archive, tmp_path):
    name, events = next(iter(archive.events_by_name.items()))
    event = next(event for event in events if event.label == "chirp")
    (tmp_path / "times.csv").write_text(
        f"filename,onset,offset,event_label\n{name},{event.onset_s},{event.offset_s},=wren\n"
    )
    arguments = archive.audio_directory, "--times", tmp_path / "times.csv", "-o", tmp_path / "out"
    assert invoke_cli("search", archive.index_directory, *arguments).returncode == 0
    assert list_best_labels(tmp_path / "out", archive.events_by_name) == ["chirp"] * 4
    (example,) = read_examples(tmp_path / "out")
    assert (example.label, example.path) == ("=wren", str(archive.audio_directory / name))
    assert example.interval_s == (event.onset_s, event.offset_s)


def test_notes_are_joined_only_if_the_example_is_a_song(tmp_path):
    onsets_s = [start_s + 0.7 * note for start_s in (1, 8) for note in range(4)]
    samples, notes = synthesize_recording(0, {"chirp": onsets_s, "bark": [5.5, 13]}, 15)
    path = write_audio(tmp_path / "song.wav", samples)
    earmark.build_index(path, tmp_path / "index")
    times = {"song.wav": [(1, notes[0].offset_s, "note"), (1, notes[3].offset_s, "song")]}
    earmark.search_index(tmp_path / "index", path, tmp_path / "out", times=times, threshold=0.5)
    events = read_tsv(tmp_path / "out/events.tsv").set_index("event_label")[["onset", "offset"]]
    np.testing.assert_allclose(events.onset["note"], onsets_s, atol=0.06)
    expected_intervals_s = [(1, notes[3].offset_s), (8, notes[7].offset_s)]
    np.testing.assert_allclose(events.loc["song"], expected_intervals_s, atol=0.06)


@pytest.mark.parametrize(("rate_hz", "channel"), [(256_000, None), (2000, None), (RATE_HZ, 2)])
def test_other_sample_rates_and_channels_work_by_default(archive, tmp_path, rate_hz, channel):
    """The archive is relabelled with another rate, which transposes and rescales its calls."""
    names = list(archive.events_by_name)[:3]
    for name in names:
        samples, _ = soundfile.read(archive.audio_directory / name)
        samples = np.column_stack([samples[::-1], samples]) if channel else samples
        write_audio(tmp_path / "audio" / name, samples, rate_hz)
    samples, _ = soundfile.read(archive.example_directory / "bark/clip.wav")
    clip_path = write_audio(tmp_path / "clip.wav", samples, rate_hz)
    earmark.build_index(tmp_path / "audio", tmp_path / "index", channel=channel)
    earmark.search_index(tmp_path / "index", clip_path, tmp_path / "out", threshold=0)
    hit = next(read_tsv(tmp_path / "out/events.tsv").nlargest(1, "confidence").itertuples())
    interval_s = np.multiply([hit.onset, hit.offset], rate_hz / RATE_HZ)
    assert find_true_event(archive.events_by_name, hit.filename, *interval_s).label == "bark"


def test_encoder_adds_to_the_similarity(archive, tmp_path):
    encoder_path = save_spectrum_onnx(tmp_path / "encoder.onnx")
    options = {"encoder": encoder_path, "encoder_rate_hz": RATE_HZ}
    earmark.build_index(archive.audio_directory, tmp_path / "index", **options)
    tables = []
    for index_directory in archive.index_directory, tmp_path / "index":
        directory = tmp_path / f"out{len(tables)}"
        example_directory = archive.example_directory / "trill"
        earmark.search_index(index_directory, example_directory, directory, threshold=0)
        assert list_best_labels(directory, archive.events_by_name, 2) == ["trill"] * 2
        tables.append(read_tsv(directory / "recordings.tsv"))
    assert (tables[0].trill - tables[1].trill).abs().max() > 0.01


def test_answers_refine_a_repeated_search_without_the_examples(archive, tmp_path):
    examples, out = tmp_path / "call", tmp_path / "out"
    for label in "bark", "chirp":
        shutil.copytree(archive.example_directory / label, examples / "call" / label)
    earmark.search_index(archive.index_directory, examples, out, threshold=0)
    shutil.rmtree(examples)
    name = next(iter(archive.events_by_name))
    with open_results(out) as results:
        (recording,) = results.list_recordings_by_name(name)
        answers = []
        for event in archive.events_by_name[name]:
            candidate = Event(event.onset_s, event.offset_s, "call", 0.5)
            confirmed_event = candidate if event.label == "chirp" else event
            answers.append((recording.key, Answer(candidate, "yes", confirmed_event)))
        results.answers.insert_answers(answers)
    update_search(out)
    events = read_tsv(out / "events.tsv").query("filename != @name")
    for label, expected_label in ("call", "chirp"), ("bark", "bark"):
        for hit in events[events.event_label == label].nlargest(4, "confidence").itertuples():
            event = find_true_event(archive.events_by_name, hit.filename, hit.onset, hit.offset)
            assert event.label == expected_label


def test_copies_of_a_file_have_the_same_hits(archive, tmp_path):
    for name in "a.wav", "b.wav":
        shutil.copy(min(archive.audio_directory.iterdir()), tmp_path / name)
    earmark.build_index(tmp_path, tmp_path / "index")
    earmark.search_index(tmp_path / "index", archive.example_directory / "bark", tmp_path / "out")
    onsets_s = read_tsv(tmp_path / "out/events.tsv").groupby("filename").onset.agg(list)
    assert onsets_s["a.wav"] == onsets_s["b.wav"] == pytest.approx([0.5, 4.5], abs=0.05)


def test_directory_names_are_labels_or_negatives(archive, tmp_path):
    for label, name in ("bark", "Dog"), ("trill", "Noise"):
        shutil.copytree(archive.example_directory / label, tmp_path / "examples" / name)
    for paths in tmp_path / "examples", sorted((tmp_path / "examples").iterdir()):
        earmark.search_index(archive.index_directory, paths, tmp_path / "out")
        assert sorted(example.label for example in read_examples(tmp_path / "out")) == ["", "Dog"]
        assert list(read_tsv(tmp_path / "out/recordings.tsv")) == ["filename", "Dog"]


def test_max_events_truncates_with_a_warning(archive, tmp_path):
    arguments = archive.example_directory / "bark", "-o", tmp_path, "--max-events", 3
    result = invoke_cli("search", archive.index_directory, *arguments)
    assert "only the best 3 events are listed for bark" in result.stderr
    assert len(read_tsv(tmp_path / "events.tsv")) == 3


@pytest.mark.parametrize(
    ("samples", "expected_message"),
    [
        (np.zeros(48_000), "clip.wav: the example is silent"),
        (np.hanning(48_000) * np.sin(np.arange(48_000) * 2.5), "outside the indexed band"),
        (
            np.pad(np.hanning(2000) * np.sin(np.arange(2000) * 2.5), 23_000) / 10
            + np.random.default_rng(0).normal(0, 0.01, 48_000),
            "outside the indexed band",
        ),
    ],
    ids=["silence", "high tone", "high pulse in noise"],
)
def test_unusable_example_is_rejected(archive, tmp_path, samples, expected_message):
    path = write_audio(tmp_path / "clip.wav", samples, 48_000)
    result = invoke_cli("search", archive.index_directory, path, "-o", tmp_path / "out")
    assert_command_failed(result, expected_message)
    assert not (tmp_path / "out").exists()


def test_directory_without_an_index_is_rejected(archive, tmp_path):
    result = invoke_cli("search", tmp_path, archive.example_directory, "-o", tmp_path / "out")
    assert_command_failed(result, "no index in", "earmark index")
