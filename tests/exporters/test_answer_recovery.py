import shutil
import sqlite3
from contextlib import closing

import pytest

import earmark
from earmark import EarmarkError
from earmark.review.queues import QueueFilter
from earmark.storage.results import open_results
from tests.helpers import GOLDEN_DIRECTORY, assert_command_failed, invoke_cli, read_exported_files
from tests.storage.helpers import REVIEWED_FILENAME, create_reviewed_run, read_review_remarks


@pytest.fixture
def directory(tmp_path):
    """A results directory with every type of answer."""
    earmark.export(directory := shutil.copytree(GOLDEN_DIRECTORY / "results", tmp_path / "out"))
    return directory


def read_tables(directory):
    return {
        name: data for name, data in read_exported_files(directory).items() if "sql" not in name
    }


def delete_answers(directory, condition):
    with closing(sqlite3.connect(directory / "answers.sqlite")) as connection, connection:
        connection.execute(f"DELETE FROM answers WHERE {condition}")


LOSSES = {
    "missing file": lambda directory: (directory / "answers.sqlite").unlink(),
    "empty file": lambda directory: (directory / "answers.sqlite").write_bytes(b""),
    "no rows": lambda directory: delete_answers(directory, "TRUE"),
    "older copy": lambda directory: delete_answers(directory, "label = 'bark'"),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_lost_answers_are_protected_and_restored(directory, loss):
    expected = read_tables(directory)
    LOSSES[loss](directory)
    assert_command_failed(invoke_cli("export", directory), "answers.tsv", "--restore-answers")
    assert read_tables(directory) == expected
    assert invoke_cli("export", directory, "--restore-answers").returncode in (0, 3)
    assert read_tables(directory) == expected


def test_detection_and_review_refuse_lost_answers(directory):
    expected = read_tables(directory)
    (directory / "answers.sqlite").unlink()
    model = earmark.load(GOLDEN_DIRECTORY / "hierarchy.model")
    with pytest.raises(EarmarkError, match="last copy"):
        model.detect_all(GOLDEN_DIRECTORY / "recordings", directory)
    with pytest.raises(EarmarkError, match="last copy"), earmark.reviewing(directory):
        pass
    assert read_tables(directory) == expected


def test_undone_answers_are_not_lost(directory):
    with closing(sqlite3.connect(directory / "answers.sqlite")) as connection:
        step_ids = connection.execute("SELECT DISTINCT step FROM answers").fetchall()
    with open_results(directory) as results:
        assert all(results.answers.delete_step(step_id) for (step_id,) in step_ids)
    earmark.export(directory)
    assert not any(name.startswith("checked/") for name in read_tables(directory))


def test_table_that_was_saved_by_excel_is_restored(directory):
    expected, path = read_tables(directory), directory / "checked/answers.tsv"
    path.write_text(path.read_text().replace("0000\t", "\t"), "utf-16", newline="\r\n")
    (directory / "answers.sqlite").unlink()
    earmark.export(directory, restore_answers=True)
    shutil.rmtree(directory / "edited")
    assert read_tables(directory) == expected


def test_restored_answers_do_not_apply_to_other_audio(model, demo_directory, scene, tmp_path):
    run = create_reviewed_run(model, demo_directory, tmp_path)
    path = run.audio_directory / REVIEWED_FILENAME
    scene.write_wav(path)
    model.detect_all(run.audio_directory, run.directory)
    expected = read_tables(run.directory)
    (run.directory / "answers.sqlite").unlink()
    earmark.export(run.directory, restore_answers=True)
    assert read_tables(run.directory) == expected
    assert not read_review_remarks(run.directory)


def test_changed_verdict_that_older_database_lacks_is_restored(model, demo_directory, tmp_path):
    run = create_reviewed_run(model, demo_directory, tmp_path)
    older_content = (run.directory / "answers.sqlite").read_bytes()
    run.service.submit_answer(run.items[0].key, "yes")  # it was rejected
    run.service.write_tables()
    expected = read_tables(run.directory)
    (run.directory / "answers.sqlite").write_bytes(older_content)
    with pytest.raises(EarmarkError, match=r"last copy of answers \(1\)"):
        earmark.export(run.directory)
    earmark.export(run.directory, restore_answers=True)
    assert read_tables(run.directory) == expected


def test_answers_about_current_audio_are_restored_beside_unused_ones(
    model, demo_directory, scene, tmp_path
):
    run = create_reviewed_run(model, demo_directory, tmp_path)
    scene.write_wav(run.audio_directory / REVIEWED_FILENAME)
    model.detect_all(run.audio_directory, run.directory)
    (item,) = run.service.get_queue("surest", QueueFilter(filename=REVIEWED_FILENAME), 1)
    run.service.submit_answer(item.key, "yes")
    run.service.write_tables()
    (run.directory / "answers.sqlite").unlink()
    earmark.export(run.directory, restore_answers=True)
    assert read_review_remarks(run.directory) == ["confirmed"]


@pytest.mark.parametrize("content", [b"", b"damaged" * 1000], ids=["empty", "damaged"])
def test_readers_of_lost_answers_name_the_remedy(directory, tmp_path, content):
    (directory / "answers.sqlite").write_bytes(content)
    with pytest.raises(EarmarkError, match="--restore-answers"):
        earmark.summarize(directory)
    model = earmark.load(GOLDEN_DIRECTORY / "hierarchy.model")
    with pytest.raises(EarmarkError, match="--restore-answers"):
        model.detect_all(GOLDEN_DIRECTORY / "recordings", tmp_path / "new", reviewed=directory)
