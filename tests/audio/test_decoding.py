import functools
import io
import os
import tracemalloc
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import resample_poly

from earmark import AudioError
from earmark.audio.decoding import open_stream_with_progress
from earmark.core.recording import Excerpt, Recording
from earmark.datasets.synthetic import RATE_HZ
from tests.audio.helpers import read_stream, select_events, shift_events
from tests.helpers import add_guano_metadata, assert_same_events, encode_media, read_tsv

CORRUPTIBLE_FORMATS = ["WAV", "RF64", "OGG", "MP3", "FLAC"]
MP3_FRAME_SAMPLES = 576  # below 32 kHz


def write_looped_mp3(path, samples, rate_hz, repeat_count):
    """Write `samples`, a whole number of MP3 frames, `repeat_count` times.

    Only three periods are encoded, for speed. The middle one's packets are repeated, which requires
    that the bit reservoir is disabled.
    """
    with av.open(str(path), "w") as container:
        track = container.add_stream("mp3", rate_hz, {"reservoir": "0"}, layout="mono")
        track.cctx.bit_rate = 64_000
        frame = av.AudioFrame.from_ndarray(np.tile(samples, 3)[None], "flt", "mono")
        frame.rate, frame.pts = rate_hz, 0
        payloads = [bytes(packet) for packet in track.encode(frame) + track.encode(None)]
        period_packet_count = len(samples) // MP3_FRAME_SAMPLES
        payloads[period_packet_count : 2 * period_packet_count] *= repeat_count - 2
        for index, payload in enumerate(payloads):
            packet = av.Packet(payload)
            packet.stream = track
            packet.pts = packet.dts = index * MP3_FRAME_SAMPLES
            container.mux(packet)


@functools.cache
def encode_noise(file_format):
    file = io.BytesIO()
    samples = np.random.default_rng(0).uniform(-0.5, 0.5, 8000)
    soundfile.write(file, samples, RATE_HZ, format=file_format)
    return file.getvalue()


def decode_with_corrupt_header(path, file_format, seed):
    """Randomize two of a file's first 120 bytes. Return the samples, or None if it is rejected."""
    rng = np.random.default_rng(seed)
    data = np.frombuffer(encode_noise(file_format), np.uint8).copy()
    data[rng.integers(120, size=2)] = rng.integers(256, size=2)
    path.write_bytes(data.tobytes())
    try:
        return read_stream(path)[0]
    except AudioError:
        return None


@pytest.mark.parametrize(
    ("filename", "file_format", "rate_hz", "subtype"),
    [
        ("a.wav", "WAV", 16_000, "PCM_U8"),
        ("A.WAV", "WAV", 384_000, "PCM_16"),
        ("a.wav", "WAVEX", 44_100, "PCM_24"),
        ("a.wav", "WAV", 22_050, "PCM_32"),
        ("a.wav", "WAV", 16_000, "DOUBLE"),
        ("a.wav", "RF64", 16_000, "FLOAT"),
        ("a.w64", "W64", 16_000, None),
        ("a.flac", "FLAC", 96_000, None),
        ("a.ogg", "OGG", 48_000, None),
        ("a.opus", "OGG", 48_000, "OPUS"),
        ("a.mp3", "MP3", 32_000, None),
        ("wrong.wav", "MP3", 32_000, None),
        ("wrong.mp3", "FLAC", 16_000, None),
    ],
)
def test_events_are_independent_of_format_and_sample_rate(
    model, scene, scene_detections, tmp_path, filename, file_format, rate_hz, subtype
):
    samples = resample_poly(scene.samples / np.abs(scene.samples).max() * 0.8, rate_hz, RATE_HZ)
    soundfile.write(tmp_path / filename, samples, rate_hz, subtype, format=file_format)
    detection = model.detect(tmp_path / filename)
    assert_same_events(detection.events, scene_detections, tolerance_s=0.06)
    assert detection.problems == ()


@pytest.mark.parametrize(
    ("filename", "codec", "video"),
    [("a.m4a", "aac", False), ("a.mp4", "aac", True), ("a.mkv", "flac", True)],
)
def test_m4a_and_video_give_same_events(
    model, scene, scene_detections, tmp_path, filename, codec, video
):
    detection = model.detect(encode_media(tmp_path / filename, scene.samples, codec, video=video))
    assert_same_events(detection.events, scene_detections, tolerance_s=0.06)
    assert detection.problems == ()


def test_delayed_audio_track_uses_video_times(model, scene, scene_detections, tmp_path):
    path = encode_media(tmp_path / "a.mkv", scene.samples, "flac", video=True, delay_s=3)
    detection = model.detect(path)
    assert_same_events(detection.events, shift_events(scene_detections, 3))
    assert detection.problems == ()


