"""User-facing exceptions and argument validation. Each message is one line that names the cause."""

import difflib
from collections.abc import Callable, Collection, Iterable

_option_formatter: Callable[[str], str] = "`{}`".format


class EarmarkError(Exception):
    """Invalid input or environment, as opposed to a bug in earmark."""


class AudioError(EarmarkError):
    """The recording `name` cannot be read. Batch operations report `problem` and continue."""

    def __init__(self, name: str, problem: str) -> None:
        super().__init__(name, problem)
        self.name, self.problem = name, problem

    def __str__(self) -> str:
        return f"{self.name}: {self.problem}"


def format_option(parameter: str) -> str:
    """Return a public parameter's name as the user types it: `max_hours`, or --max-hours."""
    return _option_formatter(parameter)


def set_option_formatter(formatter: Callable[[str], str]) -> None:
    """Set how `format_option` spells parameters in this process. The CLI calls this at startup."""
    global _option_formatter
    _option_formatter = formatter


def check_choices(values: Iterable[str], choices: Collection[str], description: str) -> None:
    """Raise if any of `values` is not in `choices`, and suggest the closest matches."""
    for value in values:
        if value not in choices:
            matches = difflib.get_close_matches(value, choices, n=3, cutoff=0.4)
            suggestions = choices if len(choices) < 10 else matches or list(choices)[:9]
            raise EarmarkError(f'no {description} "{value}". Try: {", ".join(suggestions)}')


def check_range(parameter: str, value: float | None, minimum: float, maximum: float) -> None:
    """Raise unless the public `parameter` is None or from `minimum` to `maximum`, inclusive."""
    if value is not None and not minimum <= value <= maximum:
        raise EarmarkError(
            f"{format_option(parameter)} must be from {minimum:,} to {maximum:,}, not {value}"
        )
