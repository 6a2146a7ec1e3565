"""The table that `twisard discover` writes, once the user has typed names into it."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, cast

import numpy as np
import pyarrow as pa

from twisard.io.frames import ModelColumns, Roles, TrainingColumns, find_positions
from twisard.io.labels import Labels, distinct_texts
from twisard.io.parts import Chunk
from twisard.io.sample import Sampler
from twisard.io.tables import Table
from twisard.parameters import count, option_name
from twisard.table.names import fold

GROUP_COLUMN, NAME_COLUMN = "group", "name"

_GROUP_NUMBER = re.compile(r"(-?\d+)(?:[.,]0+)?")
_MOST_NAMES = 1.5
"""With more names than this for each group number, the two columns are the user's own, and not mistyped."""


def find_named_groups(columns: ModelColumns, label: int | None, chosen: bool) -> tuple[int, int] | None:
    """The positions of the group and name columns that `discover` added, or None for an ordinary table.

    They carry a suffix such as ``name_2`` where the input had such a column already. ``label`` is the
    position of the table's own label column, if it has one, and ``chosen`` says that the user named it.
    """
    names, features = columns.table.names, {field.position for field in columns.fields}
    if (found := _find_pair(names, features)) is None:
        return None
    group, name = found
    if {fold(names[group]), fold(names[name])} <= set(map(fold, columns.trained_on)):
        return None
    if label is None or label in found:
        return group, name
    if chosen:
        return None
    # In a table with labels, "group" and "name" may be the user's own. `discover` appends its pair last.
    if name == group + 1 > max(label, *features) + 1:
        return group, name
    # Empty cells suggest that the pair came from `discover` and was moved, so the user must choose.
    if any("" in distinct_texts(chunk, at)[0] for chunk in islice(columns.table.chunks(), 1) for at in found):
        option = option_name("label=", "--label ")
        raise ValueError(
            f"{columns.table.name} has both labels and names of groups; "
            f"say which to use with {option}{names[label]!r} or {option}{names[name]!r}"
        )
    return None


def _find_pair(names: Sequence[str], taken: Collection[int]) -> tuple[int, int] | None:
    """The last-added columns called group and name, among those that are not ``taken``."""
    found = []
    for word in (GROUP_COLUMN, NAME_COLUMN):
        matches = ((re.fullmatch(rf"{word}(?:_(\d+))?", fold(name)), at) for at, name in enumerate(names))
        candidates = [(int(match[1] or 0), at) for match, at in matches if match and at not in taken]
        if not candidates:
            return None
        found.append(max(candidates)[1])
    return found[0], found[1]


def for_first_fit(table: Table, roles: Roles) -> tuple[Table, Roles]:
    """Turn a table that `discover` wrote into an ordinary labelled one. Any other is returned as it is."""
    declared = find_positions(
        table, [*roles.keep, *roles.categorical, *roles.text, *roles.images, *roles.signals]
    )
    declared += [] if roles.group is None else [table.position(roles.group)]
    pair = None if isinstance(table, NamedRows) else _find_pair(table.names, declared)
    if pair is None or not _is_from_discover(table, pair):
        return table, roles
    label, names = None if roles.label is None else table.position(roles.label), table.distinct_names
    if label not in (None, pair[1]) or pair[1] in find_positions(table, roles.ignore):
        return table, roles

    def by_name(columns: Sequence[str]) -> list[str]:
        return [names[at] for at in find_positions(table, columns) if at != pair[0]]

    # The named rows alone would not show that a column only numbers the rows.
    sampler = Sampler(TrainingColumns(table, replace(roles, label=None)))
    for chunk in table.chunks():
        sampler.add(chunk)
    numbering = [names[at] for at in sampler.row_number_columns() if at not in (*declared, *pair)]
    # Columns are given by name, since their numbers change without the column of groups.
    return NamedRows(table, pair, Labels(exact=roles.exact_labels)), Roles(
        names[pair[1]],
        None if roles.group is None else names[table.position(roles.group)],
        by_name(roles.ignore) + numbering,
        by_name(roles.keep),
        by_name(roles.categorical),
        roles.exact_labels,
        by_name(roles.text),
        by_name(roles.images),
        by_name(roles.signals),
    )


