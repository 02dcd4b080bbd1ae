import subprocess
import sys

import pytest
from typer.main import get_command

from earmark.cli.main import app
from tests.cli.helpers import run_without_train_extra
from tests.helpers import assert_command_failed

TRAINING_FLAGS = """
    -o --out --tags --times --method --seed --channel --incomplete --file-column --tag-column
    --label-column --labels --max-hours --background --hierarchy --parent --cache --jobs --cluster
    --encoder --encoder-rate --pooling --rounds --steps --device --features --components --mfccs
    --frame --hop --segment --overlap --relevance -C --cost --loss --positive-weight --hidden
    --learning-rate --schedule --epochs
"""
DOCUMENTED_FLAGS = {
    "demo": "-o --out --seed",
    "tags": "-o --out --labels --file-names",
    "train": f"{TRAINING_FLAGS} --reviewed",
    "pretrain": "-o --out --steps --batch-size --seed --device",
    "pretrained": "-o --out --labels --class-list --encoder-rate",
    "crossval": f"{TRAINING_FLAGS} --train-on-times --folds --group",
    "detect": """-o --out --scores --format --threshold --inconsistent --reviewed --channel --jobs
        --cluster --encoder""",
    "index": "-o --out --encoder --band --frame-rate --channel --jobs --cluster",
    "search": "-o --out --times --label --threshold --max-events --format",
    "listen": "--raw --rate --channels --channel --threshold --inconsistent --encoder",
    "plot": "-o --out --start --end --threshold --channel --encoder",
    "review": "--port --browser --no-browser --audio --sites --timezone --recorder-zone",
    "export": "--threshold --format --inconsistent",
    "summary": "-o --out --sites --timezone --recorder-zone --labels",
    "evaluate": """-o --out --tags --times --against --group --incomplete --segment --resamples
        --seed --file-column --tag-column --label-column""",
    "words": "-o --out --vocabulary --text --transcripts --detector --model --channel",
    "people enroll": "-o --out --voice --face --classifier",
    "people check": "-o --out",
}


@pytest.mark.parametrize("command_name", DOCUMENTED_FLAGS)
def test_command_accepts_documented_flags(command_name):
    command = get_command(app)
    for name in command_name.split():
        command = command.commands[name]
    flags = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
    assert flags >= set(DOCUMENTED_FLAGS[command_name].split())


def test_startup_does_not_import_numpy():
    code = "import sys, earmark.cli.main; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize(
    ("command_line", "expected_message"),
    [
        ("train missing --tags tags.csv -o m", '"missing"'),
        ("train train --tags none.csv -o m", '"none.csv"'),
        ("train train --tags stranger.wav -o m", "not a text table"),
        ("train test/00.wav --tags tags.csv -o m --background missing", '"missing"'),
        ("train train -o m", "--tags"),
        ("train train --tags tags.csv -o tags.csv", "not an earmark model"),
        ("train train --tags tags.csv -o test", "is a directory"),
        ("train train --tags tags.csv -o m --method svm", '"svm"'),
        ("train train --tags tags.csv -o m -C 1", "--cost"),
        ("train train --tags tags.csv -o m", '".[train]"'),
        ("train train --tags tags.csv -o m --labels brk", "bark"),
        ("train train --tags tags.csv -o m --max-hours 0", "--max-hours"),
        ("detect tags.csv test -o out", "not an earmark model"),
        ("detect demo.model missing -o out", '"missing"'),
        ("detect demo.model test -o tags.csv", "not a writable directory"),
        ("detect demo.model test -o out --jobs 0", "--jobs"),
        ("detect demo.model test -o out --format ravn", "raven"),
        ("detect demo.model test -o out --threshold owl=0.5", '"owl"'),
        ("detect demo.model test -o out --channel 0", "counted from 1"),
        ("listen demo.model missing", "not an existing file"),
        ("listen demo.model - --raw s16le", "--rate"),
        ("summary test", "no results"),
        ("export test", "no results"),
        ("evaluate test", "--tags"),
        ("tags test --labels dog -o demo.model", "exists"),
        ("tags test --labels dog -o new.csv", "mentions"),
        ("plot demo.model test/00.wav -o a.doc", "png"),
        ("plot demo.model test/00.wav -o a.png --start 99", "lasts 10.00 s"),
    ],
)
def test_invalid_input_fails_with_one_line_before_heavy_imports(
    demo_directory, command_line, expected_message
):
    result = run_without_train_extra(*command_line.split(), cwd=demo_directory)
    assert_command_failed(result, expected_message)
    assert not {"out", "m", "m.features"} & {path.name for path in demo_directory.iterdir()}
