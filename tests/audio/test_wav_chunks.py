import numpy as np
import pytest

from earmark.core.recording import Excerpt
from tests.audio.helpers import encode_chunk, read_stream, write_pcm16_wav

RATE_HZ = 8000
SAMPLES = np.random.default_rng(0).integers(-9000, 9000, 5 * RATE_HZ).astype("<i2")
XMP_CHUNK = encode_chunk(b"_PMX", b"<x:xmpmeta>" + b" <rdf:li/>" * 800)


@pytest.mark.parametrize(
    "trailing",
    [
        XMP_CHUNK,
        XMP_CHUNK[:-1],
        XMP_CHUNK[:500],
        encode_chunk(b"a_b ", b"x" * 901) + encode_chunk(b"~$%&", b"y" * 900),
        encode_chunk(b"abcd", b"x" * 901)[:-1] + encode_chunk(b"efgh", b"y" * 900) + bytes(300),
        b"ID3\3\0\0\0\0\1\0" + bytes(128),
        b"TAG" + b"x" * 125,
        bytes(468),
    ],
    ids=["xmp", "unpadded", "cut", "unknown", "zeros after chunks", "id3v2", "id3v1", "zeros"],
)
@pytest.mark.parametrize("max_direct_read_bytes", [0, 1 << 20])
def test_trailing_metadata_is_not_decoded(tmp_path, monkeypatch, trailing, max_direct_read_bytes):
    monkeypatch.setattr("earmark.audio.containers.MAX_DIRECT_READ_BYTES", max_direct_read_bytes)
    samples, stream = read_stream(
        write_pcm16_wav(tmp_path / "a.wav", SAMPLES, RATE_HZ, b"", trailing)
    )
    np.testing.assert_array_equal(samples[:, 0], SAMPLES / 2**15)
    assert stream.problems == []


@pytest.mark.parametrize("content", [b"Ab1x\2\0\0\0", b"abcd\0\0\0\0", b"TAGx", b"ID3x", bytes(64)])
def test_samples_that_resemble_metadata_are_read(tmp_path, content):
    expected = SAMPLES.copy()
    expected[RATE_HZ : RATE_HZ + len(content) // 2] = np.frombuffer(content, "<i2")
    path = write_pcm16_wav(tmp_path / "a.wav", expected, RATE_HZ, declared_size=2 * RATE_HZ)
    samples, stream = read_stream(path)
    np.testing.assert_array_equal(samples[:, 0], expected / 2**15)
    assert "understates" in stream.problems[0]


@pytest.mark.parametrize("declared_size", [0, 4000, 1 << 30, 0xFFFFFFFF])
def test_wrong_length_with_trailing_chunks_gives_only_samples(tmp_path, declared_size):
    trailing = encode_chunk(b"guan", b"Serial: 7\n") + XMP_CHUNK
    path = write_pcm16_wav(tmp_path / "a.wav", SAMPLES, RATE_HZ, b"", trailing, declared_size)
    for excerpt, expected in (None, SAMPLES), (Excerpt(4, 6), SAMPLES[4 * RATE_HZ :]):
        samples, stream = read_stream(path, excerpt)
        np.testing.assert_array_equal(samples[:, 0], expected / 2**15)
        assert stream.recorder == "7"


def test_complete_file_that_overstates_its_length_is_not_called_truncated(tmp_path):
    path = write_pcm16_wav(tmp_path / "a.wav", SAMPLES, RATE_HZ, declared_size=SAMPLES.nbytes + 44)
    assert read_stream(path)[1].problems == [
        "the header overstates the length; all 5.0 s were read"
    ]
