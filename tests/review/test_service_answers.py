from concurrent.futures import ThreadPoolExecutor

from earmark.review.queues import QueueFilter
from earmark.review.service import ReviewService
from tests.storage.helpers import create_reviewed_run


def test_undo_restores_previous_answer_and_is_idempotent(model, demo_directory, tmp_path):
    run = create_reviewed_run(model, demo_directory, tmp_path)
    rejected_item = run.items[0]
    step_id = run.service.submit_answer(rejected_item.key, "yes").step_id
    run.service.undo_step(step_id)
    run.service.undo_step(step_id)  # as from a duplicated browser tab
    items = run.service.get_queue("answered", QueueFilter(), 99)
    verdicts = {item.key: item.answer.verdict for item in items}
    assert len(verdicts) == 5
    assert verdicts[rejected_item.key] == "no"


def test_concurrent_services_store_all_answers(model, demo_directory, tmp_path):
    run = create_reviewed_run(model, demo_directory, tmp_path, other_recording_count=6)
    items = run.service.get_queue("teach", QueueFilter(), 16)
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(lambda item: ReviewService(run.directory).submit_answer(item.key, "no"), items)
        )
    assert len(run.service.get_queue("answered", QueueFilter(), 99)) == 5 + len(items) > 15


def test_skip_does_not_replace_answer(model, demo_directory, tmp_path):
    run = create_reviewed_run(model, demo_directory, tmp_path)
    confirmed_item = run.items[1]
    assert run.service.submit_answer(confirmed_item.key, "skip").item.answer.verdict == "yes"
