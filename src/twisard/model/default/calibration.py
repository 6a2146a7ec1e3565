"""Scoring the kept rows as if each, or its whole group, had not been learned."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from twisard.encoding.encoder import Encoded
from twisard.model.default.evidence import RULED_OUT, Evidence, is_out_of_bounds, matching_evidence
from twisard.model.default.head.head import Head
from twisard.model.default.head.holding_out import can_have_head, hold_out_head
from twisard.model.default.offsets import class_lifts, class_offsets
from twisard.model.default.outer_bound import OuterBound
from twisard.model.default.penalties.penalties import Penalties
from twisard.model.default.rows import Basis, CalibrationRows
from twisard.model.default.strangers import stranger_reference
from twisard.model.p_values import KnownScores, ReferenceScores, rounded
from twisard.model.recipe import Recipe
from twisard.model.state import ModelState
from twisard.native.threads import in_threads, spans


class Calibration(NamedTuple):
    """``evidence - class offset - penalties``, ranked among the held-out scores of known rows."""

    head: Head | None
    penalties: Penalties
    bound: OuterBound
    offsets: np.ndarray
    """(classes,): makes up for part of a class's being tighter or looser than the others."""
    lead_cap: float
    reference: ReferenceScores
    named: np.ndarray
    """For each calibration row, by rising score: its class number ``n`` if that was nearest, else ``~n``."""
    basis: Basis
    known: KnownScores
    max_size: int | None = None
    n_rams: int | None = None
    """The size that it was made to fit, if any, and how many of the state's first RAMs had room."""

    def answering(self, state: ModelState) -> ModelState:
        """As much of the state as this scores with."""
        return state if self.n_rams is None else state.first(self.n_rams)

    @property
    def ranked(self) -> ReferenceScores:
        """The reference without its fitted part: the calibration rows' own scores."""
        n_fitted = len(self.reference.scores) - len(self.named)
        return ReferenceScores(self.reference.scores[n_fitted:], self.reference.shares[n_fitted:])


