"""Reads a table of no known format, by column names that are certain or that the user gave.

The values of a column whose name is not certain can cause an error, but never select it.
"""

from collections.abc import Container, Sequence
from itertools import dropwhile, product

from earmark.io.cell_lists import (
    EMPTY_CELL_PATTERN,
    NO_SOUND_LABEL,
    find_uncertain_label,
    make_ambiguous_list_error,
    split_column,
    split_list,
)
from earmark.io.tables import Table, is_numeric, normalize_column_name
from earmark.io.tag_formats.base import RowTags, TableTags, make_column_error
from earmark.io.tag_formats.column_roles import (
    ACCEPTANCE_PATTERN,
    TAG_LIST_COLUMNS,
    ColumnRole,
    classify_column,
    find_label_candidates,
    get_comma_meaning,
    is_derived_column,
    is_species_column,
)
from earmark.io.tag_formats.indicator_columns import (
    REJECTION_PATTERN,
    compute_boolean_fraction,
    confirms_all_rows,
    find_incomplete_rows,
    parse_boolean,
    parse_verdict,
    read_boolean_column,
    read_indicator_columns,
    read_indicator_table,
)
from earmark.utils.errors import EarmarkError, format_option
from earmark.utils.text import casefold_label

LAYOUT_NAME = "a table with tags in named columns"
TEXT_ROLES = (ColumnRole.TAGS, ColumnRole.FURTHER_TAGS, ColumnRole.TAG_NAME, ColumnRole.TAG_CODE)

_TagsByRow = list[list[str]]


def read_named_columns(table: Table, columns: Sequence[int], separator: str | None) -> TableTags:
    """Read the tags from those of `columns` whose names are certain. Raise if others matter."""
    text_columns = [i for i in columns if compute_boolean_fraction(table, i) < 1]
    main_columns = find_label_candidates(table, text_columns)
    if not main_columns:
        check_no_extra_cells(table)
        return read_indicator_table(table, columns)
    main_columns = list(filter(table.has_values, main_columns)) or main_columns[:1]
    if len({normalize_column_name(table.header[column]) for column in main_columns}) > 1:
        raise EarmarkError(
            f"{table.name}: several columns could contain the tags: "
            f"{', '.join(table.header[column] for column in main_columns)}. "
            f"Specify one or more with {format_option('tag_column')}."
        )
    tag_columns = main_columns + [
        i for i in text_columns if classify_column(table.header[i]) is ColumnRole.FURTHER_TAGS
    ]
    other_columns = [column for column in columns if column not in tag_columns]
    tags_by_row = _read_text_columns(table, tag_columns, separator)
    is_list = normalize_column_name(table.header[main_columns[0]]) in TAG_LIST_COLUMNS
    presence_columns = _find_presence_columns(table, other_columns, include_counts=not is_list)
    tag_keys = {casefold_label(tag) for tags in tags_by_row for tag in tags}
    tags_by_row = _remove_absent_tags(table, presence_columns, tags_by_row)
    for column in other_columns:
        if column not in presence_columns and table.has_values(column):
            _check_not_verdict(table, column, tags_by_row)
            _check_not_tags(table, column, main_columns[0], tag_keys)
            _check_not_presence(table, column, tags_by_row)
    return TableTags(LAYOUT_NAME, list(map(RowTags, tags_by_row)), tag_columns + presence_columns)


