"""Calibrating a default model: its groups of dependent rows, one cross-fit over them, and the ranks."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from twisard.encoding.encoder import Encoded
from twisard.model.calibration.figures import Figures, noise_rows, quantiles
from twisard.model.calibration.folds import CrossFit, fit_classifier, has_classifier
from twisard.model.calibration.groups import STRETCHES
from twisard.model.calibration.impostors import impostor_reference
from twisard.model.calibration.p_values import KnownScores, ReferenceScores, rounded
from twisard.model.calibration.recent import FEWEST_RECENT, positions_in, recent_rows
from twisard.model.calibration.rows import Basis, CalibrationRows
from twisard.model.kept_rows import KeptRows
from twisard.model.recipe import Recipe
from twisard.model.score.evidence import RULED_OUT, Evidence, is_out_of_bounds, matching_evidence
from twisard.model.score.outer_bound import OuterBound
from twisard.model.score.penalties import Penalties
from twisard.model.score.suspects import Suspects
from twisard.model.score.terms import Classifier
from twisard.model.state import ModelState
from twisard.native.threads import in_threads, spans

_NOISE_CAUGHT = 0.7
"""A threshold that too few rows can justify still rejects this share of random rows."""
_RANGE_ROWS = 2048
"""Random rows are drawn within the ranges of so many kept rows."""


class Calibration(NamedTuple):
    """``evidence - class offset - penalties``, ranked among the held-out scores of known rows."""

    classifier: Classifier | None
    """None where the matching alone is the evidence."""
    suspects: Suspects | None
    penalties: Penalties
    bound: OuterBound
    offsets: np.ndarray
    """(classes,): makes up for a class's being tighter or looser than the others."""
    lead_cap: float
    reference: ReferenceScores
    n_rows: int
    least_rank: float
    """How many rows the reference ranks, and the least p-value that is not from its fitted tail."""
    basis: Basis
    known: KnownScores
    figures: Figures = Figures()
    max_size: int | None = None
    n_rams: int | None = None
    """The size that it was made to fit, if any, and how many of the state's first RAMs had room."""

    def answering(self, state: ModelState) -> ModelState:
        """As much of the state as this scores with."""
        return state if self.n_rams is None else state.first(self.n_rams)

    @property
    def has_confidence(self) -> bool:
        """Whether it gives probabilities, as those from before format 3 don't."""
        return len(self.offsets) == 1 or (
            self.classifier is not None and self.classifier.layer.has_probabilities
        )

    def hits(self, state: ModelState, encoded: Encoded) -> np.ndarray:
        """The hits of new rows, less those that suspects can't vouch for."""
        hits = state.hits(encoded.levels)
        if self.suspects is not None:
            hits[:, 0] = self.suspects.capped(hits[:, 0], encoded.levels)
        return hits


def calibrate(state: ModelState, threads: int) -> Calibration:
    """Fit all that the score needs besides the counts, and rank the held-out scores of known rows."""
    rows = CalibrationRows.of(state)
    found = _calibrate(state, rows, threads)
    if found.basis in (Basis.ROWS, Basis.STRANGERS) or not _has_failed(found.known):
        return found
    # The groups are so unlike each other that no threshold could hold for a new one. Single rows give one.
    recipe = replace(state.plan.recipe, significance=0.0)
    state = state.view(by_group=None, plan=state.plan._replace(recipe=recipe))
    return _calibrate(state, CalibrationRows.of(state), threads)


def _has_failed(known: KnownScores) -> bool:
    """Whether most held-out rows are ruled out, or there are none, so that they can set no threshold."""
    return bool(known.masses[known.scores > RULED_OUT].sum() <= known.masses.sum() / 2)


