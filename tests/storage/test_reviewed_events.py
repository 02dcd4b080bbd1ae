import earmark
from earmark.review.queues import QueueFilter
from tests.helpers import read_tsv
from tests.storage.helpers import REVIEW_REMARKS, REVIEWED_FILENAME, read_review_remarks


def round_row(onset_s, offset_s, label):
    return round(onset_s, 3), round(offset_s, 3), label


def test_events_table_and_summary_apply_answers(reviewed_run):
    rejected, _, relabelled, shifted = (item.event for item in reviewed_run.items)
    earmark.export(reviewed_run.directory)
    all_events = read_tsv(reviewed_run.directory / "events.tsv")
    assert len(all_events) == len(reviewed_run.original_events)  # one rejected, one added
    events = all_events[all_events.filename == REVIEWED_FILENAME]
    rows = set(map(round_row, events.onset, events.offset, events.event_label, strict=True))
    assert round_row(rejected.onset_s, rejected.offset_s, rejected.label) not in rows
    assert round_row(relabelled.onset_s, relabelled.offset_s, "'=New one") in rows
    assert round_row(shifted.onset_s + 0.05, shifted.offset_s, shifted.label) in rows
    assert (29.5, 30, "bark") in rows
    assert read_review_remarks(reviewed_run.directory) == REVIEW_REMARKS

    dated_rows = [row for row in earmark.summarize(reviewed_run.directory).lines if row.date]
    expected_counts = events.event_label.str.lstrip("'").value_counts().to_dict()
    assert {row.label: row.events for row in dated_rows if row.events} == expected_counts


def test_probability_is_zero_if_all_candidates_are_rejected_and_one_if_confirmed(reviewed_run):
    service = reviewed_run.service
    trill_filter = QueueFilter(label="trill", filename="_0500", min_confidence=0)
    unanswered_items = service.get_queue("surest", trill_filter, 99)
    for item in unanswered_items + service.get_queue("answered", trill_filter, 99):
        service.submit_answer(item.key, "no")
    service.write_tables()
    recordings = read_tsv(reviewed_run.directory / "recordings.tsv").set_index("filename")
    assert recordings.loc[REVIEWED_FILENAME, ["trill", "bark"]].tolist() == [0, 1]
