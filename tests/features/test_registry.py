"""Small networks with the layouts of the known models, as local files and on a loopback server."""

import hashlib
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import kagglehub
import numpy as np
import pytest
from onnx import helper

from earmark import EarmarkError
from earmark.audio.windows import AudioWindow
from earmark.features import registry
from earmark.features.downloads import UrlSource
from earmark.features.encoders import load_encoder
from earmark.inference.serialization.encoder import decode_encoder, encode_encoder
from tests.features.helpers import save_onnx

SQUARE_WAVE = AudioWindow(np.tile([0.011, 0.009], 80_000), 32_000)  # its mean is 0.01
LOGIT_OFFSETS = np.arange(15_000, dtype=np.float32) % 5
BIRDNET_3_LABELS = """ix,birdnet_id,scientific_name,common_name,class
0,BN1,Strix aluco,Tawny Owl,Aves
1,BN2,Turdus merula,Eurasian Blackbird,Aves
"""


def save_peak_classifier(path, input_size, embedding_size, class_count, output_names):
    """Save a classifier whose logits are the input's maximum plus `LOGIT_OFFSETS`."""
    nodes = [
        helper.make_node("ReduceMax", ["audio"], ["peak"], axes=[1]),
        helper.make_node("ReduceMean", ["audio"], ["mean"], axes=[1]),
        helper.make_node("Add", ["peak", "offsets"], ["label"]),
        helper.make_node("Sigmoid", ["label"], ["predictions"]),
        helper.make_node("Mul", ["mean", "ones"], ["embedding"]),
        helper.make_node("Identity", ["embedding"], ["embeddings"]),
        helper.make_node("Neg", ["embedding"], ["spatial_embedding"]),
        helper.make_node("Abs", ["audio"], ["spectrogram"]),
    ]
    weights = {"offsets": LOGIT_OFFSETS[:class_count], "ones": np.ones(embedding_size, np.float32)}
    return save_onnx(path, nodes, weights, ("batch", input_size), output_names)


def save_perch(path, class_count=14_795):
    output_names = ["spectrogram", "spatial_embedding", "embedding", "label"]
    return save_peak_classifier(path, 160_000, 1536, class_count, output_names)


def save_birdnet_3(path, class_count=11_725):
    return save_peak_classifier(path, "samples", 1280, class_count, ["predictions", "embeddings"])


def compute_sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves `directory` like the hub, with an empty cache. Cuts the response for `truncated`."""
    state = SimpleNamespace(directory=tmp_path / "public", requests=[], truncated=None, etag=None)
    state.directory.mkdir()
    state.cache = tmp_path / "cache/earmark/models"
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache" / name)

    class Handler(SimpleHTTPRequestHandler):
        def end_headers(self):
            self.send_header("X-Linked-Etag", f'"{state.etag}"')
            super().end_headers()

        def copyfile(self, source, output):
            state.requests.append(Path(self.path).name)
            output.write(source.read(100 if state.requests[-1] == state.truncated else -1))

        def log_message(self, *arguments):
            pass

    handler = partial(Handler, directory=state.directory)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as http_server:
        state.url = f"http://127.0.0.1:{http_server.server_port}"
        threading.Thread(target=http_server.serve_forever, args=(0.01,)).start()
        yield state
        http_server.shutdown()


def publish_file(server, remote_file, filename):
    """Return `remote_file` with the URL and the digest of the server's file `filename`."""
    sha256 = compute_sha256(server.directory / filename)
    return replace(remote_file, source=UrlSource(f"{server.url}/{filename}"), sha256=sha256)


@pytest.fixture
def birdnet_3(server, monkeypatch):
    """The registry's only model: BirdNET 3's entry, for a network of two classes on `server`."""
    save_birdnet_3(server.directory / "weights", class_count=2)
    (server.directory / "labels").write_text(BIRDNET_3_LABELS)
    model = replace(
        registry.BIRDNET_3,
        weights=publish_file(server, registry.BIRDNET_3.weights, "weights"),
        class_list=publish_file(server, registry.BIRDNET_3.class_list, "labels"),
    )
    monkeypatch.setattr(registry, "_MODELS", (model,))
    return model


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("BirdNET_V2.4", "birdnet-2.4"),
        ("BirdNET+ V3.0", "birdnet-3"),
        ("perch_v2", "perch-2"),
        ("AST", "audioset"),
        ("laion/clap-htsat-unfused", "clap"),
    ],
)
def test_names_ignore_case_and_separators(name, expected):
    assert registry.find_model_by_name(name).name == expected


def test_unknown_name_lists_the_known_ones():
    with pytest.raises(EarmarkError, match=r'"birdnet".*birdnet-3, perch-2, birdnet-2\.4'):
        load_encoder("birdnet")


def test_perch_file_is_normalized_and_calibrated(tmp_path):
    encoder = load_encoder(save_perch(tmp_path / "model.onnx"))
    assert (encoder.rate_hz, encoder.window_s, encoder.licence) == (32_000, 5, "Apache-2.0")
    logits = encoder.run_window(SQUARE_WAVE, [0, 3]).logits
    np.testing.assert_allclose(logits, [0.97 * 0.25 - 10, 0.97 * 3.25 - 10], atol=1e-4)