def read_selected_columns(
    table: Table, tag_columns: Sequence[int], columns: Sequence[int], separator: str | None
) -> TableTags:
    """Read the user's `tag_columns`, each of which has names, or is the 0/1 column of one tag.

    Of the other `columns`, only those that mark a row's tags as absent matter.
    """
    indicator_columns = [i for i in tag_columns if _is_indicator(table, i, len(tag_columns) > 1)]
    text_columns = [column for column in tag_columns if column not in indicator_columns]
    other_columns = [column for column in columns if column not in tag_columns]
    tags_by_row = _read_text_columns(table, text_columns, separator)
    presence_columns = _find_presence_columns(table, other_columns if text_columns else [])
    tags_by_row = _remove_absent_tags(table, presence_columns, tags_by_row)
    for column in other_columns:
        if column not in presence_columns:
            _check_not_verdict(table, column, tags_by_row)
    indicated_tags = read_indicator_columns(table, indicator_columns, allow_counts=True)
    incomplete_rows = find_incomplete_rows(table, indicator_columns)
    rows = [
        RowTags(tags + indicated_tags[index], index not in incomplete_rows)
        for index, tags in enumerate(tags_by_row)
    ]
    return TableTags(LAYOUT_NAME, rows, [*tag_columns, *presence_columns])


def check_no_extra_cells(table: Table, used_columns: Container[int] = ()) -> None:
    """Raise if an unnamed column has values, except leading row names and `used_columns`."""
    unnamed_columns = [
        column
        for column, name in dropwhile(lambda item: not item[1], enumerate(table.header))
        if not name and column not in used_columns
    ]
    for row, column in product(table.rows, unnamed_columns):
        if text := row.cells[column]:
            raise EarmarkError(
                f'{table.format_location(row)}: more cells than the header has, such as "{text}". '
                "Put quotes around a list, or name the column."
            )


def _is_indicator(table: Table, column: int, is_one_of_several: bool) -> bool:
    """Return whether a column that the user selected stands for one tag."""
    boolean_fraction = compute_boolean_fraction(table, column)
    if classify_column(table.header[column]) in TEXT_ROLES:
        return boolean_fraction == 1
    texts = set(table.get_column(column)) - {""}
    has_numbers = bool(texts) and all(map(is_numeric, texts))
    if has_numbers and boolean_fraction < 1 and not is_one_of_several:
        raise EarmarkError(
            f'{table.name}: the numbers in the column "{table.header[column]}" could be counts or '
            'classes. Replace counts with 0 and 1, or rename a column of classes to "label".'
        )
    return has_numbers or boolean_fraction >= 0.5


def _read_text_columns(table: Table, columns: Sequence[int], separator: str | None) -> _TagsByRow:
    """Return, for each row, the tags that are listed in `columns`."""
    # An unquoted list in the last column continues in cells that the header's row does not have.
    last_column = table.header_cell_count - 1
    if last_column in columns:
        columns = [*columns, *range(last_column + 1, len(table.header))]
    check_no_extra_cells(table, columns)
    table.check_cells(columns)
    tags_by_row: _TagsByRow = [[] for _ in table.rows]
    all_texts = dict.fromkeys(text for column in columns for text in table.get_column(column))
    meanings = {column: get_comma_meaning(table.header[column]) for column in columns}
    items_by_meaning = {m: split_column(all_texts, m, separator) for m in set(meanings.values())}
    uncertain_tag = find_uncertain_label(
        [
            tag
            for lists in items_by_meaning.values()
            for tags in lists.values()
            for tag in tags or ()
        ]
    )
    for column, meaning in meanings.items():
        for row, tags in zip(table.rows, tags_by_row, strict=True):
            items = items_by_meaning[meaning][row.cells[column]]
            if items is None:
                raise make_ambiguous_list_error(table.format_cell(row, column), row.cells[column])
            if uncertain_tag in items:
                raise EarmarkError(
                    f"{table.format_cell(row, column)} is not a tag. Remove the question mark or, "
                    "if the recording's sounds are unknown, its rows."
                )
            tags += [
                item
                for item in items
                if not EMPTY_CELL_PATTERN.fullmatch(item) and item.casefold() != NO_SOUND_LABEL
            ]
    return tags_by_row


def _find_presence_columns(
    table: Table, columns: Sequence[int], *, include_counts: bool = True
) -> list[int]:
    roles = (ColumnRole.PRESENCE, ColumnRole.COUNT) if include_counts else (ColumnRole.PRESENCE,)
    return [i for i in columns if classify_column(table.header[i]) in roles and table.has_values(i)]


