"""Scoring the kept rows as if each, or its whole group, had not been learned."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from twisard.encoding.encoder import Encoded
from twisard.model.calibration_rows import Basis, CalibrationRows
from twisard.model.default.holding_out import fit_classifier, has_classifier
from twisard.model.default.strangers import stranger_reference
from twisard.model.p_values import KnownScores, ReferenceScores, rounded
from twisard.model.recipe import Recipe
from twisard.model.score.evidence import RULED_OUT, Evidence, is_out_of_bounds, matching_evidence
from twisard.model.score.outer_bound import OuterBound
from twisard.model.score.penalties import Penalties
from twisard.model.score.suspects import Suspects
from twisard.model.score.terms import Classifier
from twisard.model.state import ModelState
from twisard.native.threads import in_threads, spans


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

    @property
    def ranked(self) -> ReferenceScores:
        """The reference without its fitted part: the calibration rows' own scores."""
        n_fitted = len(self.reference.scores) - len(self.named)
        return ReferenceScores(self.reference.scores[n_fitted:], self.reference.shares[n_fitted:])


def calibrate(state: ModelState, threads: int) -> Calibration:
    """Fit all that the score needs besides the counts. The result doesn't depend on how the rows arrived."""
    plan, recipe, n_classes = state.plan, state.plan.recipe, len(state.class_index.classes)
    rows = CalibrationRows.of(state)
    classifies, basis = has_classifier(state), Basis.of(rows.kin, state.by_group is not None)
    kept, numbers, targeted = rows.kept, rows.numbers, rows.numbers < n_classes
    bound = OuterBound.fit(kept.rows[targeted], numbers[targeted], plan.encoder.channels.categorical, recipe)
    penalties, row_penalties = Penalties.fit(rows, state, is_detector=n_classes == 1 and not classifies)
    # Rows that shaped the views look closer than new rows will, and must not calibrate.
    cutoff, most = plan.held_out_below, min(len(kept), recipe.most_calibration_rows)
    if classifies and most >= recipe.fewest_to_spare and rows.kin is None:
        cutoff = min(cutoff, int(kept.hashes[most // 2]))
    elif len(kept) > most:
        cutoff = min(cutoff, int(kept.hashes[most - 1]))
    calibrating = rows.scorable & (kept.hashes < cutoff)

    # A class with few calibration rows needs all that it has, to tell how it scores.
    sizes = np.bincount(numbers[calibrating], minlength=n_classes + 1)[numbers]
    listed = calibrating | rows.scorable & (sizes < recipe.assured_rows)
    scored, hits_of = np.flatnonzero(listed if classifies else rows.scorable), held_out_hits(state, rows)
    classifier, suspects, reach = None, None, 0 if rows.kin is None else rows.kin.reach
    if classifies:
        classifier, evidence, own = fit_classifier(state, rows, calibrating, scored, hits_of, threads)
    else:
        suspects, evidence, own = _match(state, rows, scored, hits_of, row_penalties, threads)
    if (on_strangers := _needs_strangers(rows, n_classes, recipe)) or not calibrating.any():
        reference = ReferenceScores.of(np.empty(0), np.empty(0))
        if on_strangers and classifier is not None:
            reference, basis = stranger_reference(state, rows, classifier), Basis.STRANGERS
        known = KnownScores.none(n_classes, reach)
        offsets = np.zeros(n_classes)
        return Calibration(
            classifier, None, penalties, bound, offsets, 0.0, reference, scored[:0], basis, known
        )

    cells, channels = kept.rows[scored], plan.encoder.channels
    ruled_out = bound.crossed(cells) | channels.too_empty(cells) | ~evidence.matched
    numbers, calibrating, repeats = numbers[scored], calibrating[scored], rows.repeats[scored]
    nearest, counted = evidence.nearest, calibrating | classifies & (sizes[scored] < recipe.fewest_shaping)
    if classifies:  # A row that is named wrongly tells nothing of how tight either class is.
        counted &= (nearest == numbers) & evidence.matched
    offsets, row_offsets, spread = _class_offsets(own, numbers, nearest, counted, n_classes, recipe)
    lead_cap, weights = recipe.lead_cap * spread, 1 / np.minimum(kept.cutoffs, cutoff)[kept.ids[scored]]
    every_score = evidence.score(row_offsets + row_penalties[scored], lead_cap, ruled_out)
    scores, least_p = every_score[calibrating], 0.0
    if basis in (Basis.GROUPS, Basis.SERIES):
        least_p = min(doubt_from_groups(scores, rows.units[scored][calibrating]), recipe.most_group_doubt)
    reference = ReferenceScores.of(scores, weights[calibrating], repeats[calibrating], least_p)
    reference = reference.with_tail(recipe.tail_rows_fitted, recipe.tail_prior, RULED_OUT)
    named = np.where((nearest == numbers) & ~ruled_out, numbers, ~numbers)
    named = named[calibrating][np.argsort(scores, kind="stable")]
    further = _further_hashes(state, rows, cutoff) if basis == Basis.ROWS and suspects is None else range(0)
    pooled = calibrating | (further.start <= kept.hashes[scored]) & (kept.hashes[scored] < further.stop)
    widths = np.minimum(kept.cutoffs, cutoff)[state.class_index.ids[:-1]] + len(further)
    by_row = (
        rounded(every_score),
        rounded(np.nan_to_num(evidence.confidence)),
        numbers,
        nearest,
        repeats,
        pooled,
    )
    scores, confidences, classes, nearest, repeats, pooled = (each[listed[scored]] for each in by_row)
    known = KnownScores(scores, confidences, classes, nearest, repeats, pooled, 1 / widths, least_p, reach)
    found = Calibration(
        classifier, suspects, penalties, bound, offsets, lead_cap, reference, named, basis, known
    )
    return _with_further(found, state, rows, further) if further else found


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
        None if rows.kin is None else rows.hits_from_group(state, rows.kept.rows[:0], rows.numbers[:0])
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
) -> tuple[Suspects | None, Evidence, np.ndarray]:
    """Without a classifier: the suspects, the evidence on the ``scored`` rows, and their matching."""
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
    return suspects, Evidence(*fields), matching


def _class_offsets(
    own: np.ndarray,
    numbers: np.ndarray,
    nearest: np.ndarray,
    counted: np.ndarray,
    n_classes: int,
    recipe: Recipe,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Each class's typical support, the same for each row, and the spread of support about it.

    Without these a tight class would outscore a loose one, which would bear every false rejection. ``own`` is
    each row's held-out support in its class ``numbers``. Only the ``counted`` rows count.
    """
    if not counted.any():
        return np.zeros(n_classes), np.zeros(len(own)), 0.0
    # A small class's typical support is drawn toward that of all classes.
    totals = np.bincount(numbers[counted], own[counted], n_classes) + recipe.prior_rows * own[counted].mean()
    sizes = np.bincount(numbers[counted], minlength=n_classes) + recipe.prior_rows
    typical = totals / sizes
    # A row can't lower the offset that it is scored with. It may raise it, or the many rows that match in
    # every RAM would each score a hair above a new row that does the same.
    without_row = np.where(
        counted & (nearest == numbers), (totals[numbers] - own) / (sizes[numbers] - 1), -np.inf
    )
    spread = float(np.std((own - typical[numbers])[counted]))
    return (
        recipe.class_weight * typical,
        recipe.class_weight * np.maximum(typical[nearest], without_row),
        spread,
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
        evidence, scores, _ = score_rows(found, state, hits, part.rows, encoded, penalties)
        known = known.plus(
            scores, np.nan_to_num(evidence.confidence), index.number_of_id[part.ids], evidence.nearest
        )
    return found._replace(known=known)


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
