"""The layer that combines a classifier's terms into probabilities and one score.

Each row has four terms in each class. One weighted sum of them is the class's logit, and a softmax of the
logits gives the probabilities. Its weights are fitted to held-out rows by multinomial logistic regression.

Those rows can show which terms tell the known classes apart, but not which tell them from an unknown class.
So the score is a second sum of the same terms, with fixed weights, plus the logarithm of the probability.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from twisard.encoding.scaler import log2p
from twisard.model.recipe import Recipe
from twisard.model.score.evidence import Evidence
from twisard.native.jit import inline, kernel
from twisard.native.simd import from_bits, greater, lesser, peek, poke

MATCHING, CLOSENESS, REGRESSION, VOTES = range(N_TERMS := 4)
"""The rows of an array of terms, whose shape is (rows, terms, classes + 1). Non-targeted rows come last.

Matching is in hits, and closeness in halvings of the squared distance to the class's nearest landmark.
"""
LOWEST_LOGIT = -60.0
"""Below the highest, in bits. A class that is further behind has the probability of one that is this far."""

_SCALE_STIFFNESS = 0.03
"""The share of the penalty that holds the logits' common scale, which must be free for calibration."""
_NONE_BARRED = np.empty((0, 0), np.int64)
_NO_PROBABILITIES = np.empty((0, 0))


@dataclass(frozen=True, eq=False)
class Layer:
    """The weights of the two sums. Logits are in bits, so a probability goes as two to the power of one."""

    logit_weights: np.ndarray
    """(terms,)."""
    class_biases: np.ndarray
    """(classes,): added to the logits."""
    score_weights: np.ndarray
    """(terms,)."""
    confidence_weight: float
    """What the score loses when the probability halves."""
    has_probabilities: bool = True
    """False in a model from format 2, whose logits choose the class but were never fitted."""

    @classmethod
    def prior(cls, sizes: np.ndarray, n_rams: int, n_columns: int, recipe: Recipe) -> "Layer":
        """The layer before it is fitted, for classes of these ``sizes``. With no held-out row it stays."""
        trust = trust_in_matching(sizes, n_columns, recipe)
        in_halvings = recipe.closeness_weight * np.log(2) / 2
        weights = np.array(
            [recipe.matching_weight * trust / n_rams, in_halvings, recipe.ridge_weight, recipe.votes_weight]
        )
        logits = recipe.prior_logits * np.array([1 / 1.2, 1, 2, 2]) * weights
        weights[REGRESSION] *= 1 + 1.5 * (1 - trust)  # It makes up for matching where rows are few.
        return cls(logits, np.zeros(len(sizes)), weights, recipe.confidence_weight)

    @cached_property
    def _arguments(self) -> tuple[Any, ...]:
        weights = tuple(self.logit_weights.tolist()), tuple(self.score_weights.tolist())
        return *weights, np.array(self.class_biases), float(self.confidence_weight)

    def weigh(
        self,
        terms: np.ndarray,
        rival: int,
        barred: np.ndarray = _NONE_BARRED,
        probabilities: np.ndarray = _NO_PROBABILITIES,
    ) -> Evidence:
        """The evidence for each row's best class, of those that ``barred`` doesn't list for it.

        ``rival`` is 0 without non-targeted rows, 1 with some, and 2 if they have a landmark too.
        ``probabilities``, of shape (rows, classes), is filled if it is given.
        """
        n_rows = len(terms)
        nearest, matched, found = np.empty(n_rows, np.int64), np.empty(n_rows, bool), np.empty((3, n_rows))
        scratch = np.empty((2, len(self.class_biases)))
        _weigh(*self._arguments, terms, rival, barred, scratch, nearest, matched, found, probabilities)
        return Evidence(
            nearest, found[0], found[1], matched, found[2] if self.has_probabilities else found[2] * np.nan
        )

    def support(self, terms: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """Each row's weighted sum of terms in one class, without what its probability takes off."""
        return np.asarray((terms[np.arange(len(terms)), :, numbers] * self.score_weights).sum(axis=1))


def trust_in_matching(sizes: np.ndarray, n_columns: int, recipe: Recipe) -> float:
    """From near 0 for a few examples in many columns, to 1 for a long table.

    Matching favours the larger of two classes, so the rows are counted as if all classes were small ones.
    """
    n_rows = len(sizes) * np.quantile(np.maximum(sizes, 1), 0.25)
    return float(n_rows / (n_rows + (n_columns / recipe.trusted_width) ** 2))


def smallest_weight(trust: float, recipe: Recipe) -> float:
    """A smaller class counts as if it had so many rows. A number of examples says little of a frequency."""
    return trust * recipe.small_class + (1 - trust) * recipe.assured_rows


def fit_layer(
    prior: Layer,
    terms: np.ndarray,
    numbers: np.ndarray,
    sizes: np.ndarray,
    trust: float,
    n_rams: int,
    recipe: Recipe,
) -> tuple[Layer, float]:
    """Fit the logits to held-out rows of the classes ``numbers``. Also gives the loss of those rows, in nats.

    The weights can't be negative, and one that is 0 in the ``prior`` stays 0. The biases are one more weight
    times the logarithm of a class's size, since a small class is further from every row by chance alone.
    """
    small = smallest_weight(trust, recipe)
    log_sizes = np.log(np.clip(sizes, 1, small))
    # In these units each term runs over about 1, so that one penalty suits all their weights.
    units = np.array([1 / n_rams, np.log(2) / 2, 1, 1, 1]) * np.append(prior.logit_weights > 0, 1)
    inputs = np.empty((len(units), len(terms), len(sizes)), np.float32)
    inputs[:-1], inputs[-1] = terms[:, :, :-1].transpose(1, 0, 2), log_sizes
    inputs *= units[:, None, None].astype(np.float32)
    own, flat = inputs[:, np.arange(len(numbers)), numbers], inputs.reshape(len(units), -1)
    # A small class counts as if it had more rows, or the best fit would be never to name it.
    weights = np.maximum(sizes, small)[numbers] / np.bincount(numbers)[numbers]
    weights = (weights / weights.mean()).astype(np.float32)
    # The weights are drawn toward the prior's proportions, and only a little toward its scale.
    start = np.append(prior.logit_weights * np.log(2), -recipe.size_bias * (1 - trust)) / np.where(
        units, units, 1
    )
    along = np.outer(start, start) / max(start @ start, 1e-300)
    stiffness = recipe.layer_penalty * (np.eye(len(start)) - (1 - _SCALE_STIFFNESS) * along)

    def loss(trial: np.ndarray) -> tuple[float, np.ndarray]:
        logits = (trial.astype(np.float32) @ flat).reshape(inputs.shape[1:])
        highest = logits.max(axis=1)
        odds = np.exp(np.maximum(logits - highest[:, None], np.float32(LOWEST_LOGIT)))
        totals, pull = odds.sum(axis=1), stiffness @ (trial - start)
        odds *= (weights / totals)[:, None]
        value = weights @ (np.log(totals) + highest - trial @ own) + pull @ (trial - start) / 2
        return float(value), flat @ odds.ravel() - own @ weights + pull

    bounds = [(0, None)] * N_TERMS + [(None, None)]
    found = scipy.optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-5)
    *logit_weights, per_size = found.x * units / np.log(2)
    layer = Layer(np.array(logit_weights), per_size * log_sizes, prior.score_weights, prior.confidence_weight)
    return layer, float(found.fun)


