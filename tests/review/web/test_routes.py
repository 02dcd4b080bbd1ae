import json
import shutil
from urllib.parse import urlencode

import numpy as np
import pytest

import earmark
from earmark.audio.fingerprint import compute_file_fingerprint
from tests.helpers import encode_media
from tests.review.web.helpers import fetch_top_item, send_request


def request_audio(base_url, handle, start_s=0, end_s=1):
    query = urlencode({"handle": handle, "start_s": start_s, "end_s": end_s})
    return send_request(f"{base_url}api/audio?{query}")


def test_audio_is_served_only_for_unchanged_recordings_of_run(base_url, tmp_path):
    item = fetch_top_item(base_url)
    handle = item["key"][0]
    assert request_audio(base_url, handle).status == 200

    other_path = str(encode_media(tmp_path / "in/x.wav", np.ones(9000) / 9, "pcm_s16le"))
    for invalid_handle in other_path, "1-", f"1-{compute_file_fingerprint(other_path).digest}":
        assert request_audio(base_url, invalid_handle).status == 409

    shutil.copy(other_path, tmp_path / "in" / item["filename"])
    assert json.loads(request_audio(base_url, handle).content)["audio_missing"]


def test_invalid_audio_interval_is_rejected(base_url):
    handle = fetch_top_item(base_url)["key"][0]
    intervals_s = (2, 1), (0, 1e6), (999, 1000), (0, "nan")
    statuses = [request_audio(base_url, handle, *interval_s).status for interval_s in intervals_s]
    assert statuses == [409, 409, 409, 422]


def test_source_files_and_api_documentation_are_not_served(base_url):
    for path in "../routes.py", "%2e%2e/routes.py", "docs", "openapi.json":
        assert send_request(base_url + path).status == 404


def test_audio_of_time_expanded_recording_is_served_in_real_time(model, tmp_path):
    file_times_s = np.arange(4 * 16_000) / 16_000
    tone = 0.5 * np.sin(2 * np.pi * 1000 * file_times_s) * (file_times_s >= 2)
    path = encode_media(tmp_path / "a.wav", tone, "pcm_s16le", 16_000)
    model.detect_all(path, tmp_path / "out", time_expansion=2)
    with earmark.reviewing(tmp_path / "out", port=0) as url:
        (recording,) = json.loads(send_request(f"{url}api/recordings").content)["recordings"]
        samples = np.frombuffer(request_audio(url, recording["handle"], 0.5, 1.5).content, "<f4")
    times_s = 0.5 + np.arange(48_000) / 48_000
    expected = 0.5 * np.sin(2 * np.pi * 2000 * times_s) * (times_s >= 1)
    is_steady = (abs(times_s - 1) > 0.01) & (times_s < 1.49)  # resampling smears the tone's edges
    assert samples[is_steady] == pytest.approx(expected[is_steady], abs=0.01)
