import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from earmark.audio.decoding import open_stream
from earmark.audio.discovery import create_recording
from earmark.words.acoustic_model import AcousticModel
from tests.words.helpers import RATE_HZ, FakeAcousticModel, synthesize_tokens

GOLDEN_MODEL_DIRECTORY = Path(__file__).parents[1] / "golden/v1/words/acoustic-model"


@pytest.mark.parametrize("frame_count", [1, 799, 800, 801, 2500])
def test_blocks_cover_every_frame_exactly_once(frame_count):
    token_ids = np.random.default_rng(frame_count).integers(29, size=frame_count)
    with open_stream(create_recording(synthesize_tokens(token_ids), RATE_HZ)) as stream:
        log_posteriors = np.concatenate(list(FakeAcousticModel("").iter_log_posteriors(stream)))
    assert log_posteriors.argmax(axis=1).tolist() == token_ids.tolist()


def test_digest_depends_on_weights_and_not_on_location(tmp_path):
    original = AcousticModel(GOLDEN_MODEL_DIRECTORY)
    copy = AcousticModel(directory := shutil.copytree(GOLDEN_MODEL_DIRECTORY, tmp_path / "copy"))
    assert (copy.name, copy.digest) == ("copy", original.digest)
    weights = {key: value + 1 for key, value in load_file(directory / "model.safetensors").items()}
    save_file(weights, directory / "model.safetensors")
    assert AcousticModel(directory).digest != original.digest
