import numpy as np
import pytest
import soundfile

import earmark
from earmark import EarmarkError
from earmark.datasets.synthetic import make_scene
from earmark.people.observations import DEFAULT_ENCODERS
from tests.helpers import assert_command_failed, read_tsv, run_command


def test_enroll_rejects_too_few_people_and_too_little_data(tmp_path):
    for person in "ann", "bo":
        make_scene(np.random.default_rng(3), 4, 0).write_wav(tmp_path / "in" / person / "a.wav")
    result = run_command("people", "enroll", tmp_path / "in", "-o", tmp_path / "team.group")
    assert_command_failed(result, "2 people", "from 3")
    (tmp_path / "in/cy").mkdir()
    with pytest.raises(EarmarkError, match=r'too little data for "ann": 0 s of speech.*needs 9 s'):
        earmark.enroll(tmp_path / "in", voice="plp")


def test_default_encoders_identify_real_voices_and_faces(shared_data, require_hub_model, tmp_path):
    for name in DEFAULT_ENCODERS.values():
        require_hub_model(name)

    def list_utterances(speaker):
        return sorted((shared_data / "speech/read" / speaker).iterdir())

    for speaker, face in {"1088": "s1", "163": "s2", "1867": "s5", "669": "s6"}.items():
        (directory := tmp_path / "in" / speaker).mkdir(parents=True)
        photos = [shared_data / "faces" / face / f"{index}.pgm" for index in range(1, 5)]
        for path in *list_utterances(speaker)[:4], *photos:
            (directory / path.name).symlink_to(path)
    earmark.enroll(tmp_path / "in").save(tmp_path / "team.group")

    turns = [soundfile.read(list_utterances(speaker)[6]) for speaker in ("163", "7859", "669")]
    conversation = np.concatenate([np.resize(samples, 9 * rate_hz) for samples, rate_hz in turns])
    soundfile.write(tmp_path / "talk.wav", conversation, samplerate=turns[0][1])
    media = (
        tmp_path / "talk.wav",
        shared_data / "faces/s2/9.pgm",
        shared_data / "talking/bbaf2n.mpg",
    )
    earmark.load_group(tmp_path / "team.group").check(media, tmp_path / "who.tsv")

    verdicts = read_tsv(tmp_path / "who.tsv", dtype=str)
    assert list(verdicts) == [
        "filename",
        "person",
        "unknown_score",
        "voice_score",
        "face_score",
        "seconds_by_person",
    ]
    assert verdicts.person[1:].tolist() == ["163", "unknown"]
    assert set(verdicts.seconds_by_person[0].split(";")) == {"163=9", "669=9", "unknown=9"}
    has_score = verdicts[["voice_score", "face_score"]] != ""
    assert has_score.values.tolist() == [[True, False], [False, True], [True, True]]
    timeline = read_tsv(tmp_path / "who-timeline.tsv", dtype=str)
    assert timeline[["onset", "person"]].values.tolist() == (
        [["0.00", "163"], ["9.00", "unknown"], ["18.00", "669"]]
    )