def _calibrate(state: ModelState, rows: CalibrationRows, threads: int) -> Calibration:
    plan, recipe, n_classes = state.plan, state.plan.recipe, len(state.class_index.classes)
    classifies, basis = has_classifier(state), Basis.of(rows.dependent, state.by_group is not None)
    kept, numbers, targeted = rows.kept, rows.numbers, rows.numbers < n_classes
    bound = OuterBound.fit(kept.rows[targeted], numbers[targeted], plan.encoder.channels.categorical, recipe)
    penalties, row_penalties = Penalties.fit(rows, state, is_detector=n_classes == 1 and not classifies)
    cutoff, usable = _cutoff(state, rows, classifies), rows.scorable & rows.fair
    calibrating = usable & (kept.hashes < cutoff)
    # A class with few calibration rows needs all that it has, to tell how it scores.
    sizes = np.bincount(numbers[calibrating], minlength=n_classes + 1)[numbers]
    listed = calibrating | usable & (sizes < recipe.assured_rows)
    scored = np.flatnonzero(listed | rows.scorable & rows.recent if classifies else rows.scorable)
    classifier, suspects, hits_of = None, None, held_out_hits(state, rows)
    if classifies:
        classifier, held_out = fit_classifier(
            state, rows, calibrating | rows.recent, scored, hits_of, threads
        )
    else:
        suspects, held_out = _match(state, rows, scored, hits_of, row_penalties, threads)

    evidence, cells, numbers = held_out.evidence, kept.rows[scored], numbers[scored]
    ruled_out = bound.crossed(cells) | plan.encoder.channels.too_empty(cells) | ~evidence.matched
    counted = calibrating[scored] | classifies & (sizes[scored] < recipe.fewest_shaping)
    if classifies:  # A row that is named wrongly or ruled out tells nothing of how tight a class is.
        counted &= (evidence.nearest == numbers) & ~ruled_out
    offsets, row_offsets, spread = _class_offsets(
        held_out.support, evidence.nearest, numbers, counted, n_classes, recipe
    )
    scores = evidence.score(row_offsets + row_penalties[scored], recipe.lead_cap * spread, ruled_out)
    figures = Figures(
        quantiles(held_out.hidden) if len(held_out.hidden) else Figures().unknown_p_values,
        held_out.full_matches,
        int(kept.copies.max()),
        int(np.count_nonzero(np.isin(kept.hashes[~rows.fair], state.fair.unfair))),
    )
    nothing = ReferenceScores.of(np.empty(0), np.empty(0))
    found = Calibration(
        classifier, suspects, penalties, bound, offsets, recipe.lead_cap * spread, nothing, 0, 1.0, basis,
        KnownScores.none(n_classes, rows.lag), figures,
    )  # fmt: skip

    further = _further_hashes(state, rows, cutoff) if basis == Basis.ROWS and suspects is None else range(0)
    hashes, confidences = kept.hashes[scored], rounded(np.nan_to_num(evidence.confidence))
    pooled = calibrating[scored] | (further.start <= hashes) & (hashes < further.stop) & usable[scored]
    widths = np.minimum(kept.cutoffs, cutoff)[state.class_index.ids[:-1]]
    # A family of near copies stands for one new row, so a class weighs as much as it has families.
    shares = _share_of_originals(rows)[:n_classes]
    known = KnownScores(
        scores,
        confidences,
        numbers,
        evidence.nearest,
        rows.repeats[scored],
        pooled,
        shares / (widths + len(further)),
    )
    if (recent := recent_rows(state)) is not None and (
        own := _recent_scores(found, state, rows, scored, known, recent)
    ):
        # A class that was learned since has no recent rows, and its own rate rests on its training rows.
        later = known.select(listed[scored] & ~np.isin(numbers, own[0].classes))
        return ranked(found, state, own[0], own[1], replace(later, pooled=later.pooled & False))
    if _needs_strangers(rows, n_classes, recipe) and classifier is not None:
        reference = impostor_reference(state, rows, classifier)
        return found._replace(offsets=offsets * 0, lead_cap=0.0, reference=reference, basis=Basis.STRANGERS)
    if not calibrating.any():
        return found
    by_row = rows.dependent.families if rows.dependent and not rows.lag else rows.units
    units = None if basis == Basis.ROWS else by_row[scored][calibrating[scored]]
    found = ranked(found, state, replace(known.select(calibrating[scored]), weights=shares / widths), units)
    known = replace(
        known.select(listed[scored]).in_single_precision(),
        least_p=found.known.least_p,
        autocorrelation_length=rows.lag,
    )
    return _with_further(found._replace(known=known), state, rows, further)


def _share_of_originals(rows: CalibrationRows) -> np.ndarray:
    """For each class number, its families of near copies as a share of its rows that are in one."""
    size = len(rows.kept.cutoffs) + 1
    if rows.dependent is None:
        return np.ones(size)
    counts = (
        np.bincount(rows.numbers, each, size).clip(1)
        for each in (rows.dependent.originals, rows.dependent.families >= 0)
    )
    return np.asarray(np.divide(*counts))


