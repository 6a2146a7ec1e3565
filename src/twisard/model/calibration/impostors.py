"""A threshold for a model with one row a class.

There are no known scores to rank, but each row, scored against the other classes, is a stranger. The rate
then only moves the threshold: it promises nothing of known rows.
"""

from collections.abc import Iterator

import numpy as np
import scipy

from twisard.model.calibration.p_values import ReferenceScores
from twisard.model.calibration.rows import CalibrationRows
from twisard.model.score.evidence import Evidence, matching_evidence
from twisard.model.score.head_fitting import fit_head
from twisard.model.score.layer import CLOSENESS
from twisard.model.score.terms import Classifier
from twisard.model.state import ModelState
from twisard.table.sampling import ranks_within

_STEPS = 400
"""Of the strangers' distribution that are listed: the usual rates then lie about 7% apart."""
_MOST_STRANGERS, _MADE_UP = 1024, 64
"""Enough for a mean and a spread."""
_FOLDS = 10
"""Each stranger then meets nearly as many classes as a real one will."""


def impostor_reference(state: ModelState, rows: CalibrationRows, classifier: Classifier) -> ReferenceScores:
    """P-values that reach the usual rate where most strangers' scores lie below."""
    recipe, n_classes = state.plan.recipe, len(state.class_index.classes)
    chosen = np.flatnonzero((ranks_within(rows.numbers) == 0) & (rows.numbers < n_classes))[:_MOST_STRANGERS]
    if classifier.head is not None and classifier.layer.score_weights[CLOSENESS]:
        found = list(_with_head(state, rows, chosen, classifier))
    else:
        found = [_by_matching(state, rows, chosen)]
    scores = np.concatenate([each.score(0 * each.total, 0.0, each.matched & False) for each in found])
    variance = (np.sum(np.square(scores - scores.mean())) + recipe.tail_prior**2) / len(scores)
    below = (np.arange(_STEPS) + 0.5) / _STEPS
    power = np.log(recipe.usual_rate) / np.log(recipe.strangers_rejected)
    return ReferenceScores(
        scores.mean() + np.sqrt(variance * (1 + 1 / len(scores))) * scipy.special.stdtrit(len(scores), below),
        np.append(below, 1.0) ** power,
    )


def _with_head(
    state: ModelState, rows: CalibrationRows, chosen: np.ndarray, classifier: Classifier
) -> Iterator[Evidence]:
    """The head must not have seen a stranger, and is fitted again for each fold of them."""
    n_folds = min(_FOLDS, len(chosen))
    for part in (chosen[fold::n_folds] for fold in range(n_folds)):
        hits = state.hits(state.plan.encoder.encode(rows.kept.rows[part]).levels)
        hits[:, rows.numbers[part]], rest = 0, ~np.isin(rows.numbers, rows.numbers[part])
        head = fit_head(state, rows.scaled, rows.numbers, rest, rest).head
        yield Classifier(head, None, classifier.layer).weigh(state, hits, rows.scaled[part])


def _by_matching(state: ModelState, rows: CalibrationRows, chosen: np.ndarray) -> Evidence:
    cells, encode = rows.kept.rows[chosen], state.plan.encoder.encode
    if len(chosen) > 2:
        hits = state.hits((encoded := encode(cells)).levels)
        hits[np.arange(len(hits)), rows.numbers[chosen]] = 0
        return matching_evidence(state, hits, encoded)
    # Two rows lie at opposite ends of every column, further apart than any stranger would be. So strangers
    # are made up: as far from one row as the other is, in a random direction.
    own = cells[np.arange(_MADE_UP) % 2]
    signs = np.random.default_rng(0).choice([-1, 1], own.shape)
    numbers = np.clip(own + signs * np.ptp(cells.clip(-1e300, 1e300), axis=0), -1e300, 1e300)
    encoded = encode(np.where(state.plan.encoder.channels.categorical, own, numbers))
    hits = state.hits(encoded.levels)
    hits[np.arange(len(hits)), rows.numbers[chosen][1 - np.arange(_MADE_UP) % 2]] = 0
    return matching_evidence(state, hits, encoded)
