import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from earmark import EarmarkError
from earmark.audio.windows import AudioWindow
from earmark.features.encoders import load_encoder
from earmark.features.runtimes.tflite import load_tflite_runtime
from earmark.utils.arrays import normalize_rows

TIMES_S = np.arange(144_000) / 48_000
NOISE = np.random.default_rng(0).normal(size=144_000) / 100
SIREN = (np.sin(2 * np.pi * 1000 * TIMES_S + 200 * np.sin(4 * np.pi * TIMES_S)) / 4 + NOISE).astype(
    np.float32
)


@pytest.mark.filterwarnings("ignore:.*experimental_preserve_all_tensors")
def test_outputs_equal_those_of_the_plain_interpreter(birdnet_path):
    interpreter = Interpreter(str(birdnet_path), experimental_preserve_all_tensors=True)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, SIREN[None])
    interpreter.invoke()
    embedding, logits = interpreter.get_tensor(545)[0], interpreter.get_tensor(546)[0]

    encoder = load_encoder(birdnet_path)
    output = encoder.run_window(AudioWindow(SIREN, 48_000))
    np.testing.assert_allclose(output.logits, logits, atol=0.005)
    np.testing.assert_allclose(output.embedding, normalize_rows(embedding), atol=1e-4)
    quiet_logits = encoder.run_window(AudioWindow(SIREN / 30, 48_000), [6521, 7]).logits
    np.testing.assert_allclose(quiet_logits, logits[[6521, 7]], atol=0.05)
    # Custom classifiers on this backbone take the general path.
    general_outputs = load_tflite_runtime(birdnet_path, "").run(SIREN)
    np.testing.assert_allclose(np.concatenate(general_outputs), [*embedding, *logits], atol=0.005)


def test_local_file_is_recognized_with_its_class_list(birdnet_path):
    encoder = load_encoder(birdnet_path)
    assert (encoder.rate_hz, encoder.window_s, encoder.licence) == (48_000, 3, "CC BY-NC-SA 4.0")
    lines = next(birdnet_path.parent.glob("*V2.4_Labels.txt")).read_text("utf-8").splitlines()
    index = lines.index("Turdus merula_Eurasian Blackbird")
    labels = ["turdus_merula", "EURASIAN-BLACKBIRD"]
    assert encoder.classes.match_labels(labels) == dict.fromkeys(labels, index)
    with pytest.raises(EarmarkError, match="requires audio at 48000 Hz, not 44100"):
        load_encoder(birdnet_path, 44_100)
