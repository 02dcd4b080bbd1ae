"""Incongruent events (Weinshall et al. 2008) on plain arrays. See `__init__.pyi` for the API."""

from earmark.utils.imports import attach_lazy_exports

__getattr__, __dir__, __all__ = attach_lazy_exports(__name__, __file__, extra="train")
