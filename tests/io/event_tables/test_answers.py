import shutil

import pytest

from earmark import EarmarkError
from tests.helpers import read_tsv
from tests.io.event_tables.helpers import load_events
from tests.storage.helpers import REVIEWED_FILENAME, create_reviewed_run


@pytest.fixture(scope="module")
def results_directory(model, demo_directory, tmp_path_factory):
    """A run with Raven and Audacity tables, four confirmed events and a rejected one."""
    run = create_reviewed_run(model, demo_directory, tmp_path_factory.mktemp("reviewed"))
    run.service.write_tables()
    return run.directory


def test_checked_tables_give_only_confirmed_events(results_directory, tmp_path):
    directory = results_directory / "checked"
    answers = read_tsv(directory / "answers.tsv").query("answer != 'rejected'")
    expected = sorted(
        (float(row.true_onset), float(row.true_offset), row.true_label.removeprefix("'"))
        for row in answers.itertuples()
    )
    assert len(expected) == 4
    shutil.copytree(directory, tmp_path / "may")
    for path in directory, directory / "answers.tsv", tmp_path:
        assert load_events(path, names=[REVIEWED_FILENAME]) == {REVIEWED_FILENAME: expected}


def test_results_directory_is_rejected(results_directory):
    with pytest.raises(EarmarkError, match=r"results directory.*checked.*events\.tsv"):
        load_events(results_directory)
