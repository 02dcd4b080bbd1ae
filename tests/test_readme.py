import re
import shutil
from pathlib import Path

import earmark


def test_readme_python_example_prints_events(demo_directory, model, tmp_path, monkeypatch, capsys):
    train = earmark.train

    def run_short_training(*arguments):
        """Train for 3 steps to validate `arguments`, and return the stored `model`."""
        assert train(*arguments, steps=3).labels == model.labels
        return model

    readme = (Path(__file__).parents[1] / "README.md").read_text()
    shutil.copytree(demo_directory, tmp_path / "earmark-demo")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(earmark, "train", run_short_training)
    exec(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1], {})
    assert re.search(r"\d (bark|chirp|engine|hiss|trill) 0\.\d", capsys.readouterr().out)
