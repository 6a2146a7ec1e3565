"""Updating a fitted model from a table: learning its rows, forgetting them, or recalibrating on them."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError

from twisard.estimators.default import DefaultModel, is_recalibrated
from twisard.estimators.locking import reads
from twisard.estimators.open_set import OpenSetClassifier
from twisard.estimators.ram_model import RamModel, fitted_model, require_state
from twisard.estimators.rejecting import RejectingClassifier
from twisard.io.frames import ModelColumns, Roles, check_roles_differ, find_positions
from twisard.io.labels import Labels, read_texts
from twisard.io.named_groups import GROUP_COLUMN, NAME_COLUMN, NamedGroups, find_named_groups
from twisard.io.parts import Chunk
from twisard.io.tables import Table
from twisard.native.threads import count_threads
from twisard.parameters import option_name
from twisard.streaming.fitting import BATCH_CELLS, batches, forget, learn, taking_groups
from twisard.streaming.logs import course_in
from twisard.table.labels import UNKNOWN, non_targeted_label
from twisard.table.rows import Labelled
from twisard.table.schema import Bound
from twisard.thresholds import OneClassError

_CLEAR_DROP, _MIN_LOST = 0.1, 4
"""A class is clearly worse if its recall drops by this much, and by at least this many rows. Four changed
rows would all go the wrong way by chance 1 time in 16.
"""


@dataclass
class Update:
    """What `learn_table` or `forget_table` did.

    Attributes
    ----------
    n_rows : int
        How many rows were learned or forgotten.
    n_skipped : int
        How many rows were skipped because they are in no named group.
    n_non_targeted : int
        How many rows were labelled unknown. They are examples of what to reject, and form no class.
    names_column : str or None
        The column that the names came from, if `discover` wrote the table.
    worse : dict
        For each class that learning made clearly worse, its recall before and after.
    are_windows : bool
        Whether the table is a log, and the counts are of its windows.
    """

    n_rows: int = 0
    n_skipped: int = 0
    n_non_targeted: int = 0
    names_column: str | None = None
    worse: dict[Any, tuple[float, float]] = field(default_factory=dict)
    are_windows: bool = False


def learn_table(model: RamModel, table: Table, roles: Roles) -> Update:
    """Add the rows of a labelled table, or the named groups of a table that `discover` wrote.

    Parameters
    ----------
    model : fitted OpenSetClassifier, NoveltyDetector, TWiSARD or WiSARD
        The model to change, in place. It must have its state.
    table : twisard.io.tables.Table
        The rows to learn.
    roles : twisard.io.frames.Roles
        The columns of labels and groups. By default, they are those that the model was fitted with.

    Returns
    -------
    Update
        How many rows were learned, and which classes got worse.
    """
    require_state(model, "learn")
    # A recalibrated model's recalls come from recent rows, and can't be compared with those of training rows.
    before = {} if isinstance(model, DefaultModel) and is_recalibrated(model) else class_recalls(model)
    update = _update(model, learn, table, roles)
    require_state(model, "learn").examples.keep_for_good()
    for label, after in class_recalls(model).items():
        if label in before and is_clearly_worse(before[label], after):
            update.worse[label] = before[label][0], after[0]
    return update


def forget_table(model: RamModel, table: Table, roles: Roles) -> Update:
    """Remove a table's rows from a model that has learned them.

    After an error, the batches before it stay forgotten, so do not save the model.

    Parameters
    ----------
    model : fitted OpenSetClassifier, NoveltyDetector, TWiSARD or WiSARD
        The model to change, in place. It must have its state.
    table : twisard.io.tables.Table
        The rows, as they were learned.
    roles : twisard.io.frames.Roles
        The columns of labels and groups. By default, they are those that the model was fitted with.

    Returns
    -------
    Update
        How many rows were forgotten.
    """
    return _update(model, forget, table, roles)


def recalibrate_table(
    model: DefaultModel, table: Table, roles: Roles, learn: bool = True
) -> tuple[int, bool]:
    """Recalibrate on a table, which is read whole. Return the number of rows, and whether they had labels."""
    aside = [] if roles.label is None else [table.position(roles.label)]
    columns = ModelColumns(table, model, aside)
    label, group, _ = _find_targets(model, columns, roles, label_needed=False)
    chunk, y = table.read(), None
    if label is not None and isinstance(model, OpenSetClassifier):
        y = Labels(model.classes_, model.unknown_label_, roles.exact_labels).read(
            chunk, label, columns.log is not None
        )
    groups = None if group is None else read_texts(chunk, group, "group")
    model.recalibrate(columns.frame(chunk), y, groups, learn=learn)
    return len(chunk), y is not None


@reads
def class_recalls(model: RamModel) -> dict[Any, tuple[float, int]]:
    """For each class with calibration rows: its leave-one-out recall, and the number of those rows."""
    with suppress(NotFittedError, OneClassError):
        return fitted_model(model).class_recalls()
    return {}


def is_clearly_worse(before: tuple[float, int], after: tuple[float, int]) -> bool:
    """Whether a class's recall has clearly dropped, given its entries in two results of `class_recalls`."""
    return before[0] - after[0] >= max(_CLEAR_DROP, _MIN_LOST / min(before[1], after[1])) - 1e-9


