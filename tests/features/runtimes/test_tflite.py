from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np

from earmark.features.runtimes import tflite
from tests.features.helpers import HIDDEN_WEIGHTS, OUTPUT_WEIGHTS, save_classifier_tflite


def test_threads_share_a_bounded_number_of_interpreters(tmp_path, monkeypatch):
    content = save_classifier_tflite(tmp_path / "e.tflite").read_bytes()
    monkeypatch.setattr(tflite, "MAX_POOL_BYTES", 2 * len(content))
    monkeypatch.setattr(tflite, "Interpreter", Mock(wraps=tflite.Interpreter))
    pool = tflite.InterpreterPool(content, [4])
    batches = np.random.default_rng(0).normal(size=(50, 1, 800)).astype(np.float32)
    for _ in range(3):  # each time with new threads
        with ThreadPoolExecutor(8) as executor:
            logits = [outputs[0] for outputs in executor.map(pool.run_batch, batches)]
        np.testing.assert_allclose(logits, batches @ (OUTPUT_WEIGHTS @ HIDDEN_WEIGHTS).T, atol=0.01)
    assert tflite.Interpreter.call_count <= 2
