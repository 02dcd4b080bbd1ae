"""Reports how tables were interpreted, so that the user can check the labels before training."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

from earmark.io.tables import Table
from earmark.utils.text import format_truncated_list

logger = logging.getLogger("earmark")

MAX_LISTED_COLUMN_COUNT = 100


@dataclass(frozen=True)
class TableReading:
    """The format as which the file `name` was read, and the columns that determined the result."""

    name: str
    format_name: str
    used_columns: tuple[str, ...] = ()
    ignored_columns: tuple[str, ...] = ()

    @classmethod
    def from_table(cls, table: Table, format_name: str, used_columns: Iterable[int]) -> Self:
        """Return the reading of `table` that ignores all named columns but `used_columns`."""
        used = set(used_columns)
        named_columns = [(column, name) for column, name in enumerate(table.header) if name]
        return cls(
            table.name,
            format_name,
            tuple(name for column, name in named_columns if column in used),
            tuple(name for column, name in named_columns if column not in used),
        )


def log_table_readings(readings: Iterable[TableReading]) -> None:
    """Log one line for each set of tables that have the same format and columns."""
    names_by_reading: dict[TableReading, list[str]] = {}
    for reading in readings:
        names_by_reading.setdefault(replace(reading, name=""), []).append(reading.name)
    for reading, names in names_by_reading.items():
        subject = names[0] if len(names) == 1 else f"{len(names)} tables such as {names[0]}"
        used, ignored = (
            format_truncated_list(columns, MAX_LISTED_COLUMN_COUNT) or "none"
            for columns in (reading.used_columns, reading.ignored_columns)
        )
        details = f" Columns used: {used}. Ignored: {ignored}." if reading.used_columns else ""
        logger.info("Read %s as %s.%s", subject, reading.format_name, details)


def log_label_counts(counts_by_label: Mapping[str, int], unit: str) -> None:
    """Log each label's count. `unit` is what was counted, such as "Recordings" or "Events"."""
    counts = ", ".join(f"{label} {count}" for label, count in sorted(counts_by_label.items()))
    logger.info("%s per label: %s", unit, counts or "none")
