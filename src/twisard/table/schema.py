"""Which columns a model uses and what kind each is: decided once at fit, enforced from then on."""

from __future__ import annotations

import numbers
import warnings
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from twisard.limits import MAX_ROWS
from twisard.parameters import spelled
from twisard.table.categories import Spelling, to_categories
from twisard.table.cells import to_numbers, to_seconds
from twisard.table.inputs import Input, open_input
from twisard.table.kinds import CATEGORY, NUMBER, infer_kind, reason_to_leave_out
from twisard.table.moving import find_moving
from twisard.table.names import find_columns, number_repeats
from twisard.table.rows import ArrayRows, ColumnRows, FiniteRows, MatrixRows, NarrowedRows, Rows


class ColumnsLeftOutWarning(UserWarning):
    """Some columns identify their rows instead of describing them, and are not used."""


@dataclass(frozen=True)
class Schema:
    """The columns of a training table.

    Attributes
    ----------
    names : tuple of str or None
        Every input column at fit. None for arrays, which are matched by position.
    n_inputs : int
        The number of input columns at fit.
    columns : tuple of str
        The columns in use, in order: "x0", "x1", ... for arrays.
    kinds : tuple of str
        "number", "category" or "time" for each column in use.
    left_out : dict
        The reason for each column that is not in use.
    numbered : bool
        Whether ``names`` is None because a frame's columns were 0, 1, 2, ..., which then match later frames.
    cased : dict or None
        For the columns that have any: the codes of the categories that training had in several letter cases.
        None if every category is as typed.
    infinite : tuple of str
        The columns that had an infinity in training. There it is a gap.
    usable : dict
        For each column that may only move on: its least and greatest number, or the codes of its categories.
        Any other value is taken as a gap.
    """

    names: tuple[str, ...] | None
    n_inputs: int
    columns: tuple[str, ...]
    kinds: tuple[str, ...]
    left_out: dict[str, str] = field(default_factory=dict, hash=False)
    numbered: bool = False
    cased: dict[str, frozenset[int]] | None = field(default_factory=dict, hash=False)
    infinite: tuple[str, ...] = ()
    usable: dict[str, tuple[float, ...]] = field(default_factory=dict, hash=False)

    @property
    def categorical(self) -> np.ndarray:
        """Whether each column in use holds categories."""
        return np.array([kind == CATEGORY for kind in self.kinds])

    @cached_property
    def _positions(self) -> list[int]:
        inputs = self.names or positional_names(self.n_inputs)
        return [position for position, name in enumerate(inputs) if name not in self.left_out]

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """What the training frame called the columns in use."""
        return tuple(map(str, self._positions)) if self.numbered else self.columns

    @cached_property
    def _spellings(self) -> dict[int, Spelling]:
        return {
            index: Spelling(self.cased is None, (self.cased or {}).get(name, frozenset()))
            for index, name in enumerate(self.columns)
            if self.kinds[index] == CATEGORY
        }

    @cached_property
    def _infinity_is_gap(self) -> np.ndarray:
        infinite = set(self.infinite)
        return np.array([name in infinite for name in self.columns])

    @cached_property
    def _all_numbers(self) -> bool:
        return set(self.kinds) == {NUMBER}

    @classmethod
    def infer(
        cls, X: Any, *, categorical: Any = None, keep: Any = None, row_numbers: Collection[int] = ()
    ) -> Schema:
        """Decide the schema from training rows, and warn once about any columns that are left out.

        Parameters
        ----------
        X : array, sparse matrix or data frame
        categorical : names, positions or a boolean mask, optional
            Columns to treat as categories, whatever they hold.
        keep : names, positions or a boolean mask, optional
            Columns to use although they look like row numbers, IDs, timestamps or free text.
        row_numbers : positions, optional
            Where ``X`` is a sample: the columns that number the rows of the whole table.
        """
        table = open_input(X)
        names = number_repeats(table.names or positional_names(table.shape[1]))
        declared, kept = _select(categorical, names, "categorical"), _select(keep, names, "keep")
        kinds, left_out, infinite = {}, {}, []
        for position, name in enumerate(names):
            if position in declared:
                kinds[name] = CATEGORY
            elif table.matrix is not None and table.labels is None:
                kinds[name] = NUMBER
            else:
                column = table.column(position)
                kind = infer_kind(column, name)
                if kind == NUMBER:
                    column = to_numbers(column, name)
                    if table.labels is not None and np.isinf(column).any():
                        column = np.where(np.isinf(column), np.nan, column)
                        infinite.append(name)
                trusted = position in kept or (table.labels is None and kind == NUMBER)
                if not trusted and (
                    reason := reason_to_leave_out(column, name, kind, position in row_numbers)
                ):
                    left_out[name] = reason
                else:
                    kinds[name] = kind
        if not kinds and set(left_out.values()) == {"row number"} and len(left_out) == 1:
            kinds, left_out = dict.fromkeys(left_out, NUMBER), {}  # a lone column is there to be used
        if not kinds:
            raise ValueError(f"no column is left to learn from: {_with_advice(left_out)}")
        if left_out:
            _warn_left_out(left_out)
        cased = {
            name: codes
            for position, name in enumerate(names)
            if kinds.get(name) == CATEGORY and (codes := Spelling.infer(table.cells(position)).cased)
        }
        return cls(
            names if table.names else None,
            len(names),
            tuple(kinds),
            tuple(kinds.values()),
            left_out,
            numbered=table.numbered,
            cased=cased,
            infinite=tuple(name for name in infinite if name in kinds),
        )

    def bind(self, X: Any) -> Rows:
        """Match the columns of ``X`` to the schema: by name if both have names, otherwise by position."""
        return self.narrow(self._bind(X), self.columns) if self.usable else self._bind(X)

    def narrow(self, rows: Rows, columns: tuple[str, ...]) -> Rows:
        """Of ``rows`` that have these ``columns``, the columns in use and their usable values."""
        position_of = {name: position for position, name in enumerate(columns)}
        usable = {self.columns.index(name): values for name, values in self.usable.items()}
        return NarrowedRows(rows, [position_of[name] for name in self.columns], usable, self.categorical)

    def without_moving(self, rows: Rows, classes: np.ndarray, keep: Any) -> tuple[Schema, Rows]:
        """The schema and its ``rows`` once columns that only move on, or are empty, have been dealt with."""
        inputs = self.names or positional_names(self.n_inputs)
        settled = {*self.usable, *(inputs[position] for position in _select(keep, inputs, "keep"))}
        exempt = [position for position, name in enumerate(self.columns) if name in settled]
        found = find_moving(rows, classes, self.columns, self.categorical, exempt)
        if not any(found):
            return self, rows
        left_out = {self.columns[position]: reason for position, reason in found.left_out.items()}
        usable = {self.columns[position]: values for position, values in found.usable.items()}
        if left_out:
            _warn_left_out(left_out)
        kinds = {
            name: kind for name, kind in zip(self.columns, self.kinds, strict=True) if name not in left_out
        }
        left_out |= self.left_out
        schema = replace(
            self,
            columns=tuple(kinds),
            kinds=tuple(kinds.values()),
            left_out={name: left_out[name] for name in inputs if name in left_out},
            usable=self.usable | usable,
            cased=self.cased and {name: codes for name, codes in self.cased.items() if name in kinds},
            infinite=tuple(name for name in self.infinite if name in kinds),
        )
        return schema, schema.narrow(rows, self.columns)

    def _bind(self, X: Any) -> Rows:
        if (
            type(X) is np.ndarray
            and X.ndim == 2
            and X.shape[1] == self.n_inputs == len(self.columns)
            and self._all_numbers
            and X.dtype.kind in "biuf"
            and 0 < len(X) <= MAX_ROWS
        ):
            return ArrayRows(X)
        table = open_input(X)
        rows = self._read(table, self._locate(table))
        return rows if table.labels is None else FiniteRows(rows, self._infinity_is_gap)

    def _read(self, table: Input, positions: list[int]) -> Rows:
        if table.matrix is not None and not (table.coerced and self._spellings):
            whole = self._all_numbers and positions == list(range(table.shape[1]))
            if whole and isinstance(table.matrix, np.ndarray):
                return ArrayRows(table.matrix)
            return MatrixRows(table.matrix, positions, self._spellings)
        columns, category_names = [], {}
        for index, (position, name, kind) in enumerate(zip(positions, self.columns, self.kinds, strict=True)):
            if kind == CATEGORY:
                values, names = to_categories(table.cells(position), self._spellings[index])
                category_names.update(names)
            else:
                values = (to_numbers if kind == NUMBER else to_seconds)(table.column(position), name)
            columns.append(values)
        return ColumnRows(columns, category_names)

    def _locate(self, table: Input) -> list[int]:
        trained = tuple(map(str, range(self.n_inputs))) if self.numbered else self.names
        if trained is not None and table.labels is not None and table.labels != trained:
            # The labels 0, 1, 2, ... stand for no names at all if the other side has none of them.
            nameless = (self.numbered or table.numbered) and set(trained).isdisjoint(table.labels)
            if not nameless:
                return find_columns(self.labels, number_repeats(table.labels, trained), known=trained)
        if table.shape[1] != self.n_inputs:
            raise ValueError(
                f"X has {table.shape[1]} features, but twisard is expecting {self.n_inputs} features as input"
            )
        return self._positions


