from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from earmark import Event
from earmark.core.answers import CLUSTER_QUEUE, Answer, EventCoverage, RecordingAnswers

integer_events = st.builds(
    lambda onset_s, duration_s: Event(onset_s, onset_s + duration_s, "a", 1),
    st.integers(0, 30),
    st.integers(1, 9),
)


@given(st.lists(integer_events, max_size=8), integer_events)
def test_event_coverage_matches_boolean_mask(events, query):
    mask, coverage = np.zeros(40, bool), EventCoverage()
    for event in events:
        mask[event.onset_s : event.offset_s] = True
        coverage.add(event)
    assert coverage.compute_overlap_s(query) == mask[query.onset_s : query.offset_s].sum()
    assert coverage.compute_overlap_s(replace(query, label="b")) == 0


def test_two_corrections_to_same_sound_give_one_event():
    robin, wren, jay = (Event(1, 3, label, 0.6) for label in ("robin", "wren", "jay"))
    shorter_wren = replace(wren, offset_s=2.9)
    answers = RecordingAnswers([Answer(robin, "yes", wren), Answer(jay, "yes", shorter_wren)])
    assert answers.apply_to_events([robin, wren, jay]) == [Event(1, 3, "wren", 1)]


def test_later_answer_to_other_models_candidate_takes_precedence():
    first, second = Event(1, 2, "wren", 0.6), Event(1.02, 2, "wren", 0.7)
    confirmation, rejection = Answer(first, "yes", first), Answer(second, "no")
    assert RecordingAnswers([confirmation, rejection]).confirmed_events == []
    assert len(RecordingAnswers([rejection, confirmation]).confirmed_events) == 1


def test_retracted_user_added_event_has_no_effect():
    detected, added = Event(1, 2, "wren", 0.6), Event(0, 3, "wren", 1)
    answers = RecordingAnswers(
        [Answer(added, "yes", added, user_added=True), Answer(added, "no", user_added=True)]
    )
    assert answers.apply_to_events([detected]) == [detected]
    assert not answers.negative_events


UNKNOWN = Event(1, 2, "unknown bird", 0.6, nearest="wren")
WARBLE = Event(1, 2, "warble", 1)
CLUSTER_NAME = Answer(UNKNOWN, "yes", WARBLE, queue=CLUSTER_QUEUE)


def test_cluster_name_keeps_confidence_and_confirms_nothing():
    answers = RecordingAnswers([CLUSTER_NAME])
    (event,) = answers.apply_to_events([UNKNOWN])
    assert event == Event(1, 2, "warble", 0.6)
    assert (event.review_remark, event.unknown) == ("named with its cluster", False)
    assert answers.named_events == [event]
    assert answers.confirmed_events == answers.negative_events == []
    assert answers.needs_review(UNKNOWN)
    assert answers.apply_to_events([]) == []  # as when the candidate is below the threshold


def test_cluster_name_applies_to_other_models_candidate():
    other, elsewhere = Event(1.1, 2.2, "unknown bird", 0.7), Event(5, 6, "unknown bird", 0.7)
    events = RecordingAnswers([CLUSTER_NAME]).apply_to_events([other, elsewhere])
    assert events == [Event(1.1, 2.2, "warble", 0.7), elsewhere]


def test_cluster_name_keeps_earlier_confirmation():
    answers = RecordingAnswers([Answer(UNKNOWN, "yes", UNKNOWN, queue="members"), CLUSTER_NAME])
    assert answers.apply_to_events([UNKNOWN]) == answers.confirmed_events == [WARBLE]
    assert not answers.named_events
    assert not answers.needs_review(UNKNOWN)


def test_event_added_around_named_event_replaces_it():
    added = Event(0, 3, "warble", 1)
    answers = RecordingAnswers([CLUSTER_NAME, Answer(added, "yes", added, user_added=True)])
    assert answers.apply_to_events([UNKNOWN]) == [added]
    assert not answers.named_events
    assert not answers.needs_review(UNKNOWN)