def _cutoff(state: ModelState, rows: CalibrationRows, classifies: bool) -> int:
    """The hash below which rows calibrate. Those that shaped the views look closer than new rows will."""
    recipe, hashes = state.plan.recipe, rows.kept.hashes
    most = min(len(hashes), recipe.most_calibration_rows)
    if classifies and most >= recipe.fewest_to_spare and rows.dependent is None:
        return min(state.plan.held_out_below, int(hashes[most // 2]))
    return (
        min(state.plan.held_out_below, int(hashes[most - 1]))
        if len(hashes) > most
        else state.plan.held_out_below
    )


def ranked(
    calibration: Calibration,
    state: ModelState,
    known: KnownScores,
    units: np.ndarray | None,
    others: KnownScores | None = None,
) -> Calibration:
    """The third step: the same score, ranked among ``known`` scores, which are still in double precision.

    ``units`` numbers each row's group or stretch of time, unless the rows are independent. ``others`` are
    more known scores, for class rates alone.
    """
    recipe, lag, least_p = state.plan.recipe, calibration.known.autocorrelation_length, 0.0
    if known.recent and calibration.classifier is not None:
        # Drift costs a tight class the most, and its rows would drag the threshold down for all the others.
        inside = known.scores > RULED_OUT
        counted = inside & (known.nearest == known.classes)
        shifts, by_row, _ = _class_offsets(
            known.scores, known.nearest, known.classes, counted, len(known.weights), recipe
        )
        calibration = calibration._replace(offsets=calibration.offsets + shifts - shifts.mean())
        known = replace(known, scores=known.scores - (by_row - shifts.mean()) * inside)
        others = others and replace(others, scores=others.scores - (shifts - shifts.mean())[others.nearest])
    if units is not None:  # A short series has only so many rows that are independent of each other.
        n_rows = len(units) if known.recent else state.n_rows
        least_p = min(
            max(doubt_from_groups(known.scores, units), lag / (n_rows + lag)), recipe.most_group_doubt
        )
    ranks = ReferenceScores.of(known.scores, known.weights[known.classes], known.repeats, least_p)
    noise, figures = _noise_scores(calibration, state), calibration.figures
    noise_level = np.quantile(noise, _NOISE_CAUGHT) if len(noise) else -np.inf
    reference, least_rank = ranks.for_thresholds(float(noise_level), recipe)
    if len(noise) and len(calibration.offsets) == 1:
        figures = figures._replace(unknown_p_values=quantiles(reference.p_values(noise, noise < RULED_OUT)))
    return calibration._replace(
        reference=reference,
        n_rows=len(known.scores),
        least_rank=least_rank,
        basis=Basis.ROWS if calibration.basis == Basis.STRANGERS else calibration.basis,
        known=replace(
            known.followed_by(others).in_single_precision(), least_p=least_p, autocorrelation_length=lag
        ),
        figures=figures,
    )


def _noise_scores(calibration: Calibration, state: ModelState) -> np.ndarray:
    """The scores of random rows within the columns' ranges. A model without its state has none."""
    if state.missing_state or not state.plan.recipe.tail_prior:
        return np.empty(0)
    kept = state.kept_rows.select(np.arange(len(state.kept_rows)) < _RANGE_ROWS)
    cells = kept.rows[np.lexsort((state.class_index.number_of_id[kept.ids], kept.hashes))]
    return score_new_rows(calibration, state, noise_rows(cells, state.plan.encoder.channels.categorical))[1]


def _recent_scores(
    found: Calibration,
    state: ModelState,
    rows: CalibrationRows,
    scored: np.ndarray,
    held_out: KnownScores,
    recent: KeptRows,
) -> tuple[KnownScores, np.ndarray | None] | None:
    """The scores of the ``recent`` rows, and their units, or None if too few of them can be held out.

    Those that were learned have their ``held_out`` scores, and the others are scored as new rows.
    """
    at, position = positions_in(rows.kept, recent), np.full(len(rows.kept), -1)
    position[scored] = np.arange(len(scored))
    is_new = (at < 0) | ~rows.recent[at] | (recent.copies == 0) & (rows.repeats > 1).any()
    old, new = np.flatnonzero(~is_new & (position[at] >= 0)), np.flatnonzero(is_new)
    if len(old) + len(new) < FEWEST_RECENT:
        return None
    known, order = held_out.select(position[at[old]]), np.append(old, new)
    for span in spans(len(new), state.plan.encoder.rows_to_read(state.class_index.size)):
        evidence, scores, _ = score_new_rows(found, state, recent.rows[new[slice(*span)]])
        known = known.plus(scores, evidence.confidence, evidence.nearest, evidence.nearest)
    known = KnownScores.of_recent(
        known.scores,
        known.confidences,
        state.class_index.number_of_id[recent.ids[order]],
        known.nearest,
        len(found.offsets),
    )
    return known, units_of_recent(found, order, None if state.by_group is None else recent.groups[order])


def units_of_recent(
    calibration: Calibration, positions: np.ndarray, groups: np.ndarray | None
) -> np.ndarray | None:
    """The groups of recent rows or, in a series, their stretches of time. None if each row stands alone."""
    if groups is None and calibration.known.autocorrelation_length:
        return np.asarray(positions * STRETCHES // (positions.max() + 1))
    return groups


def score_new_rows(
    calibration: Calibration, state: ModelState, block: np.ndarray, encoded: Encoded | None = None
) -> tuple[Evidence, np.ndarray, np.ndarray]:
    """:func:`score_rows` of rows that are not left out of anything."""
    encoded = encoded or state.plan.encoder.encode(block)
    penalties = calibration.penalties.of(block, encoded.features, state.plan)
    return score_rows(calibration, state, calibration.hits(state, encoded), block, encoded, penalties)


def score_rows(
    calibration: Calibration,
    state: ModelState,
    hits: np.ndarray,
    block: np.ndarray,
    encoded: Encoded,
    penalties: np.ndarray,
) -> tuple[Evidence, np.ndarray, np.ndarray]:
    """The evidence on each row, its score, and whether it is ruled out."""
    if calibration.classifier is None:
        evidence = matching_evidence(state, hits, encoded)
    else:
        evidence = calibration.classifier.weigh(state, hits, encoded.features)
    ruled_out = is_out_of_bounds(calibration.bound, block, encoded) | ~evidence.matched
    deductions = calibration.offsets[evidence.nearest] + penalties
    return evidence, evidence.score(deductions, calibration.lead_cap, ruled_out), ruled_out


def held_out_hits(state: ModelState, rows: CalibrationRows) -> Callable[[np.ndarray], np.ndarray]:
    """A function from rows' positions to their hits, had each and its dependent rows not been learned."""
    from_group = (
        None if rows.dependent is None else rows.hits_from_group(state, rows.kept.rows[:0], rows.numbers[:0])
    )

    def hits_of(positions: np.ndarray) -> np.ndarray:
        kept = rows.kept.select(positions)
        levels = state.plan.encoder.encode(kept.rows).levels
        if from_group is None:
            return state.held_out_hits(levels, kept.ids, rows.left_out[positions], kept.groups)
        hits = state.hits(levels)
        hits[np.arange(len(hits)), rows.numbers[positions]] -= from_group[positions]
        return hits

    return hits_of


def _match(
    state: ModelState,
    rows: CalibrationRows,
    scored: np.ndarray,
    hits_of: Callable[[np.ndarray], np.ndarray],
    penalties: np.ndarray,
    threads: int,
) -> tuple[Suspects | None, CrossFit]:
    """The second step without a classifier: the suspects, and what matching makes of the ``scored`` rows."""
    encoder, suspects = state.plan.encoder, None
    pieces = [
        slice(*span)
        for span in spans(len(scored), encoder.rows_to_read(state.class_index.size), threads, 256)
    ]
    hits = in_threads(lambda piece: hits_of(scored[piece]), pieces or [slice(0)], threads)
    if len(state.plan.suspects) and len(scored):
        suspects, capped = Suspects.fit(
            state, rows.select(scored), np.concatenate([each[:, 0] for each in hits]), penalties[scored]
        )
        for piece, own in zip(pieces, hits, strict=True):
            own[:, 0] = capped[piece]
    found = []
    for piece, own in zip(pieces or [slice(0)], hits, strict=True):
        encoded = encoder.encode(rows.kept.rows[scored[piece]])
        matching = own[np.arange(len(own)), rows.numbers[scored[piece]]] / state.plan.wiring.n_rams
        found.append((matching, *matching_evidence(state, own, encoded)))
    matching, *fields = map(np.concatenate, zip(*found, strict=True))
    return suspects, CrossFit(
        Evidence(*fields), matching, np.count_nonzero(matching == 1) / max(len(scored), 1)
    )


def _class_offsets(
    own: np.ndarray,
    nearest: np.ndarray,
    numbers: np.ndarray,
    counted: np.ndarray,
    n_classes: int,
    recipe: Recipe,
) -> tuple[np.ndarray, np.ndarray, float]:
    """What is taken off each class's scores, the same for each row, and the spread of support in a class.

    Without these a loose class would bear every false rejection, and anything would pass for a tight one. So
    the offsets even out the classes' mean support and, where there are rows enough, its quantile at the usual
    rate. Only the ``counted`` rows count, whose classes are ``numbers`` and whose support is ``own``.
    """
    if not counted.any():
        return np.zeros(n_classes), np.zeros(len(own)), 0.0
    n_rows, has_terms = np.bincount(numbers[counted], minlength=n_classes), not recipe.matching_alone
    # A mean of few rows is drawn toward that of all classes. That of a class far smaller than the others is
    # drawn less, since its support really is lower.
    priors = (recipe.prior_rows * (n_rows / max(np.median(n_rows), 1)) ** has_terms).clip(
        1, recipe.prior_rows
    )
    totals, sizes = (
        np.bincount(numbers[counted], own[counted], n_classes) + priors * own[counted].mean(),
        n_rows + priors,
    )
    typical = totals / sizes
    # A row can't lower the offset that it is scored with. It may raise it, or the many rows that match in
    # every RAM would each score a hair above a new row that does the same.
    is_own = counted & (nearest == numbers)
    without_row = np.where(is_own, (totals[numbers] - own) / (sizes[numbers] - is_own), -np.inf)
    residuals, tails = (own - typical[numbers])[counted], np.zeros(n_classes)
    if n_classes > 1 and has_terms:
        rising = residuals[np.lexsort((residuals, numbers[counted]))]
        lows = (
            (np.cumsum(n_rows) - n_rows + n_rows * recipe.usual_rate)
            .astype(np.int64)
            .clip(max=len(rising) - 1)
        )
        trust = 1 - recipe.small_class / n_rows.clip(recipe.small_class)
        tails = (rising[lows] - np.quantile(residuals, recipe.usual_rate)) * trust
    # A loose class is forgiven only part of its lower support. A tight one with many rows is held to it all.
    middle = np.median((typical + tails)[numbers[counted]]) if n_classes > 1 and has_terms else np.inf
    tightness = (typical + tails - middle).clip(0) * (n_rows >= recipe.assured_rows)
    shifts = recipe.class_weight * tails + (1 - recipe.class_weight) * tightness
    by_row = recipe.class_weight * np.maximum(typical[nearest], without_row) + shifts[nearest]
    return recipe.class_weight * typical + shifts, by_row, float(np.std(residuals))


def _further_hashes(state: ModelState, rows: CalibrationRows, cutoff: int) -> range:
    """The hashes of kept rows that are past what calibration uses, and had no part in the encoding."""
    most = state.plan.recipe.most_calibration_rows
    if len(state.kept_rows) <= most or rows.recent.any() or (rows.repeats > 1).any():
        return range(0)
    start = max(int(rows.kept.hashes[most - 1]) + 1, cutoff)
    return range(start, min(state.plan.held_out_below, int(rows.kept.cutoffs.min())))


def _with_further(found: Calibration, state: ModelState, rows: CalibrationRows, hashes: range) -> Calibration:
    """Add the known scores of kept rows with these ``hashes``. They are new to all but the counts."""
    if not hashes:
        return found
    kept, index = state.kept_rows, state.class_index
    numbers = index.number_of_id[kept.ids]
    wanted = (hashes.start <= kept.hashes) & (kept.hashes < hashes.stop) & (numbers < len(index.classes))
    order = np.lexsort((numbers, kept.hashes))
    order = order[(wanted & ~np.isin(kept.hashes, np.append(rows.kept.hashes, state.fair.unfair)))[order]]
    known = found.known
    for span in spans(len(order), state.plan.encoder.rows_to_read(index.size)):
        part = kept.select(order[slice(*span)])
        encoded = state.plan.encoder.encode(part.rows)
        hits = state.held_out_hits(encoded.levels, part.ids, part.copies, part.groups)
        penalties = found.penalties.of(part.rows, encoded.features, state.plan)
        evidence, scores, _ = score_rows(found, state, hits, part.rows, encoded, penalties)
        known = known.plus(scores, evidence.confidence, index.number_of_id[part.ids], evidence.nearest)
    return found._replace(known=known.in_single_precision())


def _needs_strangers(rows: CalibrationRows, n_classes: int, recipe: Recipe) -> bool:
    """Whether too few rows have company for the usual rate, and more classes than that have none."""
    n_scorable, sizes = rows.repeats[rows.scorable].sum(), np.bincount(rows.numbers, minlength=n_classes)
    n_alone = np.count_nonzero(sizes[:n_classes]) - len(np.unique(rows.numbers[rows.scorable]))
    few = (n_scorable + 1) * recipe.usual_rate < 1
    return bool(recipe.strangers_rejected and few and n_alone > max(n_scorable, 1))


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
