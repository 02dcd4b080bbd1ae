import pytest

from earmark import EarmarkError
from earmark.review.queues import QueueFilter
from earmark.review.service import ReviewService, ThresholdChange
from earmark.utils.files import lock_directory


@pytest.mark.parametrize(
    ("onset_s", "offset_s", "label", "expected_message"),
    [
        (2, 1, "owl", "must start before it ends"),
        (1000, 1001, "owl", "within its recording"),
        (1, 2, " ", "1 to 200 characters"),
        (1, 2, "Unknown frog", "reserved"),
    ],
)
def test_add_event_rejects_invalid_event(service, onset_s, offset_s, label, expected_message):
    (item,) = service.get_queue("surest", QueueFilter(), 1)
    with pytest.raises(EarmarkError, match=expected_message):
        service.add_event((item.handle, onset_s, offset_s, label))
    assert not service.exports_stale


def test_exports_stay_stale_until_tables_are_written(service):
    (item,) = service.get_queue("surest", QueueFilter(), 1)
    service.submit_answer(item.key, "yes")
    with lock_directory(service.results_directory), pytest.raises(EarmarkError, match="process"):
        service.write_tables()
    assert service.exports_stale
    assert ReviewService(service.results_directory).exports_stale
    service.write_tables()
    assert not service.exports_stale
    assert not ReviewService(service.results_directory).exports_stale


def test_change_that_arrives_after_its_undo_is_rejected(service):
    (item,) = service.get_queue("surest", QueueFilter(), 1)
    assert not service.undo_step("delayed")
    with pytest.raises(EarmarkError, match="undone before"):
        service.submit_answer(item.key, "no", step_id="delayed")
    assert not service.get_queue("answered", QueueFilter(), 1)


def test_undo_keeps_threshold_that_was_changed_since(service):
    service.set_thresholds({"owl": 0.7, "wren": 0.7}, step_id="step")
    service.set_thresholds({"wren": 0.9})
    change = ThresholdChange(previous=0.5, current=0.7)
    assert service.undo_step("step", {"owl": change, "wren": change})
    with service.open_results() as results:
        assert results.run.thresholds == (0.5, 0.9)


def test_review_refuses_to_start_without_database_of_exported_answers(service):
    (item,) = service.get_queue("surest", QueueFilter(), 1)
    service.submit_answer(item.key, "yes")
    service.write_tables()
    (service.results_directory / "answers.sqlite").unlink()
    with pytest.raises(EarmarkError, match="--restore-answers"):
        ReviewService(service.results_directory)