def calibrate(state: ModelState, threads: int) -> Calibration:
    """Fit all that the score needs besides the counts. The result doesn't depend on how the rows arrived."""
    plan, recipe, n_classes = state.plan, state.plan.recipe, len(state.class_index.classes)
    rows = CalibrationRows.of(state)
    has_head, basis = can_have_head(state, rows), Basis.of(rows.kin, state.by_group is not None)
    kept, numbers, targeted = rows.kept, rows.numbers, rows.numbers < n_classes
    bound = OuterBound.fit(kept.rows[targeted], numbers[targeted], plan.encoder.channels.categorical, recipe)
    penalties, row_penalties = Penalties.fit(rows, state, has_head)
    # Rows that shaped the views look closer than new rows will, and must not calibrate.
    cutoff, most = plan.held_out_below, min(len(kept), recipe.most_calibration_rows)
    if has_head and most >= recipe.fewest_to_spare and rows.kin is None:
        cutoff = min(cutoff, int(kept.hashes[most // 2]))
    elif len(kept) > most:
        cutoff = min(cutoff, int(kept.hashes[most - 1]))
    calibrating = rows.scorable & (kept.hashes < cutoff)

    head, reach = None, 0 if rows.kin is None else rows.kin.reach
    # A class with few calibration rows needs all that it has, to tell how it scores.
    sizes = np.bincount(numbers[calibrating], minlength=n_classes + 1)[numbers]
    listed = calibrating | rows.scorable & (sizes < max(recipe.assured_rows, recipe.small_class))
    if has_head:
        scored = np.flatnonzero(listed)
        outside, hits = _held_out(state, rows, scored, bound, lambda hits, *_: (hits,), threads)
        head, evidence, own = hold_out_head(state, rows, calibrating, scored, hits, threads)
    else:

        def weigh(hits: np.ndarray, encoded: Encoded, classes: np.ndarray) -> tuple[np.ndarray, ...]:
            return hits[np.arange(len(hits)), classes] / plan.wiring.n_rams, *matching_evidence(
                state, hits, encoded
            )

        scored = np.flatnonzero(rows.scorable)
        outside, own, *fields = _held_out(state, rows, scored, bound, weigh, threads)
        evidence = Evidence(*fields)
    if (on_strangers := _needs_strangers(rows, n_classes, recipe)) or not calibrating.any():
        reference = ReferenceScores.of(np.empty(0), np.empty(0))
        if on_strangers:
            reference, basis = stranger_reference(state, rows, has_head), Basis.STRANGERS
        known = KnownScores.none(n_classes, reach)
        return Calibration(
            head, penalties, bound, np.zeros(n_classes), 0.0, reference, scored[:0], basis, known
        )

    numbers, calibrating, repeats = numbers[scored], calibrating[scored], rows.repeats[scored]
    nearest, ruled_out = evidence.nearest, outside | ~evidence.matched
    counted = calibrating | has_head & (sizes[scored] < recipe.small_class)
    offsets, row_offsets, spread = class_offsets(own, numbers, nearest, counted, n_classes, recipe)
    deductions, lead_cap = row_offsets + row_penalties[scored], recipe.lead_cap * spread
    weights, named = 1 / np.minimum(kept.cutoffs, cutoff)[kept.ids[scored]], (nearest == numbers) & ~ruled_out
    scores = evidence.score(deductions, lead_cap, ruled_out, recipe)
    lifting = named & counted if has_head else named
    lifts = class_lifts(scores, nearest, lifting, weights * repeats * calibrating, n_classes, recipe)
    every_score = evidence.score(deductions - lifts[nearest], lead_cap, ruled_out, recipe)
    scores, least_p = every_score[calibrating], 0.0
    if basis in (Basis.GROUPS, Basis.SERIES):
        least_p = min(doubt_from_groups(scores, rows.units[scored][calibrating]), recipe.most_group_doubt)
    reference = ReferenceScores.of(scores, weights[calibrating], repeats[calibrating], least_p)
    reference = reference.with_tail(recipe.tail_rows_fitted, recipe.tail_prior, RULED_OUT)
    named = np.where(named, numbers, ~numbers)[calibrating][np.argsort(scores, kind="stable")]
    further = _further_hashes(state, rows, cutoff) if basis == Basis.ROWS else range(0)
    pooled = calibrating | (further.start <= kept.hashes[scored]) & (kept.hashes[scored] < further.stop)
    widths = np.minimum(kept.cutoffs, cutoff)[state.class_index.ids[:-1]] + len(further)
    at = listed[scored]
    known = KnownScores(
        rounded(every_score[at]),
        numbers[at],
        nearest[at],
        repeats[at],
        pooled[at],
        1 / widths,
        least_p,
        reach,
    )
    found = Calibration(head, penalties, bound, offsets - lifts, lead_cap, reference, named, basis, known)
    return _with_further(found, state, rows, further) if further else found


def score_rows(
    calibration: Calibration,
    state: ModelState,
    hits: np.ndarray,
    block: np.ndarray,
    encoded: Encoded,
    penalties: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's nearest class, its score, and whether it is ruled out."""
    head = calibration.head
    evidence = (
        matching_evidence(state, hits, encoded)
        if head is None
        else head.weigh(state, hits, encoded.features)[0]
    )
    ruled_out = is_out_of_bounds(calibration.bound, block, encoded) | ~evidence.matched
    deductions = calibration.offsets[evidence.nearest] + penalties
    return (
        evidence.nearest,
        evidence.score(deductions, calibration.lead_cap, ruled_out, state.plan.recipe),
        ruled_out,
    )


def _further_hashes(state: ModelState, rows: CalibrationRows, cutoff: int) -> range:
    """The hashes of kept rows that are past what calibration uses, and had no part in the encoding."""
    most = state.plan.recipe.most_calibration_rows
    if len(rows.kept) == len(state.kept_rows) or (rows.repeats > 1).any():
        return range(0)
    start = max(int(rows.kept.hashes[most - 1]) + 1, cutoff)
    return range(start, min(state.plan.held_out_below, int(rows.kept.cutoffs.min())))


def _with_further(found: Calibration, state: ModelState, rows: CalibrationRows, hashes: range) -> Calibration:
    """Add the known scores of kept rows with these ``hashes``. They are new to all but the counts."""
    kept, index = state.kept_rows, state.class_index
    numbers = index.number_of_id[kept.ids]
    wanted = (hashes.start <= kept.hashes) & (kept.hashes < hashes.stop) & (numbers < len(index.classes))
    order = np.lexsort((numbers, kept.hashes))
    order = order[(wanted & ~np.isin(kept.hashes, rows.kept.hashes))[order]]
    known = found.known
    for span in spans(len(order), state.plan.encoder.rows_to_read(index.size)):
        part = kept.select(order[slice(*span)])
        encoded = state.plan.encoder.encode(part.rows)
        hits = state.held_out_hits(encoded.levels, part.ids, part.copies, part.groups)
        penalties = found.penalties.of(part.rows, encoded.features, state.plan)
        nearest, scores, _ = score_rows(found, state, hits, part.rows, encoded, penalties)
        known = known.plus(scores, index.number_of_id[part.ids], nearest)
    return found._replace(known=known)


def _needs_strangers(rows: CalibrationRows, n_classes: int, recipe: Recipe) -> bool:
    """Whether too few rows have company for the usual rate, and more classes than that have none."""
    n_scorable, sizes = rows.repeats[rows.scorable].sum(), np.bincount(rows.numbers, minlength=n_classes)
    n_alone = np.count_nonzero(sizes[:n_classes]) - len(np.unique(rows.numbers[rows.scorable]))
    few = (n_scorable + 1) * recipe.usual_rate < 1
    return bool(recipe.strangers_rejected and few and n_alone > max(n_scorable, 1))


def _held_out(
    state: ModelState,
    rows: CalibrationRows,
    scored: np.ndarray,
    bound: OuterBound,
    work: Callable[[np.ndarray, Encoded, np.ndarray], tuple[np.ndarray, ...]],
    threads: int,
) -> list[np.ndarray]:
    """Which ``scored`` rows are out of bounds, then what ``work`` makes of their held-out hits."""
    owed = None if rows.kin is None else rows.hits_from_group(state, rows.kept.rows[:0], scored[:0])[scored]

    def run(span: tuple[int, int]) -> tuple[np.ndarray, ...]:
        part = rows.select(scored[slice(*span)])
        encoded = state.plan.encoder.encode(part.kept.rows)
        if owed is None:
            hits = state.held_out_hits(encoded.levels, part.kept.ids, part.left_out, part.kept.groups)
        else:
            hits = state.hits(encoded.levels)
            hits[np.arange(len(hits)), part.numbers] -= owed[slice(*span)]
        return is_out_of_bounds(bound, part.kept.rows, encoded), *work(hits, encoded, part.numbers)

    pieces = spans(len(scored), state.plan.encoder.rows_to_read(state.class_index.size), threads, 256) or [
        (0, 0)
    ]
    return [np.concatenate(parts) for parts in zip(*in_threads(run, pieces, threads), strict=True)]


def doubt_from_groups(scores: np.ndarray, groups: np.ndarray) -> float:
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