@pytest.mark.parametrize("channel_count", [1, 2, 8, 9, 64])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "DOUBLE", "VORBIS"])
def test_samples_match_libsndfile(tmp_path, channel_count, subtype):
    path = tmp_path / ("a.ogg" if subtype == "VORBIS" else "a.wav")
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, (3000, channel_count))
    soundfile.write(path, noise, 44_100, subtype)
    actual, _ = read_stream(path)
    expected, _ = soundfile.read(path, always_2d=True)
    # Each row is sorted, because FFmpeg reorders Vorbis channels.
    np.testing.assert_allclose(np.sort(actual[:2900]), np.sort(expected[:2900]), atol=1e-5)


@pytest.mark.parametrize("channel_count", [1, 2, 3])
@pytest.mark.parametrize("max_direct_read_bytes", [0, 1 << 20])
def test_pcm16_with_trailing_metadata_is_read_exactly(
    tmp_path, monkeypatch, channel_count, max_direct_read_bytes
):
    monkeypatch.setattr("earmark.audio.containers.MAX_DIRECT_READ_BYTES", max_direct_read_bytes)
    samples = np.random.default_rng(0).integers(-(2**15), 2**15, (40_001, channel_count), np.int16)
    path = tmp_path / "a.wav"
    soundfile.write(path, samples, RATE_HZ)
    add_guano_metadata(path, Serial="7")
    for excerpt, expected in (None, samples), (Excerpt(1.5, 2), samples[24_000:32_000]):
        actual, stream = read_stream(path, excerpt)
        np.testing.assert_array_equal(actual, expected / 2**15)
        assert (stream.problems, stream.recorder) == ([], "7")


