from .core.events import Detection as Detection
from .core.events import Event as Event
from .core.hierarchy import Hierarchy as Hierarchy
from .core.scores import Scores as Scores
from .utils.errors import AudioError as AudioError
from .utils.errors import EarmarkError as EarmarkError