def _remove_absent_tags(
    table: Table, presence_columns: Sequence[int], tags_by_row: _TagsByRow
) -> _TagsByRow:
    """Return `tags_by_row` without the tags of rows whose presence is false or whose count is 0."""
    table.check_cells(presence_columns)
    for column in presence_columns:
        if classify_column(table.header[column]) is ColumnRole.COUNT:
            values = _read_counts(table, column, tags_by_row)
        else:
            values = read_boolean_column(table, column)
        tags_by_row = [tags if v else [] for tags, v in zip(tags_by_row, values, strict=True)]
    return tags_by_row


def _read_counts(table: Table, column: int, tags_by_row: _TagsByRow) -> list[bool]:
    """Return whether each row's count is not zero. An empty count is ambiguous beside zeros."""
    texts = table.get_column(column)
    zeros = {text for text in set(texts) if text and parse_boolean(text) is False}
    for row, text, tags in zip(table.rows, texts, tags_by_row, strict=True):
        if zeros and tags and not text:
            raise EarmarkError(
                f'{table.format_location(row)}: the column "{table.header[column]}" is empty, so '
                f'"{tags[0]}" could be present or absent. Fill it in, or delete the row.'
            )
    return [text not in zeros for text in texts]


def _get_tagged_texts(table: Table, column: int, tags_by_row: _TagsByRow) -> set[str]:
    """Return the cells of `column` in the rows that have tags."""
    return {text for text, tags in zip(table.get_column(column), tags_by_row, strict=True) if tags}


def _check_not_verdict(table: Table, column: int, tags_by_row: _TagsByRow) -> None:
    """Raise if `column` says that the tags of some rows are wrong."""
    texts = _get_tagged_texts(table, column, tags_by_row)
    name = table.header[column]
    is_acceptance = bool(ACCEPTANCE_PATTERN.fullmatch(normalize_column_name(name)))
    has_verdicts = classify_column(name) is ColumnRole.VERDICT and any(
        bool(parse_verdict(text)) != is_acceptance for text in texts
    )
    if has_verdicts or any(map(REJECTION_PATTERN.fullmatch, texts)):
        problem = 'could mark tags as absent, which only a 0/1 column "present" does'
        raise make_column_error(table, column, problem, suggest_tag_column=False)


def _check_not_tags(table: Table, column: int, main_column: int, tag_keys: set[str]) -> None:
    """Raise if `column` could contain further tags, or be the 0/1 column of one."""
    role = classify_column(table.header[column])
    if role in (ColumnRole.METADATA, ColumnRole.FILE):
        return
    texts = set(table.get_column(column))
    if role in (ColumnRole.TAG_NAME, ColumnRole.TAG_CODE):
        is_suspect = not is_derived_column(table, column, main_column)
    elif (role is ColumnRole.ATTRIBUTE and is_species_column(table.header[main_column])) or (
        confirms_all_rows(table, column)
    ):
        is_suspect = False
    else:
        is_suspect = (
            role in (ColumnRole.POSSIBLE_TAGS, ColumnRole.TAGS, ColumnRole.FURTHER_TAGS)
            or (role is not ColumnRole.SCORE and compute_boolean_fraction(table, column) == 1)
            or any(casefold_label(item) in tag_keys for t in texts for item in split_list(t))
        )
    if is_suspect:
        problem = f'could change the tags in "{table.header[main_column]}"'
        raise make_column_error(table, column, problem)


def _check_not_presence(table: Table, column: int, tags_by_row: _TagsByRow) -> None:
    """Raise if a column of unknown meaning has 0 or "no" in a row with tags."""
    role = classify_column(table.header[column])
    if role not in (ColumnRole.METADATA, ColumnRole.ATTRIBUTE, *TEXT_ROLES):
        for text in sorted(_get_tagged_texts(table, column, tags_by_row)):
            if text and parse_boolean(text) is False and not (len(text) == 1 and text.isalpha()):
                raise make_column_error(table, column, f'has "{text}", which could mean absent')
