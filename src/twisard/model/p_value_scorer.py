"""The score and the p-value of the default models.

Address lengths are spread evenly on a log scale, so matching falls with the logarithm of the distance to a
class. A difference of matchings is therefore a ratio of distances, and the score needs only sums.
"""

from typing import Any, NamedTuple

import numpy as np

from twisard.encoding.encoder import Encoded
from twisard.model.decision import Scores, is_accepted
from twisard.model.kept_rows import KeptRows
from twisard.model.nearest import best_classes
from twisard.model.offsets import class_lifts, class_offsets
from twisard.model.outer_bound import OuterBound
from twisard.model.plan import Batch
from twisard.model.recipe import Recipe
from twisard.model.reference import ReferenceScores
from twisard.model.state import ModelState
from twisard.native.threads import in_threads, spans

RULED_OUT = -4.0
"""A row scores below this if, and only if, it matches nothing, is past the outer bound or is too empty."""


class Evidence(NamedTuple):
    """What the RAMs say of each row, as shares of them."""

    nearest: np.ndarray
    best: np.ndarray
    lead: np.ndarray
    """Over the next class, or over the non-targeted rows, which can make it negative."""
    ruled_out: np.ndarray


class Familiarity(NamedTuple):
    """``matching - class offset + weight * min(lead, cap)``, ranked among held-out scores."""

    offsets: np.ndarray
    """(classes,): makes up for part of a class's being tighter or looser than the others."""
    lead_cap: float
    bound: OuterBound
    reference: ReferenceScores

    def left_out(self, state: ModelState, block: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """The scores of a one-class model's own rows, each left out with its group."""
        encoded, ones = state.plan.encoder.encode(block), np.ones(len(block), np.int64)
        hits = state.held_out_hits(encoded.levels, ones * state.class_index.ids[0], ones, groups)
        evidence = _weigh(state, hits, block, encoded, self.bound)
        return _score(evidence, self.offsets, self.lead_cap, state.plan.recipe)


class PValueScorer(NamedTuple):
    """Rejects a row whose p-value is at most the rate."""

    false_reject_rate: float

    def calibrate(self, state: ModelState, batch: Batch | None, threads: int) -> Familiarity:
        return _calibrate(state, threads)

    def judge(
        self, calibration: Familiarity, state: ModelState, block: np.ndarray, encoded: Encoded
    ) -> Scores:
        offsets, lead_cap, bound, reference = calibration
        evidence = _weigh(state, state.hits(encoded.levels), block, encoded, bound)
        score = _score(evidence, offsets[evidence.nearest], lead_cap, state.plan.recipe)
        p_value = reference.p_values(score) * ~evidence.ruled_out
        return Scores(evidence.nearest, score, p_value, is_accepted(p_value, self.false_reject_rate))

    def describe(self, calibration: Familiarity | None, state: ModelState) -> dict[str, Any]:
        return {
            "false_reject_rate": self.false_reject_rate,
            "calibration_rows": 0 if calibration is None else len(calibration.reference.scores),
            "calibrated_on": "rows" if state.by_group is None else "groups",
        }


def _calibrate(state: ModelState, threads: int) -> Familiarity:
    """Score the kept rows as if each, or its whole group, had not been learned."""
    class_index, plan, recipe = state.class_index, state.plan, state.plan.recipe
    n_classes = len(class_index.classes)
    sample = state.kept_rows
    numbers = class_index.number_of_id[sample.ids]
    order = np.lexsort((sample.groups, numbers, sample.hashes))
    sample = sample.select(order[numbers[order] < n_classes])
    bound = OuterBound.fit(
        sample.rows, class_index.number_of_id[sample.ids], plan.encoder.channels.categorical, recipe
    )
    copies, repeats = _treat_copies(sample, recipe)
    company = _has_company(state, sample, copies)
    sample, copies, repeats = sample.select(company), copies[company], repeats[company]
    numbers = class_index.number_of_id[sample.ids]
    # Rows that shaped the views look closer than new rows will, and must not calibrate.
    held_out = sample.hashes < plan.held_out
    if not held_out.any():
        return Familiarity(np.zeros(n_classes), 0.0, bound, ReferenceScores.of(np.empty(0), np.empty(0)))

    def hold_out(span: tuple[int, int]) -> tuple[np.ndarray, ...]:
        part = slice(*span)
        encoded = plan.encoder.encode(sample.rows[part])
        hits = state.held_out_hits(encoded.levels, sample.ids[part], copies[part], sample.groups[part])
        own = hits[np.arange(len(hits)), numbers[part]] / plan.wiring.n_rams
        return own, *_weigh(state, hits, sample.rows[part], encoded, bound)

    pieces = spans(len(sample), plan.encoder.rows_to_read(class_index.size), threads, 256)
    own, *fields = map(np.concatenate, zip(*in_threads(hold_out, pieces, threads), strict=True))
    evidence = Evidence(*fields)
    offsets, row_offsets, spread = class_offsets(own, numbers, evidence.nearest, held_out, n_classes, recipe)
    lead_cap = recipe.lead_cap * spread
    scores = _score(evidence, row_offsets, lead_cap, recipe)
    weights = 1 / np.minimum(sample.cutoffs, plan.held_out)[sample.ids]
    named = (evidence.nearest == numbers) & ~evidence.ruled_out
    lifts = class_lifts(scores, evidence.nearest, named, weights * repeats * held_out, n_classes, recipe)
    offsets, row_offsets = offsets - lifts, row_offsets - lifts[evidence.nearest]
    scores = _score(evidence, row_offsets, lead_cap, recipe)[held_out]
    least_p = 0.0
    if state.by_group is not None:
        least_p = min(_doubt_from_groups(scores, sample.groups[held_out]), recipe.most_group_doubt)
    return Familiarity(
        offsets, lead_cap, bound, ReferenceScores.of(scores, weights[held_out], repeats[held_out], least_p)
    )


def _weigh(
    state: ModelState, hits: np.ndarray, block: np.ndarray, encoded: Encoded, bound: OuterBound
) -> Evidence:
    n_classes, n_rams = len(state.class_index.classes), state.plan.wiring.n_rams
    nearest, best, rival = best_classes(state, hits, encoded)
    if state.class_index.counts[-1]:
        rival = np.maximum(rival, hits[:, n_classes])
    ruled_out = bound.crossed(block) | (best == 0)
    if encoded.too_empty is not None:
        ruled_out |= encoded.too_empty
    return Evidence(nearest, best / n_rams, (best - rival) / n_rams, ruled_out)


def _score(evidence: Evidence, offsets: np.ndarray, lead_cap: float, recipe: Recipe) -> np.ndarray:
    score = evidence.best - offsets + recipe.lead_weight * np.minimum(evidence.lead, lead_cap)
    return score + 2 * RULED_OUT * evidence.ruled_out


def _doubt_from_groups(scores: np.ndarray, groups: np.ndarray) -> float:
    """The least p-value that rows in so few groups can support.

    If a group's rows all scored alike, a new row would be one of ``groups + 1``. That is scaled by how much
    the rows of a group really do agree on scoring low.
    """
    _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    low = scores <= np.quantile(scores, 0.1)
    if low.all():
        return 0.0
    between = sizes @ (np.bincount(members, low) / sizes - low.mean()) ** 2 / len(low)
    return float(between / low.var()) / (len(sizes) + 1)


def _treat_copies(sample: KeptRows, recipe: Recipe) -> tuple[np.ndarray, np.ndarray]:
    """How many copies of each row to leave out, and how often the row counts.

    Copies usually come from how a table was put together, and new rows won't have them: all are left out
    together and count once. But where most rows recur often, and not just in multiples of one number, the
    data are discrete and new rows will be repeats too: each copy is then a row like any other.
    """
    ones = np.ones(len(sample), np.int64)
    repeated = (
        min(np.gcd.reduce(sample.copies), recipe.most_table_repeats)
        if len(sample) >= recipe.fewest_repeated_rows
        else 1
    )
    if len(sample) and np.median(sample.copies) >= recipe.discrete_copies * repeated:
        return ones, sample.copies
    return sample.copies, ones


def _has_company(state: ModelState, sample: KeptRows, copies: np.ndarray) -> np.ndarray:
    """Whether a row's class is still known once the row, or its group, is left out."""
    class_index = state.class_index
    if state.by_group is None:
        return class_index.counts[class_index.number_of_id[sample.ids]] > copies
    return state.in_several_groups()[sample.ids]
