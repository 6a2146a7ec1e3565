"""The table that `twisard discover` writes, once the user has typed names into it."""

import re
from itertools import islice
from typing import Any

import numpy as np

from twisard.io.frames import ModelColumns
from twisard.io.labels import Labels, distinct_texts
from twisard.io.parts import Chunk
from twisard.io.tables import Table
from twisard.parameters import option_name
from twisard.table.names import fold

GROUP_COLUMN, NAME_COLUMN = "group", "name"

_GROUP_NUMBER = re.compile(r"(-?\d+)(?:[.,]0+)?")


def find_named_groups(columns: ModelColumns, label: int | None, chosen: bool) -> tuple[int, int] | None:
    """The positions of the group and name columns that `discover` added, or None for an ordinary table.

    They carry a suffix such as ``name_2`` where the input had such a column already. ``label`` is the
    position of the table's own label column, if it has one, and ``chosen`` says that the user named it.
    """
    names = columns.table.names
    features = {field.position for field in columns.fields}
    found = []
    for word in (GROUP_COLUMN, NAME_COLUMN):
        matches = ((re.fullmatch(rf"{word}(?:_(\d+))?", fold(name)), at) for at, name in enumerate(names))
        candidates = [(int(match[1] or 0), at) for match, at in matches if match and at not in features]
        if not candidates:
            return None
        found.append(max(candidates)[1])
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
