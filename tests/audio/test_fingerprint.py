import os
from hashlib import blake2b

import numpy as np
import pytest
import soundfile
import xxhash

from earmark.audio.decoding import open_stream
from earmark.audio.discovery import create_recording
from earmark.audio.fingerprint import (
    FileFingerprint,
    StreamFingerprinter,
    compute_file_fingerprint,
    compute_fingerprint,
    has_fingerprint,
    match_digests,
    sample_file,
)


def compute_expected_digest(data):
    middle = len(data) // 2
    sample_hash = blake2b(data[:4096] + data[middle : middle + 4096], digest_size=8).hexdigest()
    return f"{len(data)}-{sample_hash}-{xxhash.xxh3_128_hexdigest(data)}"


def test_file_digest_is_size_sample_hash_and_content_hash(tmp_path):
    path, data = tmp_path / "a.wav", np.random.default_rng(0).bytes(20_000)
    path.write_bytes(data)
    fingerprint, file_stat = compute_file_fingerprint(str(path)), path.stat()
    expected_digest = compute_expected_digest(data)
    assert fingerprint == FileFingerprint(
        expected_digest, file_stat.st_mtime_ns, file_stat.st_ctime_ns
    )
    assert fingerprint.size_bytes == 20_000


@pytest.mark.parametrize("offset", [5000, 9999, 19_999])
def test_one_changed_byte_is_detected_despite_equal_size_and_time(tmp_path, offset):
    path, other_path, data = tmp_path / "a.wav", tmp_path / "b.wav", bytearray(20_000)
    path.write_bytes(data)
    fingerprint, sampled = compute_file_fingerprint(str(path)), sample_file(str(path))
    data[offset] = 1
    other_path.write_bytes(data)
    os.utime(other_path, ns=(0, fingerprint.modified_ns))
    while other_path.stat().st_ctime_ns == fingerprint.changed_ns:  # the clock's tick is coarse
        other_path.chmod(0o644)
    other_path.replace(path)
    assert not has_fingerprint(str(path), fingerprint)
    new_digest = compute_file_fingerprint(str(path)).digest
    assert not match_digests(new_digest, fingerprint.digest)
    assert match_digests(new_digest, sampled.digest)
    assert match_digests(sampled.digest, new_digest)


@pytest.mark.parametrize("is_rewritten", [False, True])
def test_stream_is_hashed_while_it_is_decoded(tmp_path, is_rewritten):
    path = tmp_path / "a.wav"
    soundfile.write(path, np.random.default_rng(0).uniform(-1, 1, 6_000_000), 48_000)
    recording = create_recording(path, None)
    with open_stream(recording) as stream:
        fingerprinter = StreamFingerprinter(recording, stream)
        first_block = next(stream.blocks)
        if is_rewritten:
            os.utime(path, ns=(0, 0))
        assert len(first_block) + sum(map(len, stream.blocks)) == 6_000_000
        fingerprint = fingerprinter.finish_fingerprint()
    assert fingerprint.digest == compute_expected_digest(path.read_bytes())
    assert (fingerprint.modified_ns is None) == is_rewritten


def test_waveform_and_empty_digests_have_no_size():
    assert compute_fingerprint(create_recording(np.zeros(100), 8000)).size_bytes is None
    assert FileFingerprint("").size_bytes is None


def test_missing_file_has_no_fingerprint(tmp_path):
    assert compute_file_fingerprint(str(tmp_path / "missing.wav")) is None
