"""The second step of calibration: fitting the terms and the layer, and scoring each calibration row
as if none of them had seen it or its group.

The counts and the regression can leave a row out in closed form, and each tree has rows that it never saw.
The metric and the landmarks have neither. A large table spares its calibration rows from those. A small one
can't, and fits them again for each of a few folds. So does a table with groups or dependent rows, whose folds
stay out of the regression too.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from twisard.encoding.channels import FEWEST_IN_MEAN
from twisard.model.calibration.figures import hidden_class_p_values
from twisard.model.calibration.groups import FOLDS
from twisard.model.calibration.rows import CalibrationRows
from twisard.model.kept_rows import run_starts
from twisard.model.score.evidence import RULED_OUT, Evidence, matching_evidence
from twisard.model.score.forest import grow_forest
from twisard.model.score.head import NO_CLOSENESS, Head, LeftOut
from twisard.model.score.head_fitting import FittedHead, fit_head
from twisard.model.score.layer import (
    CLOSENESS,
    MATCHING,
    VOTES,
    Layer,
    fit_layer,
    smallest_weight,
    trust_in_matching,
)
from twisard.model.score.metric import choose_shrinkage
from twisard.model.score.suspects import Suspects
from twisard.model.score.terms import Classifier
from twisard.model.state import ModelState
from twisard.native.threads import in_threads, spans
from twisard.table.sampling import ALL, ranks_within

_BLOCK = 1024
"""Rows that are left out of a head in one call, and given to one thread."""
_NEARLY_ALL = 0.95
"""The few calibration rows that small classes can't spare flatter the rate by too little to matter."""
_LAYER_CELLS, _FEWEST_LAYER_ROWS = 2**16, 2048
"""The layer's five weights are fitted to so many rows times classes, or so many rows if that is more."""

HeldOutHits = Callable[[np.ndarray], np.ndarray]
"""From positions among the calibration rows to those rows' held-out hits."""


def has_classifier(state: ModelState) -> bool:
    """Whether there is anything to tell apart. If not, or in a model from format 1, matching is the score."""
    index, recipe = state.class_index, state.plan.recipe
    n_rivals = int(np.count_nonzero(state.kept_rows.ids == index.ids[-1]))
    return not recipe.matching_alone and (len(index.classes) > 1 or n_rivals >= FEWEST_IN_MEAN)


class CrossFit(NamedTuple):
    """What the second step finds for each row that it scores."""

    evidence: Evidence
    support: np.ndarray
    """The part of its score that varies with how tight its nearest class is."""
    full_matches: float
    """The share of the rows that match in every RAM."""
    hidden: np.ndarray = np.empty(0)
    """The p-values of some of the rows, had their classes been unknown."""


def held_out_hits(state: ModelState, rows: CalibrationRows) -> HeldOutHits:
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


def match_held_out(
    state: ModelState,
    rows: CalibrationRows,
    scored: np.ndarray,
    hits_of: HeldOutHits,
    penalties: np.ndarray,
    threads: int,
) -> tuple[Suspects | None, CrossFit]:
    """For a model without a classifier: the suspects, and what matching makes of the ``scored`` rows."""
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


