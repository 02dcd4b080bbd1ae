import json

import numpy as np
import pytest

import earmark
from earmark import EarmarkError
from earmark.words.acoustic_model import DEFAULT_ACOUSTIC_MODEL
from tests.helpers import assert_command_failed, read_tsv, run_command
from tests.words.helpers import VOCABULARY, FakeAcousticModel, write_fake_speech

OOV_WORDS = "gathercole kara fisher zebra quilt".split()


def test_find_words_with_transcripts_then_with_and_without_detector(tmp_path, monkeypatch):
    monkeypatch.setattr("earmark.words.pipeline.AcousticModel", FakeAcousticModel)
    rng, audio, directory = np.random.default_rng(1), tmp_path / "in", tmp_path / "out"
    texts = {
        f"=s{i % 5}/{i}.wav": " ".join(rng.choice(VOCABULARY + OOV_WORDS, 40)) for i in range(10)
    }
    for name, text in texts.items():
        write_fake_speech(audio / name, text)
    (audio / "bad.wav").write_text("not audio")
    expected_counts = {word: " ".join(texts.values()).split().count(word) for word in OOV_WORDS}

    findings = earmark.find_words(audio, [*VOCABULARY, "3D"], directory, transcripts=texts)
    assert {suggestion.word: suggestion.count for suggestion in findings.to_add} == expected_counts
    rates = json.loads((directory / "eer.json").read_text())
    assert max(rates[name] for name in ("kl", "network", "fusion")) < 0.05 < rates["cmax"]
    assert list(findings.problems) == ["bad.wav"]
    assert read_tsv(directory / "problems.tsv").filename.tolist() == ["bad.wav"]
    assert read_tsv(directory / "vocabulary.tsv").entry.tolist() == ["3D"]

    for detector in directory / "words.detector", None:
        earmark.find_words(audio, VOCABULARY, directory, detector=detector)
        assert dict(read_tsv(directory / "add.tsv")[["word", "count"]].values) == expected_counts
    words = read_tsv(directory / "words.tsv")
    assert list(words)[:6] == ["filename", "onset", "offset", "word", "heard", "score"]
    assert words.filename.str.startswith("'=s").all()
    assert not (directory / "eer.json").exists()

    (directory / "add.tsv").write_text("my notes")
    with pytest.raises(EarmarkError, match=r"add\.tsv.*not an unmodified output"):
        earmark.find_words(audio, VOCABULARY, directory)
    assert (directory / "add.tsv").read_text() == "my notes"


def test_missing_vocabulary_file_is_reported(demo_directory, tmp_path):
    arguments = demo_directory / "test", "--vocabulary", "missing.txt", "-o", tmp_path
    assert_command_failed(run_command("words", *arguments), "missing.txt")


def test_default_model_finds_oov_words_in_real_speech(shared_data, require_hub_model, tmp_path):
    require_hub_model(DEFAULT_ACOUSTIC_MODEL)
    speech_directory = shared_data / "speech"
    audio = speech_directory / "read/1088/1088-134315-0001.opus"
    vocabulary_path = speech_directory / "vocabulary.txt"
    findings = earmark.find_words(
        audio, vocabulary_path, tmp_path, text=speech_directory / "language.txt"
    )
    spoken_words = set(read_tsv(speech_directory / "transcripts.tsv").text[0].split())
    oov_words = spoken_words - set(vocabulary_path.read_text().split())
    suggested_words = {suggestion.word for suggestion in findings.to_add}
    assert {"gathercole", "apologies"} <= suggested_words <= oov_words


def test_saved_detector_is_used_without_cross_validation_and_requires_its_model(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("earmark.words.pipeline.AcousticModel", FakeAcousticModel)
    texts = {"a.wav": " ".join(np.random.default_rng(1).choice(VOCABULARY + OOV_WORDS, 80))}
    write_fake_speech(audio := tmp_path / "a.wav", texts["a.wav"])
    findings = earmark.find_words(audio, VOCABULARY, tmp_path / "1", transcripts=texts, model="x")
    assert findings.eer["fusion"] is None  # one speaker is one fold

    detector = tmp_path / "1/words.detector"
    earmark.find_words(audio, VOCABULARY, tmp_path / "2", detector=detector, model="x")
    assert (tmp_path / "1/words.tsv").read_text() == (tmp_path / "2/words.tsv").read_text()
    with pytest.raises(EarmarkError, match=r'trained with the acoustic model "x".*not with "y"'):
        earmark.find_words(audio, VOCABULARY, tmp_path / "3", detector=detector, model="y")
