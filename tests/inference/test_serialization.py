import io
import json
import pickle
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import earmark
from earmark import EarmarkError


def read_members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def read_max_member_size(path):
    with zipfile.ZipFile(path) as archive:
        return max(member.file_size for member in archive.infolist())


def write_modified_model(source_path, path, metadata_overrides=(), member_overrides=()):
    members = read_members(source_path) | dict(member_overrides)
    members["model.json"] = json.dumps(json.loads(members["model.json"]) | dict(metadata_overrides))
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def encode_array(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.fixture(scope="module")
def saved_path(model, tmp_path_factory):
    model.save(path := tmp_path_factory.mktemp("saved") / "model")
    return path


def test_model_round_trips_through_file(model, saved_path, tmp_path):
    loaded = earmark.load(saved_path)
    assert loaded == model
    loaded.save(tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == saved_path.read_bytes()


def test_saved_model_contains_json_and_onnx_without_local_paths(saved_path):
    members = read_members(saved_path)
    assert list(members) == ["model.json", "network.onnx"]
    for local_path in sys.prefix, earmark.__path__[0], str(saved_path.parent):
        assert all(local_path.encode() not in content for content in members.values())


def test_teacher_round_trips_through_file(model, tmp_path):
    teacher = earmark.Teacher("birds", "ab" * 32, "CC BY 4.0", ("trill",))
    replace(model, teacher=teacher).save(tmp_path / "model")
    assert json.loads(read_members(tmp_path / "model")["model.json"])["teacher"] == {
        "name": "birds",
        "digest": "ab" * 32,
        "licence": "CC BY 4.0",
        "labels": ["trill"],
    }
    assert earmark.load(tmp_path / "model").teacher == teacher


def test_open_set_model_round_trips_through_file_and_pickle(demo_directory, tmp_path):
    model = earmark.load(demo_directory / "demo.model")
    model.save(tmp_path / "copy")
    expected = read_members(demo_directory / "demo.model")
    expected["model.json"] = expected["model.json"].replace(b'"version": 1,', b'"version": 2,')
    assert list(read_members(tmp_path / "copy").items()) == list(expected.items())
    assert pickle.loads(pickle.dumps(model)).fingerprint == model.fingerprint


@pytest.mark.parametrize("number", [-1, -1.0])
def test_round_trip_preserves_number_type_and_key_order(saved_path, tmp_path, number):
    """`Model.fingerprint` depends on the number types and on the key order."""
    context = {"trill": {"hiss": number, "bark": -2.5}, "bark": {"trill": -2.5}}
    path = write_modified_model(saved_path, tmp_path / "model", {"context": context})
    earmark.load(path).save(tmp_path / "copy")
    saved = json.loads(read_members(tmp_path / "copy")["model.json"])
    assert json.dumps(saved).encode() == read_members(path)["model.json"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"version": 3}, "newer earmark"),
        ({"method": "other"}, "newer earmark"),
        ({"method": "other", "front_end": None, "decision": None}, "newer earmark"),
        ({"format": "other"}, "not an earmark model"),
        ({"labels": ["one"]}, "damaged"),
        ({"front_end": {}}, "damaged"),
        ({"report": [1]}, "damaged"),
        ({"method": "mi-svm"}, "damaged"),
    ],
)
def test_load_rejects_newer_or_invalid_metadata(model_path, tmp_path, overrides, message):
    with pytest.raises(EarmarkError, match=message):
        earmark.load(write_modified_model(model_path, tmp_path / "model", overrides))


@pytest.mark.parametrize(
    "overrides",
    [
        {"network.onnx": b"text"},
        {"families.members.npy": b""},
        {"families.members.npy": encode_array(np.ones((2, 5), bool))},
    ],
)
def test_load_rejects_invalid_member(demo_directory, tmp_path, overrides):
    path = write_modified_model(demo_directory / "demo.model", tmp_path / "model", {}, overrides)
    with pytest.raises(EarmarkError, match="damaged"):
        earmark.load(path)


def test_load_rejects_encoder_for_model_without_one(model_path):
    with pytest.raises(EarmarkError, match="without an encoder"):
        earmark.load(model_path, encoder="encoder.onnx")


@given(st.data(), st.booleans())
def test_corrupted_file_is_rejected_or_loads_unchanged(model, saved_path, data, truncate):
    path, content = saved_path.with_name("corrupted"), bytearray(saved_path.read_bytes())
    offset = data.draw(st.integers(-300, 300) | st.integers(0, len(content) - 1))
    content[offset] ^= 0xFF
    path.write_bytes(content[:offset] if truncate else content)
    try:
        loaded = earmark.load(path)
    except EarmarkError as error:
        # A corrupted size field can declare a member larger than the limit.
        assert "damaged" in str(error) or (
            "1 GiB" in str(error) and read_max_member_size(path) > 1 << 30
        )
    else:
        assert loaded == model


def test_failed_save_keeps_existing_file(model, tmp_path, monkeypatch):
    model.save(tmp_path / "model")

    def raise_disk_full(descriptor):
        raise OSError("no space")

    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(OSError, match="no space"):
        model.with_threshold(1).save(tmp_path / "model")
    assert earmark.load(tmp_path / "model") == model
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