def fit_classifier(
    state: ModelState,
    rows: CalibrationRows,
    calibrating: np.ndarray,
    scored: np.ndarray,
    hits_of: HeldOutHits,
    threads: int,
) -> tuple[Classifier, CrossFit]:
    """The classifier, and what it makes of the rows at the positions ``scored``.

    The rows marked ``calibrating`` are among those.
    """
    recipe, n_classes = state.plan.recipe, len(state.class_index.classes)
    sizes = np.bincount(rows.numbers, rows.repeats, n_classes)[:n_classes]
    layer, head, parts = _prior_layer(state, rows, sizes), None, list(_parts(None, np.arange(len(scored))))
    # In discrete data a class may have just one or two distinct rows, which a landmark would give away.
    if (rows.repeats == 1).all() and sizes.all() and (recipe.closeness_weight or recipe.ridge_weight):
        head, parts = _hold_out_heads(state, rows, calibrating, scored)
    forest, tree_weights = None, None
    if recipe.has_forest and n_classes > 1 and len(scored) * recipe.usual_rate >= 1:
        forest, held_out = grow_forest(rows, state.plan.encoder.channels, recipe)
        chosen = held_out[:, scored] & (held_out[:, scored].cumsum(axis=0) <= recipe.n_trees)
        tree_weights = (chosen / np.maximum(chosen.sum(axis=0), 1)).astype(np.float32)

    def terms_of(wanted: np.ndarray, part: _Part) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The wanted rows of a part, as positions in ``scored``, and their terms, a chunk at a time."""
        own_head, members, left_out = part
        if not len(picked := np.flatnonzero(wanted[members])):
            return
        scoring, hits = Classifier(own_head, forest, layer), hits_of(scored[members[picked]])
        for chunk in scoring.chunks(len(picked)):
            at = members[picked[chunk]]
            own = left_out and LeftOut._make(field[picked[chunk]] for field in left_out)
            weights = None if tree_weights is None else np.ascontiguousarray(tree_weights[:, at])
            yield at, scoring.terms(state, hits[chunk], rows.scaled[scored[at]], own, weights)

    trust = trust_in_matching(sizes, len(state.plan.encoder.channels.categorical), recipe)
    numbers, sample = (
        rows.numbers[scored],
        _layer_rows(rows.numbers[scored], sizes, smallest_weight(trust, recipe)),
    )
    hidden = np.empty(0)
    if n_classes > 1 and (found := [each for part in parts for each in terms_of(sample, part)]):
        at, terms = map(np.concatenate, zip(*found, strict=True))
        placed = terms[np.arange(len(at)), CLOSENESS, numbers[at]] > NO_CLOSENESS
        if placed.any():
            layer = _fit_layer(
                state, layer, terms[placed], numbers[at[placed]], sizes, trust, forest is not None
            )
            hidden = hidden_class_p_values(layer, terms[placed], numbers[at[placed]], recipe)
    if not layer.logit_weights[VOTES]:
        forest = tree_weights = None

    nothing = np.zeros(len(scored))
    evidence = Evidence(numbers * 0, nothing + RULED_OUT, nothing.copy(), nothing > 0, nothing.copy())
    support, most_hits = nothing.copy(), nothing.copy()

    def weigh(part: _Part) -> None:
        for at, terms in terms_of(nothing == 0, part):
            own = layer.weigh(terms, Classifier(part[0], None, layer).rival(state))
            for whole, values in zip(evidence, own, strict=True):
                whole[at] = values
            support[at], most_hits[at] = layer.support(terms, own.nearest), terms[:, MATCHING].max(axis=1)

    in_threads(weigh, parts, threads)
    full_matches = np.count_nonzero(most_hits == state.plan.wiring.n_rams) / max(len(scored), 1)
    return Classifier(head, forest and forest.first(recipe.n_trees), layer), CrossFit(
        evidence, support, full_matches, hidden
    )


def _prior_layer(state: ModelState, rows: CalibrationRows, sizes: np.ndarray) -> Layer:
    plan = state.plan
    layer = Layer.prior(sizes, plan.wiring.n_rams, len(plan.encoder.channels.categorical), plan.recipe)
    layer.logit_weights[VOTES] = layer.score_weights[VOTES] = 0  # Until a forest has been seen to help.
    if (rows.repeats == 1).all() and len(rows.numbers) > FEWEST_IN_MEAN:
        return layer
    # In discrete data every row that recurs matches in full, and all are equally known. Two or three rows are
    # too few to show what closeness to expect. Either way the other terms only choose the class.
    return replace(layer, score_weights=np.array([1 / plan.wiring.n_rams, 0, 0, 0]), confidence_weight=0.0)


def _layer_rows(numbers: np.ndarray, sizes: np.ndarray, small: float) -> np.ndarray:
    """Which rows the layer is fitted to: from each class in proportion to the weight that it has there."""
    turns = (ranks_within(numbers) + 0.5) / np.maximum(sizes, small)[numbers]
    chosen = np.zeros(len(numbers), bool)
    chosen[np.argsort(turns, kind="stable")[: max(_LAYER_CELLS // len(sizes), _FEWEST_LAYER_ROWS)]] = True
    return chosen


def _fit_layer(
    state: ModelState,
    prior: Layer,
    terms: np.ndarray,
    numbers: np.ndarray,
    sizes: np.ndarray,
    trust: float,
    has_votes: bool,
) -> Layer:
    """The fitted layer. It has the votes only if they lower the held-out loss by enough to be worth it."""
    recipe, n_rams = state.plan.recipe, state.plan.wiring.n_rams
    without, loss = fit_layer(prior, terms, numbers, sizes, trust, n_rams, recipe)
    if not has_votes:
        return without
    usual = Layer.prior(sizes, 1, 1, recipe)
    logits, scores = prior.logit_weights.copy(), prior.score_weights.copy()
    logits[VOTES], scores[VOTES] = (
        usual.logit_weights[VOTES],
        usual.score_weights[VOTES] * (scores[CLOSENESS] > 0),
    )
    with_votes, lower = fit_layer(
        replace(prior, logit_weights=logits, score_weights=scores),
        terms,
        numbers,
        sizes,
        trust,
        n_rams,
        recipe,
    )
    return (
        with_votes
        if loss - lower > max(min(recipe.least_forest_gain * len(numbers), loss / 4), 2)
        else without
    )


_Part = tuple[Head | None, np.ndarray, LeftOut | None]
"""A head, some rows that it can score honestly, as positions in ``scored``, and how to leave those out."""


def _parts(
    fitted: FittedHead | None, members: np.ndarray, leave_out: Callable[[np.ndarray], LeftOut] | None = None
) -> Iterator[_Part]:
    for start, stop in spans(len(members), _BLOCK):
        yield fitted and fitted.head, members[start:stop], leave_out and leave_out(members[start:stop])


def _hold_out_heads(
    state: ModelState, rows: CalibrationRows, calibrating: np.ndarray, scored: np.ndarray
) -> tuple[Head, list[_Part]]:
    """The model's own head, and the heads that score the rows at the positions ``scored``."""
    leaving = (rows.left_out == rows.kept.copies) | (state.by_group is not None)
    parts: list[_Part] = []
    for fitted, honest in _heads(state, rows, calibrating, leaving):

        def leave_out(members: np.ndarray, fitted: FittedHead = fitted) -> LeftOut:
            return fitted.leave_out(rows.scaled, rows.numbers, scored[members], leaving[scored[members]])

        parts += _parts(fitted, np.flatnonzero(honest[scored]), leave_out)
    return fitted.head, parts