def _is_from_discover(table: Table, pair: tuple[int, int]) -> bool:
    """Tell from the first rows whether columns called group and name are not simply the user's own."""
    for chunk in islice(table.chunks(), 1):
        (groups, in_group), (names, in_name) = (distinct_texts(chunk, at) for at in pair)
        is_number = np.array([bool(_GROUP_NUMBER.fullmatch(text)) for text in groups])[in_group]
        no_group, no_name = (np.array(groups) == "")[in_group], (np.array(names) == "")[in_name]
        if (is_number | no_group).mean() <= 0.5:
            return False
        if no_name.mean() > 0.5:
            return True
        # Names may have been filled in down the rows. Then the rows of a group nearly all have the same one.
        named = is_number & ~no_name
        pairs = np.unique(np.column_stack([in_group, in_name])[named], axis=0)
        is_consistent = len(pairs) <= _MOST_NAMES * len(np.unique(in_group[named]))
        is_last = pair == (len(table.names) - 2, len(table.names) - 1)
        has_zero = any(found and not int(found[1]) for found in map(_GROUP_NUMBER.fullmatch, groups))
        return bool(is_consistent and (no_name.any() or (is_last and (no_group.any() or has_zero))))
    return False


class NamedGroups:
    """The name of each group, gathered in one pass over the table.

    A name on any row of a group names all of it. A name on a row of no group, or typed over a row's group
    number, names that row.
    """

    def __init__(self, table: Table, positions: tuple[int, int], labels: Labels) -> None:
        self._positions, self._labels = positions, labels
        self._names: dict[int, tuple[Any, str]] = {}
        for chunk in table.chunks():
            for group, name, row in self._entries(chunk)[0]:
                if group is None or name is None:
                    continue
                if group not in self._names:
                    self._names[group] = name, chunk.where(row)
                earlier, place = self._names[group]
                if name != earlier:
                    raise ValueError(
                        f"{chunk.where(row)}: group {group} is named {name!r} here "
                        f"and {earlier!r} at {place}; "
                        "give it one name, or clear the group number of a row that does not belong"
                    )

    def read(self, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the chunk that have a name, and their names."""
        entries, indices = self._entries(chunk)
        names = [self._names[group][0] if group in self._names else name for group, name, _ in entries]
        named = np.array([name is not None for name in names])
        rows = np.flatnonzero(named[indices])
        labels = self._labels.as_array([name for name in names if name is not None])
        return rows, labels[(np.cumsum(named) - 1)[indices[rows]]]

    def _entries(self, chunk: Chunk) -> tuple[list[tuple[int | None, Any, int]], np.ndarray]:
        """The distinct (group, name, first row) of a chunk, and which of them each row is."""
        (groups, group_indices), (names, name_indices) = (distinct_texts(chunk, at) for at in self._positions)
        pairs = group_indices.astype(np.int64) * len(names) + name_indices
        _, first_rows, indices = np.unique(pairs, return_index=True, return_inverse=True)
        entries = []
        for row in first_rows.tolist():
            group, name = groups[group_indices[row]], names[name_indices[row]]
            number = _GROUP_NUMBER.fullmatch(group)
            try:
                typed = {self._labels.resolve(text) for text in (name, "" if number else group) if text}
                if len(typed) > 1:
                    raise ValueError(f"the row is named both {group!r} and {name!r}")
            except ValueError as error:
                raise ValueError(f"{chunk.where(row)}: {error}") from None
            in_group = int(number[1]) if number and int(number[1]) >= 0 else None
            entries.append((in_group, typed.pop() if typed else None, row))
        return entries, indices


class NamedRows(Table):
    """The named rows of a table that `discover` wrote, each with its name, and with no column of groups."""

    def __init__(self, table: Table, positions: tuple[int, int], labels: Labels) -> None:
        self._groups, self._name = NamedGroups(table, positions, labels), positions[1]
        n_named = n_rows = 0
        for chunk in table.chunks():
            n_named, n_rows = n_named + len(self._groups.read(chunk)[0]), n_rows + len(chunk)
        if not n_named:
            raise ValueError(
                f"{table.name}: no group has a name yet; type one in the column {table.names[self._name]!r}, "
                "on any row of the group"
            )
        vars(self).update(vars(table))
        self._whole, self._order = table, [at for at in range(len(table.names)) if at != positions[0]]
        self.names = tuple(table.names[at] for at in self._order)
        self.distinct_names = tuple(table.distinct_names[at] for at in self._order)
        skipped = f", and skipping {count(n_rows - n_named, 'row')} with no name" * (n_named < n_rows)
        self.notes.append(f"Learning the groups that are named in {table.names[self._name]!r}{skipped}.")

    def portable(self) -> Table:
        table = cast(NamedRows, super().portable())
        table._whole = self._whole.portable()
        return table

    def chunks_of_part(self, index: int) -> Iterator[Chunk]:
        run = index << 32  # Rows on either side of a skipped one count as two files, which no window spans.
        for chunk in self._whole.chunks_of_part(index):
            rows, names = self._groups.read(chunk)
            runs, run = run + rows - np.arange(len(rows)), run + len(chunk) - len(rows)
            if len(rows):
                named, column = chunk.take(rows), self._whole.names[self._name]
                cells = named.cells.set_column(self._name, column, pa.array(names, pa.large_string()))
                yield replace(named, cells=cells, files=runs).reorder(self._order, self.names)
