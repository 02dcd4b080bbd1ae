import numpy as np

from tests.exporters.helpers import read_editor_boxes
from tests.helpers import read_exported_files, read_tsv
from tests.storage.helpers import REVIEW_REMARKS, REVIEWED_FILENAME, create_reviewed_run


def test_checked_directory_has_confirmed_events_and_answers(model, demo_directory, tmp_path):
    run = create_reviewed_run(model, demo_directory, tmp_path)
    run.service.write_tables()
    directory = run.directory / "checked"
    assert set(read_exported_files(directory)) == {
        "answers.tsv",
        "events.tsv",
        "raven.selections.txt",
        f"raven/{REVIEWED_FILENAME}.selections.txt",
        f"audacity/{REVIEWED_FILENAME}.txt",
    }
    events = read_tsv(directory / "events.tsv")
    assert sorted(events.remark) == REVIEW_REMARKS
    for boxes in read_editor_boxes(directory, REVIEWED_FILENAME):
        np.testing.assert_allclose([box.onset for box in boxes], events.onset)
        assert [box.label for box in boxes] == events.event_label.tolist()
    assert sorted(read_tsv(directory / "answers.tsv").answer) == [*REVIEW_REMARKS, "rejected"]