def test_time_expansion_is_undone_except_in_raven_tables(model, scene, scene_detections, tmp_path):
    path = tmp_path / "bat.wav"
    soundfile.write(path, scene.samples, RATE_HZ // 10)
    add_guano_metadata(path, TE=10)
    assert_same_events(model.detect(path).events, scene_detections)
    model.detect_all(path, tmp_path / "out", formats="raven")
    selections = read_tsv(tmp_path / "out/raven/bat.wav.selections.txt")
    expected_onsets_s = [10 * event.onset_s for event in scene_detections]
    assert list(selections["Begin Time (s)"]) == pytest.approx(expected_onsets_s, abs=0.3)
    assert selections["High Freq (Hz)"].max() <= RATE_HZ / 20


def test_long_mp3_has_no_time_drift_and_bounded_memory(model, scene, scene_detections, tmp_path):
    rate_hz = 22_050  # a spectrogram frame is then not an integer number of samples
    samples = resample_poly(scene.samples, rate_hz, RATE_HZ).astype(np.float32)
    samples = np.pad(samples, (0, -len(samples) % MP3_FRAME_SAMPLES), "symmetric")
    peak_bytes = []
    for repeat_count in 25, 100:
        write_looped_mp3(tmp_path / "a.mp3", samples, rate_hz, repeat_count)
        output_directory = tmp_path / str(repeat_count)
        tracemalloc.start()
        model.detect_all(tmp_path / "a.mp3", output_directory, jobs=1)
        peak_bytes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    last_start_s = 99 * len(samples) / rate_hz
    onsets_s = read_tsv(output_directory / "events.tsv").onset
    expected_onsets_s = [last_start_s + event.onset_s for event in scene_detections]
    assert list(onsets_s[onsets_s > last_start_s]) == pytest.approx(expected_onsets_s, abs=0.045)
    assert peak_bytes[1] < 1.5 * peak_bytes[0] < 100 * samples.nbytes


def test_unreadable_files_are_listed_with_their_causes(model, scene, tmp_path, monkeypatch):
    directory = tmp_path / "in"
    for filename in "good.wav", "locked.wav":
        scene.write_wav(directory / filename)
    (directory / "empty.wav").touch()
    (directory / "text.wav").write_text("not audio")
    encode_media(directory / "video.mp4", None, None, video=True)
    soundfile.write(directory / "header.wav", np.zeros(0), RATE_HZ)
    os.mkfifo(directory / "pipe.wav")
    original_open = Path.open

    def open_readable_file(path, *arguments, **options):  # file modes do not apply to root
        if path.name == "locked.wav":
            raise PermissionError(13, "Permission denied")
        return original_open(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", open_readable_file)
    assert model.detect_all(directory, tmp_path / "out").recordings == 1
    assert dict(read_tsv(tmp_path / "out/problems.tsv").values) == {
        "empty.wav": "the file is empty",
        "header.wav": "no audio samples",
        "locked.wav": "cannot be opened: Permission denied",
        "pipe.wav": "a pipe or a device; use `earmark listen` for live input",
        "text.wav": "not audio, or too damaged to open",
        "video.mp4": "no audio track that can be decoded",
    }


@pytest.mark.parametrize("filename", ["a.flac", "a.ogg", "a.mp3", "a.w64", "a.aiff", "a.rf64"])
def test_truncated_file_is_read_and_reported_once(model, scene, tmp_path, filename):
    path = tmp_path / filename
    soundfile.write(path, np.tile(scene.samples, 2), RATE_HZ)
    expected = select_events(model.detect(path), end_s=20)
    os.truncate(path, path.stat().st_size * 3 // 4)
    detection = model.detect(path)
    assert detection.duration_s == pytest.approx(30, abs=1.5)
    assert_same_events(select_events(detection, end_s=20), expected, tolerance_s=0.06)
    (problem,) = detection.problems
    assert "truncated" in problem


@pytest.mark.parametrize("defect", ["truncated", "zero length", "stale length", "nan"])
def test_defective_wav_is_read_and_reported(model, scene, scene_detections, tmp_path, defect):
    path, samples = tmp_path / "a.wav", np.tile(scene.samples, 2)
    samples[-9] = np.nan if defect == "nan" else 0
    soundfile.write(path, samples, RATE_HZ, "FLOAT")
    data = bytearray(path.read_bytes())
    size_offset = data.index(b"data") + 4
    if defect == "truncated":
        del data[-10 * RATE_HZ * 4 :]
    elif defect != "nan":
        declared_size = 4000 if defect == "stale length" else 0
        data[size_offset : size_offset + 4] = declared_size.to_bytes(4, "little")
    path.write_bytes(data)
    detection = model.detect(path)
    assert detection.duration_s == (30 if defect == "truncated" else 40)
    assert_same_events(select_events(detection, end_s=20), scene_detections)
    assert "partly read" in detection.problems[0]


def test_trailing_metadata_chunk_is_not_decoded(model, scene, tmp_path):
    path = tmp_path / "a.wav"
    scene.write_wav(path)
    with path.open("ab") as file:
        file.write(b"guan\x12\0\0\0GUANO|Version: 1.0")
    detection = model.detect(path)
    assert (detection.duration_s, detection.problems) == (20, ())


@given(st.sampled_from(CORRUPTIBLE_FORMATS), st.integers(0, 999))
def test_corrupt_header_gives_finite_samples_or_audio_error(tmp_path_factory, file_format, seed):
    path = tmp_path_factory.getbasetemp() / "corrupt"
    path.write_bytes(encode_noise(file_format))
    assert len(read_stream(path)[0]) >= 8000  # a lossy codec may append padding
    samples = decode_with_corrupt_header(path, file_format, seed)
    assert samples is None or (len(samples) > 0 and np.isfinite(samples).all())


@pytest.mark.parametrize("file_format", ["WAV", "RF64", "MP3", "FLAC"])  # Ogg pages have a CRC
def test_corrupt_header_is_not_always_rejected(tmp_path, file_format):
    results = [decode_with_corrupt_header(tmp_path / "a", file_format, seed) for seed in range(20)]
    assert sum(samples is not None for samples in results) >= 5


@pytest.mark.parametrize(("channel_count", "rate_hz"), [(72, 8000), (1, 900_000_000)])
def test_excessive_channel_count_or_rate_is_rejected(model, tmp_path, channel_count, rate_hz):
    soundfile.write(tmp_path / "a.wav", np.zeros((100, channel_count)), rate_hz)
    with pytest.raises(AudioError, match="the limit is"):
        model.detect(tmp_path / "a.wav")


def test_playlist_does_not_open_referenced_file(model, scene, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scene.write_wav(tmp_path / "other.wav")
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(AudioError, match=r"list\.wav"):
        model.detect("list.wav")


def test_third_party_edge_case_files_are_read(model, shared_data, tmp_path):
    directory = shared_data / "odd-audio"
    tally = model.detect_all(directory, tmp_path)
    # A sample rate that is too low for a label is not a decoding problem.
    failed_names = {name for name, problem in tally.problems.items() if "too low" not in problem}
    assert failed_names == {"empty_2c.wav"}
    assert tally.recordings == len(list(directory.iterdir())) - 1


def test_progress_is_reported_for_each_block(scene, tmp_path):
    scene.write_wav(tmp_path / "a.wav")
    fractions = []
    with open_stream_with_progress(
        Recording("a", str(tmp_path / "a.wav")), fractions.append
    ) as stream:
        block_fractions = [len(block) / len(scene.samples) for block in stream.blocks]
    assert len(block_fractions) > 1
    assert fractions == pytest.approx([*block_fractions, 0])


def test_progress_is_completed_for_unreadable_file(tmp_path):
    fractions = []
    recording = Recording("a", str(tmp_path / "missing.wav"))
    with pytest.raises(AudioError), open_stream_with_progress(recording, fractions.append):
        pass
    assert fractions == [1]
