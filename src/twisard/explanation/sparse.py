"""Explaining sparse rows: each of a row's values is taken out in turn, and the row is scored again."""

from typing import Any

import numpy as np
import scipy

from twisard.explanation.results import Explanation, Explanations, Reason
from twisard.explanation.usual import Usual, show_values
from twisard.model.decision import Scores
from twisard.model.fitted import FittedModel
from twisard.native.threads import spans
from twisard.table.rows import BLOCK_CELLS
from twisard.table.sparse import SparseRows

_MOST_TRIED = 32
"""Only so many of a row's largest values are taken out. The others move its score little."""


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


def explain_sparse(model: FittedModel, rows: SparseRows, scores: Scores, count: int) -> Explanations:
    """Explain each row by the ``count`` values that count most against it. Zeros make up the number."""
    matrix, names, classes = rows.matrix, rows.schema.columns, model.state.class_index.classes.tolist()
    most, count, explanations = max(_MOST_TRIED, count), min(count, len(names)), Explanations()
    column_map = rows.schema.column_map

    def familiarity(some: Any) -> np.ndarray:
        if not column_map.full_cosine:
            return model.judge(some).score
        # A detector's score follows its reading, but its RAMs add noise that would hide one value's effect.
        readings = rows.schema.bind(some).block(0, some.shape[0])[:, column_map.sketch_width]
        return np.nan_to_num(readings / column_map.full_cosine)

    before = familiarity(matrix) if column_map.full_cosine else scores.score
    longest = max(int(np.diff(matrix.indptr).max()), 1)
    for start, stop in spans(len(rows), max(BLOCK_CELLS // (min(most, longest) * longest), 1)):
        parts = [matrix[[row]] for row in range(start, stop)]
        tried = [np.argsort(-np.abs(part.data + 0.0), kind="stable")[:most] for part in parts]
        variants = scipy.sparse.vstack(list(map(_without_each, parts, tried)))
        changed = familiarity(variants) if variants.shape[0] else np.empty(0)
        ends = np.cumsum(list(map(len, tried)))[:-1]
        for row, part, places, own in zip(
            range(start, stop), parts, tried, np.split(changed, ends), strict=True
        ):
            gains = (own - before[row]) * model.state.plan.recipe.prior_logits
            order = np.argsort(-gains, kind="stable")[:count]
            reasons: list[Reason] = [
                SparseReason(names[part.indices[at]], float(part.data[at]), _NOT_KEPT, None, float(gain))
                for at, gain in zip(places[order], gains[order], strict=True)
            ]
            for column in np.setdiff1d(np.arange(count), part.indices)[: count - len(reasons)]:
                kind = SparseReason if reasons else NoValues
                reasons.append(kind(names[column], 0.0, _NOT_KEPT, None, 0.0))
            nearest, p_value = classes[scores.nearest[row]], float(scores.p_value[row])
            explanations.append(Explanation(nearest, p_value, not scores.accepted[row], tuple(reasons)))
    return explanations


def _without_each(row: Any, places: np.ndarray) -> Any:
    """Copies of a row, each with a zero in one of these places among its stored values."""
    copies = row[np.zeros(len(places), np.intp)]
    copies.data[copies.indptr[:-1] + places] = 0
    return copies
