import json
import shutil
import stat
import zipfile
from pathlib import Path

import numpy as np
import pytest
import soundfile

import earmark
from earmark import EarmarkError
from earmark.datasets.synthetic import RATE_HZ, SYNTHESIZERS, make_scene
from earmark.people.gallery import CLASSIFIERS
from tests.helpers import encode_media, invoke_cli, read_tsv
from tests.people.helpers import make_group

GOLDEN_DIRECTORY = Path(__file__).parents[1] / "golden/v1"


@pytest.mark.parametrize("classifier", CLASSIFIERS)
def test_threshold_separates_impostors_and_survives_round_trip(classifier, tmp_path):
    group, draw_features = make_group(1, classifier)
    group.save(path := tmp_path / "team.group")
    true_indices = np.tile(range(30), 20)
    features = draw_features(true_indices)
    indices, margins = earmark.load_group(path).galleries["voice"].classify_features(features)
    np.testing.assert_allclose(margins, group.galleries["voice"].classify_features(features)[1])
    assert ((indices == true_indices) & (margins >= 0))[true_indices < 6].mean() > 0.9
    assert (margins < 0)[true_indices >= 6].mean() > 0.8


def test_model_file_is_not_loaded_or_overwritten_as_group(model_path, tmp_path):
    group, _ = make_group(1)
    with pytest.raises(EarmarkError, match="exists and is not an earmark group"):
        group.save(shutil.copy(model_path, tmp_path))
    with pytest.raises(EarmarkError, match="not an earmark group"):
        earmark.load_group(model_path)


def test_check_reports_nobody_for_birds_and_noise(tmp_path):
    classes = {label: SYNTHESIZERS[label] for label in ("chirp", "trill", "hiss")}
    make_scene(np.random.default_rng(3), 20, 0, classes).write_wav(tmp_path / "a.wav")
    encode_media(tmp_path / "b.mp4", np.zeros(RATE_HZ), "aac", video=True)
    (tmp_path / "c.jpg").write_text("not an image")
    group, _ = make_group(2)
    result = group.check(tmp_path)
    people = {name: verdict.person for name, verdict in result.verdicts.items()}
    assert people == {"a.wav": "nobody", "b.mp4": "nobody"}
    assert list(result.problems) == ["c.jpg"]


def test_new_group_file_is_private_and_an_existing_one_keeps_its_mode(tmp_path):
    group, _ = make_group(1)
    group.save(path := tmp_path / "team.group")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    for mode in 0o600, 0o640:
        path.chmod(mode)
        group.save(path)
        assert stat.S_IMODE(path.stat().st_mode) == mode


def read_group_json(path):
    with zipfile.ZipFile(path) as archive:
        return archive.read("group.json").decode()


def save_voice_encoder(directory, seed):
    """Save a tiny wav2vec2 with random weights. Its width is the same for every `seed`."""
    import torch
    from transformers import AutoConfig, AutoModel

    torch.manual_seed(seed)
    config = AutoConfig.from_pretrained(GOLDEN_DIRECTORY / "words/acoustic-model")
    AutoModel.from_config(config).save_pretrained(directory)
    return directory


def test_group_stores_no_path_and_requires_the_same_encoder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for person, name in {"ann": "stranger", "bo": "bo", "cy": "stranger"}.items():
        (tmp_path / "in" / person).mkdir(parents=True)
        for index in range(3):
            shutil.copy(
                GOLDEN_DIRECTORY / f"voices/{name}.flac", tmp_path / f"in/{person}/{index}.flac"
            )
    encoder = save_voice_encoder(tmp_path / "private/encoder", seed=0)
    group, media = earmark.enroll(tmp_path / "in", voice=encoder), tmp_path / "in/bo/0.flac"
    group.save(path := tmp_path / "team.group")
    assert json.loads(read_group_json(path))["representations"] == {"voice": "encoder"}
    assert "private" not in read_group_json(path)
    expected = group.check(media)
    assert earmark.load_group(path).check(media) == expected

    moved_encoder = encoder.rename(tmp_path / "moved")
    with pytest.raises(EarmarkError, match='requires the voice encoder "encoder"'):
        earmark.load_group(path).check(media)
    save_voice_encoder(encoder, seed=1)
    with pytest.raises(EarmarkError, match="not the voice encoder that this group was enrolled"):
        earmark.load_group(path).check(media)
    assert earmark.load_group(path, voice=moved_encoder).check(media) == expected
    assert earmark.load_group(path).check(media) == expected


@pytest.mark.parametrize("encoder_path", ["/home/ann/my-encoder", r"C:\Users\ann\my-encoder"])
def test_version_1_path_is_used_and_not_saved_again(tmp_path, encoder_path):
    with (
        zipfile.ZipFile(GOLDEN_DIRECTORY / "people.group") as source,
        zipfile.ZipFile(path := tmp_path / "team.group", "w") as archive,
    ):
        for name in source.namelist():
            content = source.read(name)
            archive.writestr(
                name, content.replace(b'"face-encoder"', json.dumps(encoder_path).encode())
            )
    group = earmark.load_group(path)
    assert group.representations == {"voice": "plp", "face": encoder_path}
    group.save(path)
    metadata = json.loads(read_group_json(path))
    assert (metadata["version"], metadata["representations"]["face"]) == (2, "my-encoder")


def test_command_lists_seconds_and_keeps_an_edited_table(tmp_path):
    table_path = tmp_path / "who.tsv"
    inputs = GOLDEN_DIRECTORY / "people.group", GOLDEN_DIRECTORY / "voices/bo.flac"
    assert invoke_cli("people", "check", *inputs, "-o", table_path).returncode == 0
    duration_s = soundfile.info(inputs[1]).duration
    assert read_tsv(table_path).seconds_by_person.tolist() == [f"bo={duration_s:g}"]
    table_path.write_text(edited_text := table_path.read_text() + "my note\n")
    assert invoke_cli("people", "check", *inputs, "-o", table_path).returncode == 1
    assert table_path.read_text() == edited_text
