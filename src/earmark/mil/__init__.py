"""Multiple-instance learning on plain arrays. `__init__.pyi` lists the public API."""

from earmark.utils.imports import attach_lazy_exports

__getattr__, __dir__, __all__ = attach_lazy_exports(__name__, __file__, extra="train")
