"""Reads class hierarchies: a table of children and parents, or the AudioSet ontology."""

import json
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from earmark.core.hierarchy import RELATIONS, Link
from earmark.io.tables import (
    find_header,
    normalize_column_name,
    open_table_sources,
    read_table_bytes,
)
from earmark.utils.errors import EarmarkError

CHILD_COLUMNS = {"child", "children"}
PARENT_COLUMNS = {"parent", "parents"}
RELATION_COLUMNS = {"relation", "relations", "relationship"}


@dataclass(frozen=True)
class HierarchySpec:
    """A hierarchy as the user supplied it, before it is aligned with the tags.

    Attributes:
        links: A link with an empty parent only declares its child as a concept.
        aliases: A mapping from other names that tags may use to the concepts' names.
        user_written: Whether the user wrote the links, which enables stricter typo detection.
    """

    links: list[Link]
    aliases: dict[str, str] = field(default_factory=dict)
    user_written: bool = True


def read_hierarchy(path: Path) -> HierarchySpec:
    """Read `path` as the AudioSet ontology if it ends in .json, and otherwise as a table."""
    return _read_ontology(path) if path.suffix.lower() == ".json" else _read_link_table(path)


def _read_link_table(path: Path) -> HierarchySpec:
    table = find_header(open_table_sources(path), CHILD_COLUMNS, companion_names=PARENT_COLUMNS)
    parent_columns = table.find_columns(PARENT_COLUMNS) if table else []
    if not table or len(parent_columns) != 1:
        raise EarmarkError(f'{path.name} needs a header with the columns "child" and "parent"')
    relation_columns = table.find_columns(RELATION_COLUMNS)
    table.check_cells([table.key_column, *parent_columns, *relation_columns])
    unnamed_columns = [
        column for column, name in enumerate(table.header) if not name and column > table.key_column
    ]
    links = []
    for row in table.rows:
        cells, location = row.cells, table.format_location(row)
        child_cell, parent_cell = cells[table.key_column], cells[parent_columns[0]]
        relation = _parse_relation("".join(cells[i] for i in relation_columns), location)
        if any(cells[column] for column in unnamed_columns):
            raise EarmarkError(
                f"{location}: more cells than the header has. Use one row for each parent, and "
                "put quotes around a name with a comma."
            )
        if "\n" in child_cell + parent_cell:
            raise EarmarkError(f"{location}: a name has several lines, or a quote is never closed")
        if parent_cell and not child_cell:
            raise EarmarkError(f'{location}: the parent "{parent_cell}" has no child')
        children = [name.strip() for name in child_cell.split(";") if name.strip()]
        parents = [name.strip() for name in parent_cell.split(";")]
        links += [Link(child, parent, relation) for child, parent in product(children, parents)]
    return HierarchySpec(links)


def _parse_relation(text: str, location: str) -> str:
    relation = normalize_column_name(text).removesuffix("of") if text else "kind"
    if relation not in RELATIONS:
        raise EarmarkError(f'{location}: the relation must be kind or part, not "{text}"')
    return relation


def _read_ontology(path: Path) -> HierarchySpec:
    """Read the AudioSet ontology, with AudioSet's IDs and FSD50K's spellings as aliases."""
    try:
        nodes = json.loads(read_table_bytes(path))
        names_by_id = {node["id"]: node["name"].strip() for node in nodes}
        links = [
            Link(names_by_id[child_id], names_by_id[node["id"]])
            for node in nodes
            for child_id in node["child_ids"]
        ]
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise EarmarkError(
            f"{path.name} is not in the format of the AudioSet ontology: a JSON list whose items "
            'have "id", "name" and "child_ids"'
        ) from error
    names = names_by_id.values()
    declarations = [Link(name, "") for name in names]
    fsd50k_aliases = {name.replace(",", " and").replace(" ", "_"): name for name in names}
    return HierarchySpec(links + declarations, names_by_id | fsd50k_aliases, user_written=False)