class _Targets(NamedTuple):
    """The positions of the columns that say what a table's rows are.

    ``named`` holds those of the group and name columns, if `discover` wrote the table.
    """

    label: int | None
    group: int | None
    named: tuple[int, int] | None


def _find_targets(
    model: RamModel, columns: ModelColumns, roles: Roles, label_needed: bool = True
) -> _Targets:
    table, inputs = columns.table, {field.position for field in columns.fields}
    if roles.label is not None and not is_classifier(model):
        raise ValueError(
            f"the model is a novelty detector, which has no classes: leave out {option_name('label')}"
        )
    if roles.group is not None:
        taking_groups(model)
    if needed := inputs.intersection(find_positions(table, roles.ignore)):
        raise ValueError(
            f"{table.names[min(needed)]!r} is one of the model's inputs, so it cannot be ignored"
        )
    label, group = columns.role("label", roles.label), columns.role("group", roles.group)
    named = find_named_groups(columns, label, chosen=roles.label is not None)
    if named is not None and label_needed:
        return _Targets(None, None if group in named and roles.group is None else group, named)

    if is_classifier(model) and label is None and label_needed:
        usual = columns.trained_role("label")
        lacks = f"has no column {usual!r}" if usual else "needs a column of classes"
        by_file = option_name("", ", or pass --label-from-files")
        raise ValueError(
            f"{table.name} {lacks}; name the column of classes with {option_name('label')}{by_file}"
        )
    if label is not None and label in inputs:
        raise ValueError(f"{table.names[label]!r} is one of the model's inputs, so it cannot be the label")
    if group is None and (usual := columns.trained_role("group")):
        raise ValueError(
            f"{table.name} has no column {usual!r}; name the column of groups with {option_name('group')}"
        )
    check_roles_differ(table, label, group)
    return _Targets(label, group, None)


def _update(
    model: RamModel, change: Callable[[RamModel, Labelled], None], table: Table, roles: Roles
) -> Update:
    aside = [] if roles.label is None else [table.position(roles.label)]
    if table.names[-2:] == (GROUP_COLUMN, NAME_COLUMN):
        aside += [len(table.names) - 2, len(table.names) - 1]
    columns, labelled = ModelColumns(table, model, aside), is_classifier(model)
    label, group, added = _find_targets(model, columns, roles)
    unknown = model.unknown_label_ if isinstance(model, RejectingClassifier) else UNKNOWN
    labels = Labels(model.classes_ if labelled else (), unknown, roles.exact_labels)
    named = None if added is None else NamedGroups(table, added, labels)

    update = Update(names_column=table.names[added[1]] if added else None)

    def parse(chunk: Chunk) -> Labelled:
        """The rows to learn. A log keeps its rows that have no name, since a window must not span them."""
        y, is_log = None, columns.log is not None
        if named is not None:
            rows, y = named.read(chunk)
            if is_log:
                y, names = np.full(len(chunk), None), y
                y[rows] = names
            else:
                update.n_skipped += len(chunk) - len(rows)
                chunk = chunk.take(rows.tolist())
        elif label is not None:
            y = labels.read(chunk, label, is_log)
        if not len(chunk):
            return Labelled([])
        if y is not None and isinstance(model, RejectingClassifier):
            # In a file, the model's own answer marks a non-targeted row, also where it is a number.
            y = y.astype(object)
            y[y == unknown] = non_targeted_label(model.unknown_label)
        return Labelled(columns.frame(chunk), y, None if group is None else read_texts(chunk, group, "group"))

    parts: Iterable[Labelled] = map(parse, batches(table.chunks(), model))
    if columns.log is not None:
        course = course_in(model.schema_, table.chunks, parse, label is not None or named is not None)
        parts = course.batches(count_threads(model.n_jobs), BATCH_CELLS // len(model.schema_.sources) + 1)
        update.are_windows = True
    for X, y, groups in parts:
        if n_rows := len(X.rows if isinstance(X, Bound) else X):
            if isinstance(model, RejectingClassifier) and y is not None:
                update.n_non_targeted += list(y).count(non_targeted_label(model.unknown_label))
            change(model, Labelled(X, y if labelled else None, groups))
            update.n_rows += n_rows
    if not update.n_rows and update.n_skipped:
        raise ValueError(
            f"{table.name}: no group has a name yet; type one in the column {update.names_column!r}, "
            "on any row of the group"
        )
    if not update.n_rows:
        raise table.no_rows()
    return update
