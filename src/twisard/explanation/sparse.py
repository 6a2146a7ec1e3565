"""Explaining sparse rows: each value is taken out in turn, and the rest compared with the nearest class."""

from functools import cache
from typing import Any

import numpy as np
from sklearn.preprocessing import normalize

from twisard.explanation.known_rows import KnownRows
from twisard.explanation.results import Explanation, Explanations, Reason
from twisard.explanation.usual import Usual, show_values
from twisard.model.decision import Scores
from twisard.table.sparse import SparseRows, tidy

_NATS = 8.0
"""The score of a value that costs a row all its likeness. One that costs it a quarter is then remarkable."""
_MOST_TRIED = 32
"""Only so many of a row's largest values are taken out. The others change little."""


class _NotKept(Usual):
    """A model keeps a sparse row's vector, and so has no usual values of its columns."""

    def __str__(self) -> str:
        return "(not kept)"


_NOT_KEPT = _NotKept(None, None, (), 0.0, withheld=True)


class SparseReason(Reason):
    """A value of a sparse row. Its score estimates how much likelier the row would be with a zero there."""

    def __str__(self) -> str:
        effect = ", and the row would be more familiar without it" * (self.score > 0)
        return f"{self.column} is {show_values(self.value)[0]}{effect}"


class NoValues(Reason):
    """The first reason of a row of zeros."""

    def __str__(self) -> str:
        return f"{self.column} is 0, like every other column"


def explain_sparse(
    known: KnownRows, classes: list[Any], rows: SparseRows, scores: Scores, count: int
) -> Explanations:
    """Explain each row by the ``count`` values that count most against it. Zeros make up the number."""
    column_map, names, explanations = rows.schema.column_map, rows.schema.columns, Explanations()
    count, width = min(count, len(names)), column_map.sketch_width

    @cache
    def centre(class_number: int) -> np.ndarray:
        """The class's mean direction, scaled so that its own rows' likeness is 1 on average."""
        mean = normalize(np.nan_to_num(known.rows[known.members(class_number), :width])).mean(axis=0)
        return np.asarray(mean / (mean @ mean or 1))

    for row, (nearest, _, p_value, accepted, *_) in enumerate(zip(*scores, strict=True)):
        values = rows.matrix[[row]]
        tried = np.argsort(-np.abs(values.data + 0.0), kind="stable")[: max(_MOST_TRIED, count)]
        vectors = np.nan_to_num(column_map.apply(tidy(_without_each(values, tried))))
        if column_map.full_cosine:  # A detector's one class has many centres, and its reading is the nearest.
            likeness = vectors[:, width] / column_map.full_cosine
        else:
            likeness = normalize(vectors[:, :width]) @ centre(int(nearest))
        gains = (likeness[:-1] - likeness[-1]) * _NATS
        order = np.argsort(-gains, kind="stable")[:count]
        reasons: list[Reason] = [
            SparseReason(names[values.indices[at]], float(values.data[at]), _NOT_KEPT, None, float(gain))
            for at, gain in zip(tried[order], gains[order], strict=True)
        ]
        for column in np.setdiff1d(np.arange(count), values.indices)[: count - len(reasons)]:
            reasons.append((SparseReason if reasons else NoValues)(names[column], 0.0, _NOT_KEPT, None, 0.0))
        explanations.append(Explanation(classes[nearest], float(p_value), not accepted, tuple(reasons)))
    return explanations


def _without_each(row: Any, places: np.ndarray) -> Any:
    """Copies of a row, each with a zero in one of these places among its stored values, and then the row."""
    copies = row[np.zeros(len(places) + 1, np.intp)]
    copies.data[copies.indptr[:-2] + places] = 0
    return copies
