"""Selects a table's column by a known name, or by the name that the user gave."""

from collections.abc import Collection

from earmark.io.tables import Table, normalize_column_name
from earmark.utils.errors import EarmarkError, format_option


def select_column(
    table: Table, known_names: Collection[str], given_name: str | None, parameter: str
) -> int:
    """Return the index of the only column named `given_name`, or else one of `known_names`.

    `parameter` is the public parameter that sets `given_name`.
    """
    names = {normalize_column_name(given_name)} if given_name else known_names
    columns = table.find_columns(names)
    columns = list(filter(table.has_values, columns)) or columns
    if len(columns) != 1:
        subject = f'named "{given_name}"' if given_name else f"for {format_option(parameter)}"
        raise EarmarkError(
            f"{table.name} has {len(columns) or 'no'} columns {subject}. "
            f"Set {format_option(parameter)} to one of: {table.format_header()}"
        )
    return columns[0]