@inline
def exp2(power: float) -> float:
    """``2**power`` to one part in 200,000, for a power from -60 to 0. It is the same on every machine."""
    whole = np.floor(power)
    part = power - whole
    fraction = 1.0 + part * (0.69304401 + part * (0.24128269 + part * (0.05224090 + part * 0.01342655)))
    return fraction * from_bits((np.int64(np.int32(whole)) + 1023) << 52)


@kernel
def _weigh(
    logit_weights: tuple[float, ...],
    score_weights: tuple[float, ...],
    biases: np.ndarray,
    confidence_weight: float,
    terms: np.ndarray,
    rival: int,
    barred: np.ndarray,
    scratch: np.ndarray,
    nearest: np.ndarray,
    matched: np.ndarray,
    found: np.ndarray,
    probabilities: np.ndarray,
) -> None:
    """Write each row's total, its lead over the non-targeted rows, and its confidence to ``found``."""
    n_classes, logits, odds = len(biases), scratch[0], scratch[1]
    for row in range(len(terms)):
        hits, closeness, regression, votes = terms[row, 0], terms[row, 1], terms[row, 2], terms[row, 3]
        any_hit = False
        for number in range(n_classes):
            logit = logit_weights[0] * peek(hits, number) + logit_weights[1] * peek(closeness, number)
            logit += logit_weights[2] * peek(regression, number)
            poke(logits, number, logit + logit_weights[3] * peek(votes, number) + peek(biases, number))
            any_hit |= peek(hits, number) > 0
        best, highest = first_highest(logits)
        for number in range(n_classes):
            poke(odds, number, exp2(greater(LOWEST_LOGIT, peek(logits, number) - highest)))
        all_odds = 0.0
        for number in range(n_classes):
            all_odds += peek(odds, number)
        for number in range(probabilities.shape[1]):
            probabilities[row, number] = peek(odds, number) / all_odds
        if barred.shape[1]:
            for at in range(barred.shape[1]):
                poke(logits, barred[row, at], -np.inf)
            best = first_highest(logits)[0]

        support = score_weights[0] * hits[best] + score_weights[1] * closeness[best]
        total = support + score_weights[2] * regression[best] + score_weights[3] * votes[best]
        lead = 0.0
        if rival:  # Non-targeted rows that are too few for a landmark are a rival by their matching alone.
            lead = support - score_weights[0] * hits[n_classes]
            lead = lesser(lead - score_weights[1] * closeness[n_classes if rival > 1 else best], 0.0)
        nearest[row], matched[row] = best, any_hit
        found[0, row] = total - confidence_weight * log2p(all_odds / odds[best] - 1)
        found[1, row], found[2, row] = lead, odds[best] / all_odds


@inline
def first_highest(values: np.ndarray) -> tuple[int, float]:
    """The position of the highest value, the first if there are several, and that value."""
    first, highest = 0, -np.inf
    for at in range(len(values)):
        first = at if peek(values, at) > highest else first
        highest = greater(highest, peek(values, at))
    return first, highest
