"""Recalibrating a default model on recent rows of its known classes."""

import copy
import warnings

import numpy as np

from twisard.model.batch import Batch, learnable
from twisard.model.calibration.fitted import Calibration
from twisard.model.calibration.p_values import KnownScores
from twisard.model.calibration.ranking import ranked, units_of_recent
from twisard.model.calibration.recent import FEWEST_RECENT
from twisard.model.calibration.rows import CalibrationRows
from twisard.model.class_index import keep_present
from twisard.model.decision import Scores
from twisard.model.default.scorer import PValueScorer
from twisard.model.editing import Keyed
from twisard.model.examples import contents_of
from twisard.model.fitted import FittedModel, map_blocks
from twisard.model.kept_rows import KeptRows
from twisard.model.score.evidence import RULED_OUT
from twisard.model.state import ModelState
from twisard.table.labels import NoLabels, hash_groups
from twisard.table.rows import ChosenRows, Labelled

_NOT_LEARNED = 0.125
"""Of rows without labels, this least familiar share is not learned. Unknown rows would be among them."""
_MORE_FULL_MATCHES = 0.09
"""If this share more of the rows match in every RAM than held-out rows did, beyond chance, they were learned.
"""


def with_recent_rows(model: FittedModel, rows: Labelled, learn: bool) -> ModelState:
    """A copy of the model's state that is calibrated on ``rows`` from now on, and may have learned them.

    A row that was learned before is not learned twice, unless the data are discrete, so that a repeat is a
    new row. Without ``learn``, such a row is dropped: the rows that shaped the encoding are among those.
    """
    (batch, scores), state = _read(model, rows), model.state
    cells, hashes, groups = Keyed.of(state, batch)
    is_new = np.ones(len(cells), bool)
    is_new[state.row_hashes.find(hashes, groups)[0]] = (CalibrationRows.of(state).repeats > 1).any()
    taught = is_new & learn
    if rows.y is None or isinstance(model.labels, NoLabels):
        taught &= scores.score >= np.quantile(scores.score, _NOT_LEARNED, method="lower")
    places = state.next_position + np.cumsum(taught) - 1
    ids, cutoffs = state.class_index.ids[batch.class_numbers], state.kept_rows.cutoffs
    recent = KeptRows(
        hashes, ids, groups, (taught | ~is_new).astype(np.int64), places, cells, cutoffs
    ).select(is_new | learn)
    _require_enough(len(recent))
    if len(recent) > recent.budget:
        recent = recent.select(np.sort(np.argsort(recent.hashes, kind="stable")[: recent.budget]))
    state = copy.deepcopy(state)
    if taught.any():
        chosen = np.flatnonzero(taught)
        classes, numbers = keep_present(batch.classes, batch.class_numbers[chosen])
        own_groups = None if batch.groups is None else batch.groups[chosen]
        part = Batch(ChosenRows(batch.rows, chosen), batch.schema, classes, numbers, own_groups)
        state.add(state.count(part, model.threads), model.threads)
    state.fair, state.version = state.fair._replace(recent=recent), state.version + 1
    state.names = state.names | batch.rows.category_names()
    if items := batch.rows.items():  # With their text, the rows can be found to be erased, or embedded again.
        wanted = set(recent.hashes.tolist()) - state.examples.contents.keys()
        at = {key: place for place, key in enumerate(hashes.tolist()) if key in wanted}
        state.examples.contents |= contents_of(batch.schema, items, at, model.threads)
    state.drop_unheld()
    return state


def ranked_again(model: FittedModel, rows: Labelled) -> Calibration:
    """The calibration of a model that lacks its state, with its scores ranked among those of ``rows``."""
    (batch, scores), calibration, state = _read(model, rows), model.calibration, model.answering
    calibration = calibration._replace(n_behind=0)  # No later refresh may take the place of this.
    _require_enough(len(batch.rows))
    [matching] = map_blocks(
        state,
        batch.rows,
        model.schema_.sources,
        lambda _, encoded: (state.matching(encoded.levels).max(axis=1),),
        model.threads,
    )
    usual = calibration.figures.full_matches
    margin = _MORE_FULL_MATCHES + 3 * np.sqrt(usual * (1 - usual) / len(matching))
    if (share := np.mean(matching == 1)) > usual + margin:
        raise ValueError(
            f"{share:.0%} of these rows match the model exactly, as its training rows do, and would set the "
            "threshold far too high. Give rows that it has not learned, or load it with its state"
        )
    known = KnownScores.of_recent(
        scores.score, scores.confidence, batch.class_numbers, scores.nearest, len(batch.classes)
    )
    return ranked(
        calibration, state, known, units_of_recent(calibration, np.arange(len(matching)), batch.groups)
    )


def check(known: KnownScores, rate: float) -> None:
    """Refuse a recalibration whose rows could not be held out, and warn of one that can't keep the rate."""
    if not known.recent:
        raise ValueError(
            f"recalibration takes at least {FEWEST_RECENT} rows that can be held out of their classes"
        )
    if (ruled_out := np.mean(known.scores[known.pooled] < RULED_OUT)) > rate:
        warnings.warn(
            f"{ruled_out:.1%} of these rows lie outside all that the model has learned, and no threshold "
            "accepts such rows. Fit again with recent rows.",
            stacklevel=3,
        )


def _read(model: FittedModel, rows: Labelled) -> tuple[Batch, Scores]:
    """The rows as a batch with the model's class numbers, and their scores under the present model."""
    (X, y, groups), schema, index = rows, model.schema_, model.state.class_index
    if groups is not None and model.state.by_group is None:
        raise ValueError("this model was fitted without groups, so it can't take them now")
    # Class rates are left off, since their warnings would be about thresholds that are soon replaced.
    bound, scores = model._replace(scorer=PValueScorer(0.0)).rows_and_scores(X)
    numbers, hashed = scores.nearest, hash_groups(groups, len(bound))
    if y is not None:
        classes, given = model.labels.number(y, len(bound))
        numbers = index.find(classes)[given]
        if (not_known := (numbers < 0) | (numbers == len(index.classes))).any():
            label = [*classes.tolist(), "unknown"][given[not_known.argmax()]]
            raise ValueError(
                f"recalibration takes rows of known classes, and some are labelled {label!r}: leave them "
                "out, or learn them first"
            )
    usable = learnable(schema, bound) if schema.widths else np.arange(len(bound))
    batch = Batch(
        ChosenRows(bound.to_learn(), usable),
        schema,
        index.classes,
        numbers[usable],
        None if hashed is None else hashed[usable],
    )
    return batch, Scores._make(field[usable] for field in scores)


def _require_enough(n_rows: int) -> None:
    if n_rows < FEWEST_RECENT:
        raise ValueError(
            f"recalibration takes at least {FEWEST_RECENT} rows that can be held out, got {n_rows}"
        )