@pytest.mark.parametrize("class_count", [11_725, 4])
def test_birdnet_3_file_keeps_levels_and_yields_logits(tmp_path, class_count):
    encoder = load_encoder(save_birdnet_3(tmp_path / "model.onnx", class_count))
    assert (encoder.rate_hz, encoder.window_s) == (32_000, 3)
    logits = encoder.run_window(SQUARE_WAVE, [0, 3]).logits
    np.testing.assert_allclose(logits, [0.011, 3.011], atol=1e-4)


def test_window_length_of_perch_alone_implies_no_rate(tmp_path):
    path = save_peak_classifier(tmp_path / "a.onnx", 160_000, 8, 5, ["embedding", "predictions"])
    with pytest.raises(EarmarkError, match="does not declare its sample rate"):
        load_encoder(path)
    assert load_encoder(path, 16_000).window_s == 10


def test_named_model_is_downloaded_once(server, birdnet_3):
    assert not birdnet_3.is_downloaded()
    for _ in range(2):
        encoder = load_encoder("birdnet-3")
    assert birdnet_3.is_downloaded()
    assert server.requests == ["weights", "labels"]
    assert (encoder.name, encoder.licence) == ("birdnet-3", birdnet_3.licence)
    assert encoder.classes.names[0] == ("Tawny Owl", "Strix aluco")


def test_stored_encoder_downloads_weights_but_no_class_list(server, birdnet_3, tmp_path):
    path = (server.directory / "weights").copy(tmp_path / "copy.onnx")
    stored = encode_encoder(load_encoder(path))
    path.unlink()
    logits = decode_encoder(stored, None).run_window(SQUARE_WAVE).logits
    np.testing.assert_allclose(logits, [0.011, 1.011], atol=1e-4)
    assert server.requests == ["weights"]


def test_damaged_file_in_cache_is_downloaded_again(server, birdnet_3):
    load_encoder("birdnet-3")
    birdnet_3.class_list.cache_path.write_text(BIRDNET_3_LABELS.replace("Tawny", "Barn"))
    assert load_encoder("birdnet-3").classes.get_name(0) == "Tawny Owl"


@pytest.mark.parametrize("failure", ["truncated", "changed", "missing"])
def test_failed_download_leaves_nothing_and_can_be_repeated(server, birdnet_3, failure):
    path = server.directory / "weights"
    content = path.read_bytes()
    server.truncated = "weights" if failure == "truncated" else None
    if failure == "changed":
        save_birdnet_3(path, class_count=3)
    elif failure == "missing":
        path.unlink()
    with pytest.raises(EarmarkError, match=r'cannot download "BirdNET.*onnx".*pass the path'):
        load_encoder("birdnet-3")
    assert list(server.cache.iterdir()) == []
    path.write_bytes(content)
    server.truncated = None
    assert len(load_encoder("birdnet-3").classes) == 2


def test_real_birdnet_is_extracted_from_its_archive(server, birdnet_path, monkeypatch):
    with zipfile.ZipFile(server.directory / "archive", "w") as archive:
        archive.write(birdnet_path, "audio-model.tflite")
        archive.write(next(birdnet_path.parent.glob("*V2.4_Labels.txt")), "labels/en_us.txt")
    model, source = registry.BIRDNET_2_4, UrlSource(f"{server.url}/archive")
    weights, class_list = (replace(f, source=source) for f in (model.weights, model.class_list))
    model = replace(model, weights=weights, class_list=class_list)  # with the real digests
    monkeypatch.setattr(registry, "_MODELS", (model,))
    assert load_encoder("birdnet-2.4").classes.get_name(0) == "Rufous-faced Warbler"
    assert server.requests == ["archive"]


def test_perch_is_verified_by_the_hub_and_gains_common_names(server, birdnet_3, monkeypatch):
    weights_path = save_perch(server.directory / "perch_v2.onnx", class_count=3)
    labels_path = server.directory / "labels.csv"
    labels_path.write_text("inat2024_fsd50k\nBass_guitar\nTurdus merula\nBufo bufo\n")
    model = replace(
        registry.PERCH_2,
        class_list=replace(registry.PERCH_2.class_list, sha256=compute_sha256(labels_path)),
        common_names=birdnet_3.class_list,
    )
    monkeypatch.setattr(registry, "_MODELS", (model,))
    monkeypatch.setattr(huggingface_hub, "hf_hub_url", lambda _, path: f"{server.url}/{path}")
    monkeypatch.setattr(
        kagglehub, "model_download", lambda *_, output_dir: labels_path.copy_into(output_dir)
    )
    server.etag = "0" * 64
    with pytest.raises(EarmarkError, match=r'cannot download "perch_v2\.onnx": SHA256'):
        load_encoder("perch-2")
    server.etag = compute_sha256(weights_path)
    labels = ["bass guitar", "Eurasian Blackbird", "Bufo bufo", "guitar"]
    matches = load_encoder("perch-2").classes.match_labels(labels)
    assert matches == {"bass guitar": 0, "Eurasian Blackbird": 1, "Bufo bufo": 2}
