"""Tests of `Model.listen` and of the `listen` command."""

import http.server
import io
import json
import queue
import signal
import subprocess
import threading
from contextlib import contextmanager
from functools import partial

import av
import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

from earmark import AudioError, Event
from earmark.datasets.synthetic import RATE_HZ
from tests.helpers import assert_same_events, build_command

MAX_LATENCY_S = 4
TIMEOUT_S = 30
RAW_OPTIONS = ("--raw", "s16le", "--rate", RATE_HZ)


def encode_pcm16(samples):
    return (samples * 32767).astype("<i2").tobytes()


def encode_stream(samples, audio_format):
    if audio_format == "raw":
        return encode_pcm16(samples)
    constant_bitrate = {"bitrate_mode": "CONSTANT", "compression_level": 0.5}
    options = constant_bitrate if audio_format == "MP3" else {}
    file, upsampled = io.BytesIO(), resample_poly(samples, 2, 1)
    soundfile.write(file, upsampled, 2 * RATE_HZ, format=audio_format, **options)
    content = bytearray(file.getvalue())
    if audio_format == "WAV":
        content[40:44] = bytes(4)  # a streaming writer does not know the data chunk's size
    return content


@contextmanager
def start_listen_command(model_path, *arguments):
    """Yield the process, and a function that returns its next event, or None after the last."""
    events = queue.Queue()

    def read_events(lines):
        for row in map(json.loads, lines):
            events.put(Event(row["onset"], row["offset"], row["event_label"], row["confidence"]))
        events.put(None)

    command = build_command("listen", model_path, *arguments)
    with subprocess.Popen(
        command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        reader = threading.Thread(target=read_events, args=[process.stdout])
        reader.start()
        try:
            yield process, partial(events.get, timeout=TIMEOUT_S)
        finally:
            process.kill()
            reader.join()


@contextmanager
def serve_directory(directory):
    """Yield the host and port of a local HTTP server."""
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=directory)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_listen_matches_detect_within_latency_limit(model, scene, scene_detections):
    position_s, events = 0.0, []

    def iter_chunks():
        nonlocal position_s
        for chunk in np.array_split(scene.samples, 333):
            position_s += len(chunk) / RATE_HZ
            yield chunk

    for event in model.listen(iter_chunks(), RATE_HZ):
        assert position_s < event.offset_s + MAX_LATENCY_S
        events.append(event)
    assert_same_events(events, scene_detections, tolerance_s=0)
    expected_confidences = [event.confidence for event in scene_detections]
    assert [e.confidence for e in sorted(events)] == pytest.approx(expected_confidences, abs=1e-4)


def test_problems_are_logged_unless_callback_is_given(model, caplog):
    chunks, problems = [np.random.default_rng(0).uniform(-0.1, 0.1, 8000)], []
    list(model.listen(chunks, 8000, on_problem=problems.append))
    assert len(problems) == 1 and "hiss" in problems[0]
    assert not caplog.messages
    list(model.listen(chunks, 8000))
    assert caplog.messages == problems


@pytest.mark.parametrize("audio_format", ["raw", "WAV", "MP3"])
def test_events_are_emitted_while_pipe_stays_open(
    model_path, scene, scene_detections, audio_format
):
    samples = np.tile(scene.samples, 2)
    content = encode_stream(samples, audio_format)
    bytes_per_s = len(content) * RATE_HZ / len(samples)
    options = RAW_OPTIONS if audio_format == "raw" else ()
    sent_bytes, events = 0, []
    with start_listen_command(model_path, "-", *options) as (process, get_next_event):
        for offset_s in sorted(event.offset_s for event in scene_detections):
            required_bytes = round(bytes_per_s * (offset_s + MAX_LATENCY_S))
            process.stdin.write(content[sent_bytes:required_bytes])
            sent_bytes = required_bytes
            events.append(get_next_event())
        process.stdin.close()
        expected_statuses = (0, 3) if audio_format == "MP3" else (0,)  # a truncated MP3 frame
        assert process.wait(TIMEOUT_S) in expected_statuses
    assert_same_events(events, scene_detections, tolerance_s=0.08)


def test_sigint_flushes_buffered_events(model_path, scene, scene_detections):
    last_event = next(event for event in scene_detections if event.label == "bark")
    tail = scene.samples[: round((last_event.offset_s + 1) * RATE_HZ)]
    with start_listen_command(model_path, "-", *RAW_OPTIONS) as (process, get_next_event):
        process.stdin.write(encode_pcm16(np.concatenate([scene.samples, tail])))
        events = [get_next_event() for _ in scene_detections]
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(2)
        process.send_signal(signal.SIGINT)
        events += iter(get_next_event, None)
        assert process.wait(TIMEOUT_S) == 0
    expected_offset_s = len(scene.samples) / RATE_HZ + last_event.offset_s
    assert max(event.offset_s for event in events) == pytest.approx(expected_offset_s, abs=0.05)


@pytest.mark.skipif("alsa" not in av.formats_available, reason="no ALSA on this system")
def test_listen_reads_capture_device(model_path, scene, scene_detections, tmp_path, monkeypatch):
    (tmp_path / "audio.pcm").write_bytes(encode_pcm16(np.tile(scene.samples, 3)))
    (tmp_path / "alsa.conf").write_text(
        'pcm.microphone { type file  slave.pcm { type null }  file "/dev/null"  '
        f'infile "{tmp_path / "audio.pcm"}" }}'
    )
    monkeypatch.setenv("ALSA_CONFIG_DIR", str(tmp_path))
    arguments = ("alsa:microphone", "--rate", RATE_HZ, "--channels", 1)
    with start_listen_command(model_path, *arguments) as (_, get_next_event):
        assert_same_events([get_next_event() for _ in scene_detections], scene_detections)


def test_listen_reads_http_stream_and_redacts_credentials(model, scene, scene_detections, tmp_path):
    soundfile.write(tmp_path / "scene.ogg", scene.samples, RATE_HZ)
    with serve_directory(tmp_path) as host:
        events = list(model.listen(f"http://{host}/scene.ogg"))
        with pytest.raises(AudioError, match="404") as error_info:
            next(model.listen(f"http://user:secret@{host}/missing.ogg?token=secret"))
    assert_same_events(events, scene_detections, tolerance_s=0.06)
    assert "secret" not in str(error_info.value)


@pytest.mark.parametrize("source", ["playlist", "concat:private.wav", "file:private.wav"])
def test_playlists_and_ffmpeg_protocols_are_rejected(model, scene, tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    scene.write_wav(tmp_path / "private.wav")
    (tmp_path / "playlist").write_text("ffconcat version 1.0\nfile private.wav\n")
    with pytest.raises(AudioError):
        next(model.listen(source))