def _with_advice(left_out: dict[str, str]) -> str:
    keeping = spelled("keep=[...]", "--keep COLUMN")
    advice = f"Pass {keeping} only for a column that describes its row, and does not just identify it."
    return f"{describe_left_out(left_out)}. {advice}"


def _warn_left_out(left_out: dict[str, str]) -> None:
    warnings.warn(f"Left out {_with_advice(left_out)}", ColumnsLeftOutWarning, stacklevel=4)


def describe_left_out(left_out: dict[str, str]) -> str:
    """The columns that are left out, each with its reason, for a message."""
    return ", ".join(f"{name!r} ({reason})" for name, reason in left_out.items())


def positional_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{position}" for position in range(count))


def _select(selection: Any, names: tuple[str, ...], parameter: str) -> set[int]:
    """The positions that a parameter picks by name, position or mask."""
    if selection is None:
        return set()
    items = list(selection) if np.iterable(selection) and not isinstance(selection, str) else [selection]
    if len(items) == len(names) and all(isinstance(item, bool | np.bool_) for item in items):
        return {position for position, chosen in enumerate(items) if chosen}
    positions = [item for item in items if not isinstance(item, str)]
    for item in positions:
        if (
            isinstance(item, bool)
            or not isinstance(item, numbers.Integral)
            or not -len(names) <= int(item) < len(names)
        ):
            raise ValueError(f"{parameter} takes column names or positions below {len(names)}, got {item!r}")
    try:
        named = find_columns([item for item in items if isinstance(item, str)], names)
    except ValueError as error:
        raise ValueError(f"{parameter}: {error}") from None
    return {*named, *(int(item) % len(names) for item in positions)}
