"""A recording with its training annotations."""

from dataclasses import dataclass

from earmark.core.events import Event
from earmark.core.recording import Recording
from earmark.utils.types import FloatArray


@dataclass(frozen=True, eq=False)
class TeacherWindows:
    """The overlapping windows in which a teacher analysed a recording."""

    intervals_s: FloatArray  # (windows, 2)
    embeddings: FloatArray  # (windows, features): principal components with unit mean variance


@dataclass(frozen=True)
class Bag:
    """A multiple-instance bag: a recording that contains each of its `tags` at some time.

    Attributes:
        recording: The audio.
        tags: The weak labels. Other classes are absent, unless `is_untagged` is set.
        events: The strong labels, which may cover only some tags; None if there are none.
        non_target_tags: Tags that are not output classes, such as parent classes.
        confirmed_events: Events that a reviewer confirmed. The recording may contain others.
        negative_events: Reviewed intervals in which the event's label is absent, except during
            `confirmed_events`.
        unlabelled_events: Annotated sounds without a label. No class is known to be absent there.
        is_untagged: The recording has review answers only, so it may contain any other class.
        uncertain_tags: Classes that a teacher neither detected nor ruled out.
        unassessed_tags: Classes that the annotator, the user or a teacher, did not look for.
        teacher_windows: None unless the bag is model-labelled.
    """

    recording: Recording
    tags: frozenset[str]
    events: tuple[Event, ...] | None = None
    non_target_tags: frozenset[str] = frozenset()
    confirmed_events: tuple[Event, ...] = ()
    negative_events: tuple[Event, ...] = ()
    unlabelled_events: tuple[Event, ...] = ()
    is_untagged: bool = False
    uncertain_tags: frozenset[str] = frozenset()
    unassessed_tags: frozenset[str] = frozenset()
    teacher_windows: TeacherWindows | None = None
