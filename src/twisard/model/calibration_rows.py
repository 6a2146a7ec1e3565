"""The kept rows, and the part that each has in calibration."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from twisard.encoding.channels import FEWEST_IN_MEAN
from twisard.encoding.encoder import scaled_channels
from twisard.model.kept_rows import KeptRows
from twisard.model.kin.discrete import are_discrete
from twisard.model.kin.folds import Kin, find_kin
from twisard.model.state import ModelState
from twisard.table.sampling import ranks_within


class Basis(StrEnum):
    """What is left out to see how a new row will score. Model files number these in order."""

    ROWS = "rows"
    GROUPS = "groups"
    NEAR_COPIES = "near copies"
    SERIES = "stretches of time"
    STRANGERS = "strangers"

    @classmethod
    def of(cls, kin: Kin | None, grouped: bool) -> "Basis":
        if kin is not None:
            return cls.SERIES if kin.reach else cls.NEAR_COPIES
        return cls.GROUPS if grouped else cls.ROWS


class CalibrationRows(NamedTuple):
    """Kept rows in order of hash. Each array has one element for each."""

    kept: KeptRows
    kin: Kin | None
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
    """Whether it is targeted, is no copy, and its class is still known once it is left out."""

    @classmethod
    def of(cls, state: ModelState) -> "CalibrationRows":
        """The kept rows, in an order that doesn't tell how they arrived."""
        index, recipe, kept, encoder = (
            state.class_index,
            state.plan.recipe,
            state.kept_rows,
            state.plan.encoder,
        )
        numbers = index.number_of_id[kept.ids]
        order = np.lexsort((kept.groups, numbers, kept.hashes))
        kept, numbers, kin = kept.select(order), numbers[order], None
        assert encoder.views is not None
        scaled = scaled_channels(kept.rows, encoder.channels, encoder.views.scaler)
        targeted = numbers < len(index.classes)
        left_out, repeats = kept.copies, np.ones(len(kept), np.int64)
        if are_discrete(kept.rows[targeted], kept.copies[targeted], encoder.channels.categorical, recipe):
            left_out, repeats = repeats, left_out
        elif state.by_group is None:
            kin = find_kin(kept.rows, scaled, numbers, kept.places, encoder.channels, recipe)
        if kin is not None:
            units, scorable = kin.folds, kin.originals & kin.have_company(numbers)
        elif state.by_group is None:
            units = np.where(repeats > 1, -1, np.unique(kept.hashes, return_inverse=True)[1])
            scorable = index.counts[numbers] > left_out
        else:
            units, scorable = (
                np.unique(kept.groups, return_inverse=True)[1],
                state.in_several_groups()[kept.ids],
            )
        rows = cls(kept, kin, scaled, numbers, left_out, repeats, units, targeted & scorable)
        most = recipe.most_calibration_rows
        if kin is not None or len(kept) <= most:  # No kin may be overlooked.
            return rows
        assured = min(recipe.assured_rows, max(most // len(index.counts), FEWEST_IN_MEAN + 1))
        return rows.select((np.arange(len(kept)) < most) | (ranks_within(numbers) < assured))

    def select(self, chosen: np.ndarray) -> "CalibrationRows":
        kin = self.kin and self.kin.select(chosen)
        return CalibrationRows(self.kept.select(chosen), kin, *(field[chosen] for field in self[2:]))

    def hits_from_group(self, state: ModelState, others: np.ndarray, folds: np.ndarray) -> np.ndarray:
        """The hits that each of these rows owes to its kin, and then each of some ``others`` in ``folds``.

        Those are rows of a one-class model that were learned but not kept.
        """
        assert self.kin is not None
        kept, kin, ones = self.kept, self.kin, np.ones(len(others), np.int64)
        kept_share = kept.copies.sum() / state.n_rows
        family = 1 + (1 / kin.originals.mean() - 1) / kept_share
        most = np.inf if kept_share == 1 else max(np.ceil(family), 2 * kin.reach)
        return state.memory.hits_from_group(
            state.plan.encoder.encode(np.concatenate([kept.rows, others])).levels,
            np.append(kept.ids, ones * state.class_index.ids[0]),
            np.append(kin.folds, folds),
            np.append(kin.masks, np.full(len(others), ~np.uint64(0))),
            most * np.append(kept.copies, ones),
        )
