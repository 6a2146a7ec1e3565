"""The kept rows, and the part that each has in calibration."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from twisard.encoding.channels import FEWEST_IN_MEAN
from twisard.encoding.encoder import scaled_channels
from twisard.model.calibration.discrete import are_discrete
from twisard.model.calibration.groups import Groups, find_groups
from twisard.model.calibration.recent import positions_in, recent_rows, with_learned
from twisard.model.kept_rows import KeptRows
from twisard.model.state import ModelState
from twisard.table.sampling import ranks_within

_FEWEST_FAIR = 0.5
"""If the fair rows are under this share of what the usual rate takes, the others must calibrate too."""


class Basis(StrEnum):
    """What is left out to see how a new row will score. Model files number these in order."""

    ROWS = "rows"
    GROUPS = "groups"
    NEAR_COPIES = "near copies"
    SERIES = "stretches of time"
    STRANGERS = "strangers"

    @classmethod
    def of(cls, dependent: Groups | None, grouped: bool) -> "Basis":
        if dependent is not None:
            return cls.SERIES if dependent.lag else cls.NEAR_COPIES
        return cls.GROUPS if grouped else cls.ROWS


class CalibrationRows(NamedTuple):
    """Kept rows in order of hash. Each array has one element for each."""

    kept: KeptRows
    dependent: Groups | None
    scaled: np.ndarray
    """Its scaled channels."""
    numbers: np.ndarray
    """Its class number."""
    left_out: np.ndarray
    """How many copies of it are left out when it is scored."""
    repeats: np.ndarray
    """How often it counts."""
    units: np.ndarray
    """Rows with the same number are left out together. One with -1 leaves copies behind."""
    scorable: np.ndarray
    """Whether it is targeted, is not interpolated, and its class is still known once it is left out."""
    fair: np.ndarray
    """Whether it is in the uniform sample of the training rows, and was not learned for being rejected."""
    recent: np.ndarray
    """Whether it was given to ``recalibrate``."""

    @classmethod
    def of(cls, state: ModelState) -> "CalibrationRows":
        """The kept rows and any learned recent ones, in an order that doesn't tell how they came."""
        index, recipe, encoder = state.class_index, state.plan.recipe, state.plan.encoder
        kept = state.kept_rows if (recent := recent_rows(state)) is None else with_learned(state, recent)
        kept = kept.select(np.lexsort((kept.groups, index.number_of_id[kept.ids], kept.hashes)))
        numbers, dependent = index.number_of_id[kept.ids], None
        assert encoder.views is not None
        scaled = scaled_channels(kept.rows, encoder.channels, encoder.views.scaler)
        targeted, is_recent = numbers < len(index.classes), np.zeros(len(kept), bool)
        left_out, repeats = kept.copies, np.ones(len(kept), np.int64)
        discrete = are_discrete(
            kept.rows[targeted], kept.copies[targeted], encoder.channels.categorical, recipe
        )
        if recent is not None:  # In discrete data a new row is like a learned one, without being that one.
            at = positions_in(kept, recent)[(recent.copies > 0) | (not discrete)]
            is_recent[at[at >= 0]] = True
        if discrete:
            left_out, repeats = repeats, left_out
        elif state.by_group is None:
            # The recent rows of a series have stretches of their own, so that most stay when one is scored.
            strata = 2 * numbers + is_recent
            dependent = find_groups(kept.rows, scaled, strata, kept.places, encoder.channels, recipe)
        if dependent is not None:
            units, scorable = (
                dependent.folds,
                (dependent.families >= 0) & dependent.have_company(numbers),
            )
        elif state.by_group is None:
            units = np.where(repeats > 1, -1, np.unique(kept.hashes, return_inverse=True)[1])
            scorable = index.counts[numbers] > left_out
        else:
            units, scorable = (
                np.unique(kept.groups, return_inverse=True)[1],
                state.in_several_groups()[kept.ids],
            )
        scorable &= targeted
        fair = (kept.hashes < kept.cutoffs[kept.ids]) & ~np.isin(kept.hashes, state.fair.unfair)
        if (
            np.count_nonzero(fair & scorable & (kept.hashes < state.plan.held_out_below)) * recipe.usual_rate
            < _FEWEST_FAIR
        ):
            fair = kept.hashes < kept.cutoffs[kept.ids]
        rows = cls(kept, dependent, scaled, numbers, left_out, repeats, units, scorable, fair, is_recent)
        most = recipe.most_calibration_rows
        if dependent is not None or len(kept) <= most:
            return rows
        assured = min(recipe.assured_rows, max(most // len(index.counts), FEWEST_IN_MEAN + 1))
        return rows.select((np.arange(len(kept)) < most) | (ranks_within(numbers) < assured) | is_recent)

    @property
    def lag(self) -> int:
        """The number of rows over which a series stays alike, or 0."""
        return 0 if self.dependent is None else self.dependent.lag

    def select(self, chosen: np.ndarray) -> "CalibrationRows":
        dependent = self.dependent and self.dependent.select(chosen)
        return CalibrationRows(self.kept.select(chosen), dependent, *(field[chosen] for field in self[2:]))

    def hits_from_group(self, state: ModelState, others: np.ndarray, folds: np.ndarray) -> np.ndarray:
        """The hits that each of these rows owes to its group, and then each of some ``others`` in ``folds``.

        Those are rows of a one-class model that were learned but not kept.
        """
        assert self.dependent is not None
        kept, dependent, ones = self.kept, self.dependent, np.ones(len(others), np.int64)
        kept_share = min(kept.copies.sum() / state.n_rows, 1)
        family = 1 + (1 / dependent.originals.mean() - 1) / kept_share
        most = np.inf if kept_share == 1 else max(np.ceil(family), 2 * dependent.lag)
        return state.memory.hits_from_group(
            state.plan.encoder.encode(np.concatenate([kept.rows, others])).levels,
            np.append(kept.ids, ones * state.class_index.ids[0]),
            np.append(dependent.folds, folds),
            np.append(dependent.masks, np.full(len(others), ~np.uint64(0))),
            most * np.append(kept.copies, ones),
        )
