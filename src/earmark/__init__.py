"""Learn sound detectors from tags alone, and find when each sound happens."""

from typing import TYPE_CHECKING

from earmark.core.lazy import on_first_use

if TYPE_CHECKING:
    from earmark.batch.detect import export as export
    from earmark.core.errors import AudioError as AudioError
    from earmark.core.errors import EarmarkError as EarmarkError
    from earmark.core.events import Detection as Detection
    from earmark.core.events import Event as Event
    from earmark.core.hierarchy import Hierarchy as Hierarchy
    from earmark.core.scores import Scores as Scores
    from earmark.evaluation.evaluate import evaluate as evaluate
    from earmark.evaluation.figures import Evaluation as Evaluation
    from earmark.evaluation.summary import summarize as summarize
    from earmark.people.enroll import enroll as enroll
    from earmark.people.group import load_group as load_group
    from earmark.review.server import reviewing as reviewing
    from earmark.sounds.api import train as train
    from earmark.sounds.crossval import crossval as crossval
    from earmark.sounds.model import Model as Model
    from earmark.sounds.model import load as load
    from earmark.tagging.describe import find_tags as find_tags
    from earmark.words.api import find_words as find_words

HOMES = {
    "AudioError": "core.errors",
    "Detection": "core.events",
    "EarmarkError": "core.errors",
    "Evaluation": "evaluation.figures",
    "Event": "core.events",
    "Hierarchy": "core.hierarchy",
    "Model": "sounds.model",
    "Scores": "core.scores",
    "crossval": "sounds.crossval",
    "enroll": "people.enroll",
    "evaluate": "evaluation.evaluate",
    "export": "batch.detect",
    "find_tags": "tagging.describe",
    "find_words": "words.api",
    "load": "sounds.model",
    "load_group": "people.group",
    "reviewing": "review.server",
    "summarize": "evaluation.summary",
    "train": "sounds.api",
}
__all__ = list(HOMES)
__getattr__ = on_first_use(__name__, HOMES, "all")


def __dir__() -> list[str]:
    return __all__
