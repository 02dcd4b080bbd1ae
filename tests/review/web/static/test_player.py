"""The samples that the page plays, compared with planted signals."""

import numpy as np
import pytest
from playwright.sync_api import expect

from earmark import Event
from tests.review.helpers import SyntheticRecording
from tests.review.web.static.helpers import open_grid, open_timeline

PLAYBACK_RATE_HZ = 48_000


def synthesize_sweep(times_s, event, start_hz):
    """Return a Hann-windowed sweep during `event`, from `start_hz` to 25% higher."""
    duration_s = event.offset_s - event.onset_s
    fractions = np.clip((times_s - event.onset_s) / duration_s, 0, 1)
    cycles = start_hz * duration_s * (fractions + fractions**2 / 8)
    return 0.5 * np.sin(np.pi * fractions) ** 2 * np.sin(2 * np.pi * cycles)


def make_recording(name, rate_hz, start_hz_by_event):
    times_s = np.arange(4 * rate_hz) / rate_hz
    samples = sum(synthesize_sweep(times_s, *pair) for pair in start_hz_by_event.items())
    return SyntheticRecording(name, 4, list(start_hz_by_event), None, rate_hz, samples)


def assert_plays_sweep(page, key, event, start_hz, margin_s, slowdown=1):
    """Press `key`. The sweep of `event` must play, with `margin_s` of playback time around it."""
    page.evaluate("playedBuffers.length = 0")
    page.keyboard.press(key)
    page.wait_for_function("() => playedBuffers.length")
    played = np.frombuffer(
        bytes.fromhex(
            page.evaluate("new Uint8Array(playedBuffers[0].getChannelData(0).buffer).toHex()")
        ),
        np.float32,
    )
    assert page.evaluate("playedBuffers[0].sampleRate") == PLAYBACK_RATE_HZ
    playback_s = (event.offset_s - event.onset_s) * slowdown + 2 * margin_s
    assert len(played) == pytest.approx(playback_s * PLAYBACK_RATE_HZ, abs=2)
    times_s = event.onset_s + (np.arange(len(played)) / PLAYBACK_RATE_HZ - margin_s) / slowdown
    assert played == pytest.approx(synthesize_sweep(times_s, event, start_hz), abs=0.01)


OWL, WREN, OTHER_OWL = (
    Event(1, 1.5, "owl", 0.9),
    Event(2.5, 3, "wren", 0.8),
    Event(1, 1.5, "owl", 0.7),
)
BAT = Event(2, 2.05, "bat", 0.9)


@pytest.mark.parametrize(
    "recordings",
    [
        [
            make_recording("a.wav", 16_000, {OWL: 500, WREN: 2000}),
            make_recording("b.wav", 44_100, {OTHER_OWL: 1000}),
        ]
    ],
)
def test_grid_and_timeline_play_audio_of_selected_event(page, server):
    open_grid(page, server)
    assert_plays_sweep(page, "Space", OWL, 500, margin_s=0.3)
    assert_plays_sweep(page, "ArrowRight", WREN, 2000, margin_s=0.3)
    assert_plays_sweep(page, "y", OTHER_OWL, 1000, margin_s=0.3)
    open_timeline(page, server)
    assert_plays_sweep(page, "ArrowRight", OWL, 500, margin_s=0.2)
    assert_plays_sweep(page, "ArrowRight", WREN, 2000, margin_s=0.2)


@pytest.mark.parametrize("recordings", [[make_recording("a.wav", 256_000, {BAT: 40_000})]])
def test_ultrasonic_event_is_played_ten_times_slower(page, server):
    expect(open_grid(page, server)).to_contain_text("10× slower")  # noqa: RUF001
    assert_plays_sweep(page, "Space", BAT, 40_000, margin_s=0.3, slowdown=10)
    open_timeline(page, server)
    assert_plays_sweep(page, "ArrowRight", BAT, 40_000, margin_s=0.2, slowdown=10)
