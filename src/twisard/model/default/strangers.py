"""A threshold for a model with one row a class.

There are no known scores to rank, but each row, scored against the other classes, is a stranger. The rate
then only moves the threshold: it promises nothing of known rows.
"""

import numpy as np
from scipy.stats import t

from twisard.model.default.evidence import matching_evidence
from twisard.model.default.head.fitting import fit_head
from twisard.model.default.rows import CalibrationRows
from twisard.model.reference import ReferenceScores
from twisard.model.state import ModelState
from twisard.table.sampling import ranks_within

_STEPS = 400
"""Of the strangers' distribution that are listed: the usual rates then lie about 7% apart."""
_MOST_STRANGERS = 1024
"""Enough for a mean and a spread."""


def stranger_reference(state: ModelState, rows: CalibrationRows, has_head: bool) -> ReferenceScores:
    """P-values that reach the usual rate where most strangers' scores lie below."""
    recipe, n_classes = state.plan.recipe, len(state.class_index.classes)
    chosen = np.flatnonzero((ranks_within(rows.numbers) == 0) & (rows.numbers < n_classes))[:_MOST_STRANGERS]
    # The head must not have seen a stranger, and is fitted again for each fold of them.
    n_folds, scores = min(2 * recipe.folds, len(chosen)) if has_head else 1, []
    for fold in range(n_folds):
        part = chosen[fold::n_folds]
        encoded, own = state.plan.encoder.encode(rows.kept.rows[part]), rows.numbers[part]
        hits = state.hits(encoded.levels)
        hits[np.arange(len(part)), own] = 0
        if has_head:
            hits[:, own], rest = 0, ~np.isin(rows.numbers, own)
            head = fit_head(state, rows.scaled, rows.numbers, rest, rest).head
            evidence = head.weigh(state, hits, rows.scaled[part])[0]
        else:
            evidence = matching_evidence(state, hits, encoded)
        scores.append(evidence.score(np.zeros(len(part)), 0.0, np.zeros(len(part), bool), recipe))
    found = np.concatenate(scores)
    spread = np.sqrt((np.sum(np.square(found - found.mean())) + recipe.tail_prior**2) / len(found))
    below = (np.arange(_STEPS) + 0.5) / _STEPS
    power = np.log(recipe.usual_rate) / np.log(recipe.strangers_rejected)
    return ReferenceScores(
        found.mean() + spread * np.sqrt(1 + 1 / len(found)) * t.ppf(below, len(found)),
        np.concatenate([below, [1.0]]) ** power,
    )
