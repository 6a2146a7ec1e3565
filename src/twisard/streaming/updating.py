"""Add a table's rows to a fitted model, or take them out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from twisard.io.frames import Labelled, ModelColumns, Roles
from twisard.io.labels import Labels, read_texts
from twisard.io.named_groups import GROUP_COLUMN, NAME_COLUMN, NamedGroups, find_named_groups
from twisard.io.tables import Table
from twisard.streaming.feeding import UNKNOWN, batches, call_with, is_classifier


@dataclass
class Update:
    """What `learn_table` or `forget_table` did."""

    n_rows: int = 0
    n_skipped: int = 0
    class_counts: Counter[Any] = field(default_factory=Counter)
    names_column: str | None = None
    """The column that the names came from, if the table was one that `discover` wrote."""


def learn_table(model: Any, table: Table, roles: Roles) -> Update:
    """Add the rows of a labelled table, or the named groups of a table that `discover` wrote."""
    return _update(model, model.partial_fit, table, roles)


def forget_table(model: Any, table: Table, roles: Roles) -> Update:
    """Remove rows that were learned. After an error the chunks before it stay forgotten: do not save."""
    return _update(model, model.forget, table, roles)


def _update(model: Any, method: Callable[..., Any], table: Table, roles: Roles) -> Update:
    aside = [] if roles.label is None else [table.position(roles.label)]
    if table.names[-2:] == (GROUP_COLUMN, NAME_COLUMN):
        aside += [len(table.names) - 2, len(table.names) - 1]
    columns, labelled = ModelColumns(table, model, aside), is_classifier(model)
    labels = Labels(exact=roles.exact_labels)
    if labelled:
        labels = Labels(model.classes_, getattr(model, "unknown_label_", UNKNOWN), roles.exact_labels)
    elif roles.label is not None:
        raise ValueError("the model is a novelty detector, which has no classes: leave out --label")
    label, group = columns.role("label", roles.label), columns.role("group", roles.group)
    added = find_named_groups(columns, label)
    named = None
    if added is not None and (roles.label is None or label in added):
        named = NamedGroups(table, added, labels)
        group = None if group in added and roles.group is None else group
    elif labelled and label is None:
        usual = columns.trained_role("label")
        lacks = f"has no column {usual!r}" if usual else "needs a column of classes"
        raise ValueError(f"{table.name} {lacks}; name the column of classes with --label")
    elif label in {field.position for field in columns.fields}:
        raise ValueError(
            f"{table.names[label or 0]!r} is one of the model's inputs, so it cannot be the label"
        )
    if group is None and named is None and (usual := columns.trained_role("group")):
        raise ValueError(f"{table.name} has no column {usual!r}; name the column of groups with --group")

    update = Update(names_column=table.names[added[1]] if named and added else None)
    for chunk in batches(table.chunks()):
        y = None
        if named is not None:
            rows, y = named.read(chunk)
            update.n_skipped += len(chunk) - len(rows)
            chunk = chunk.take(rows.tolist())
        elif label is not None:
            y = labels.read(chunk, label)
        if len(chunk):
            groups = None if group is None else read_texts(chunk, group, "group")
            call_with(method, Labelled(columns.frame(chunk), y if labelled else None, groups))
            update.n_rows += len(chunk)
            update.class_counts.update(y.tolist() if labelled and y is not None else ())
    if not update.n_rows and update.n_skipped:
        raise ValueError(
            f"{table.name}: no group has a name yet; type one in the column {update.names_column!r}, "
            "on any row of the group"
        )
    if not update.n_rows:
        raise table.no_rows()
    return update
