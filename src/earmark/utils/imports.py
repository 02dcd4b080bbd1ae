"""Lazy imports and optional dependencies."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import lazy_loader

from earmark.utils.errors import EarmarkError


@contextmanager
def require_extra(extra: str, feature: str) -> Iterator[None]:
    """Convert a failed import into an error that names the `extra` to install for `feature`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise EarmarkError(
            f"{feature} requires the package {error.name}. "
            f'In the earmark source directory, run: pip install ".[{extra}]"'
        ) from error


def attach_lazy_exports(
    package: str, init_path: str, extra: str
) -> tuple[Callable[[str], object], Callable[[], list[str]], list[str]]:
    """Return `__getattr__`, `__dir__` and `__all__` for the names in the package's `.pyi` stub.

    Each name is imported on first access. A missing dependency is reported as part of `extra`.
    """
    import_attribute, list_attributes, names = lazy_loader.attach_stub(package, init_path)

    def get_attribute(name: str) -> object:
        with require_extra(extra, name):
            return import_attribute(name)

    return get_attribute, list_attributes, names