def _heads(
    state: ModelState, rows: CalibrationRows, calibrating: np.ndarray, leaving: np.ndarray
) -> Iterator[tuple[FittedHead, np.ndarray]]:
    """Heads, each with the rows that it can score honestly. The last is the model's own."""
    recipe, numbers, grouped = state.plan.recipe, rows.numbers, state.by_group is not None
    n_classes, everyone = len(state.class_index.classes), np.ones(len(numbers), bool)
    distinct = run_starts(rows.kept.hashes, numbers)
    if np.count_nonzero(distinct & (numbers == n_classes)) < FEWEST_IN_MEAN:
        distinct &= numbers < n_classes
    needed = min(recipe.fewest_shaping, max(recipe.most_calibration_rows // (4 * n_classes), FEWEST_IN_MEAN))
    spared = calibrating & (np.bincount(numbers[~calibrating], minlength=n_classes + 1) >= needed)[numbers]

    shrinkage = choose_shrinkage(rows.scaled[distinct], numbers[distinct], rows.units[distinct], state.plan)

    def fit(shaping: np.ndarray, regressed: np.ndarray) -> FittedHead:
        surplus = np.count_nonzero(regressed) - recipe.most_regressed
        regressed = regressed & ~(spared & (np.cumsum(spared & regressed) <= surplus))
        return fit_head(state, rows.scaled, numbers, shaping & distinct, regressed, shrinkage)

    if (dependent := rows.dependent) is not None:
        spared = ranks_within(numbers) >= needed
        for first, stop in spans(FOLDS, FOLDS // recipe.folds):
            honest, rest = (
                (first <= dependent.folds) & (dependent.folds < stop),
                ~dependent.touching(first, stop),
            )
            if (honest & rows.scorable).any() and rest[distinct].any():
                yield fit(rest, rest), honest
        yield fit(everyone, everyone), ~everyone
        return
    if (
        len(numbers) >= recipe.fewest_to_spare
        and not (grouped or rows.recent.any())
        and spared.sum() >= _NEARLY_ALL * calibrating.sum()
    ):
        yield fit(~spared, everyone), everyone
        return
    _, firsts, members = np.unique(rows.kept.groups if grouped else rows.kept.hashes, True, True)
    # Rows that chose the scales of long-tailed columns look too familiar, which larger folds make up for.
    assert state.plan.encoder.views is not None
    scaler = state.plan.encoder.views.scaler
    has_long_tails = np.median(scaler.bend * (scaler.high / 2 - scaler.low / 2)) > 1
    n_folds = recipe.folds - bool(state.plan.held_out_below == ALL and has_long_tails)
    folds = (np.argsort(np.argsort(numbers[firsts], kind="stable")) % n_folds)[members]
    for fold in np.unique(folds[leaving]) if calibrating.any() else ():
        if (rest := folds != fold)[distinct].any():
            yield fit(rest, rest if grouped else everyone), ~rest & leaving
    yield fit(everyone, everyone), ~leaving
