"""Calibrating a default model: its groups of dependent rows, one cross-fit over them, and the ranks."""

from dataclasses import replace

import numpy as np

from twisard.model.calibration.figures import Figures, quantiles
from twisard.model.calibration.fitted import Calibration, score_new_rows, score_rows
from twisard.model.calibration.folds import (
    fit_classifier,
    has_classifier,
    held_out_hits,
    match_held_out,
)
from twisard.model.calibration.impostors import impostor_reference
from twisard.model.calibration.offsets import class_offsets
from twisard.model.calibration.p_values import KnownScores, ReferenceScores, rounded
from twisard.model.calibration.persistence import measure_persistence
from twisard.model.calibration.ranking import ranked, units_of_recent
from twisard.model.calibration.recent import FEWEST_RECENT, positions_in, recent_rows
from twisard.model.calibration.rows import Basis, CalibrationRows
from twisard.model.kept_rows import KeptRows
from twisard.model.recipe import Recipe
from twisard.model.score.evidence import RULED_OUT
from twisard.model.score.outer_bound import OuterBound
from twisard.model.score.penalties import Penalties
from twisard.model.state import ModelState
from twisard.native.threads import spans

_MOST_FOLDED = 5000
"""Among more rows one row hardly moves a landmark, so one head will do to find the doubted labels."""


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


def held_out_classes(state: ModelState, threads: int) -> tuple[KeptRows, np.ndarray, np.ndarray]:
    """The kept rows that can be held out, the class number that each then gets, and the confidence in it."""
    recipe = replace(state.plan.recipe, most_calibration_rows=len(state.kept_rows))
    state = state.view(plan=state.plan._replace(recipe=recipe))
    rows = CalibrationRows.of(state)
    scored, hits_of = np.flatnonzero(rows.scorable), held_out_hits(state, rows)
    if has_classifier(state):
        # A head is fitted again for each fold of the rows that are marked as calibrating.
        folded = rows.scorable & (len(rows.kept) <= _MOST_FOLDED)
        plan = state.plan._replace(recipe=replace(recipe, fewest_to_spare=_MOST_FOLDED + 1))
        held_out = fit_classifier(state.view(plan=plan), rows, folded, scored, hits_of, threads)[1]
    else:
        held_out = match_held_out(state, rows, scored, hits_of, np.zeros(len(rows.kept)), threads)[1]
    return rows.kept.select(scored), held_out.evidence.nearest, held_out.evidence.confidence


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
        suspects, held_out = match_held_out(state, rows, scored, hits_of, row_penalties, threads)

    evidence, cells, numbers = held_out.evidence, kept.rows[scored], numbers[scored]
    ruled_out = bound.crossed(cells) | plan.encoder.channels.too_empty(cells) | ~evidence.matched
    counted = calibrating[scored] | classifies & (sizes[scored] < recipe.fewest_shaping)
    if classifies:  # A row that is named wrongly or ruled out tells nothing of how tight a class is.
        counted &= (evidence.nearest == numbers) & ~ruled_out
    offsets, row_offsets, spread = class_offsets(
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
        persistence=measure_persistence(scores, numbers, kept.places[scored], rows.lag > 0),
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
    ).select(np.argsort(order))
    order = np.sort(order)
    return known, units_of_recent(found, order, None if state.by_group is None else recent.groups[order])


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
