"""The kept rows, and the part that each has in calibration."""

from typing import NamedTuple

import numpy as np

from twisard.model.kept_rows import KeptRows
from twisard.model.recipe import Recipe
from twisard.model.state import ModelState
from twisard.table.sampling import ranks_within


class CalibrationRows(NamedTuple):
    """Kept rows in order of hash. Each array has one element for each."""

    kept: KeptRows
    numbers: np.ndarray
    """Its class number."""
    left_out: np.ndarray
    """How many copies of it are left out when it is scored."""
    repeats: np.ndarray
    """How often it counts."""
    units: np.ndarray
    """Rows with the same number are left out together. One with -1 leaves copies behind."""
    scorable: np.ndarray
    """Whether it is targeted, and its class is still known once it is left out."""

    @classmethod
    def of(cls, state: ModelState) -> "CalibrationRows":
        """The kept rows of least hash, with some of every class."""
        index, recipe, kept = state.class_index, state.plan.recipe, state.kept_rows
        numbers = index.number_of_id[kept.ids]
        order, most = np.lexsort((kept.groups, numbers, kept.hashes)), recipe.most_calibration_rows
        assured = min(recipe.assured_rows, max(most // len(index.counts), 1))
        order = order[(np.arange(len(order)) < most) | (ranks_within(numbers[order]) < assured)]
        kept, numbers = kept.select(order), numbers[order]
        targeted = numbers < len(index.classes)
        left_out, repeats = kept.copies, np.ones(len(kept), np.int64)
        if _are_discrete(kept.copies[targeted], recipe):
            left_out, repeats = repeats, left_out
        if state.by_group is None:
            units = np.where(repeats > 1, -1, np.unique(kept.hashes, return_inverse=True)[1])
            has_company = index.counts[numbers] > left_out
        else:
            units, has_company = (
                np.unique(kept.groups, return_inverse=True)[1],
                state.in_several_groups()[kept.ids],
            )
        return cls(kept, numbers, left_out, repeats, units, targeted & has_company)

    def select(self, chosen: np.ndarray) -> "CalibrationRows":
        return CalibrationRows(self.kept.select(chosen), *(field[chosen] for field in self[1:]))


def _are_discrete(copies: np.ndarray, recipe: Recipe) -> bool:
    """Whether each copy of a row is a row like any other.

    Copies usually come from how a table was put together, and new rows won't have them: all are left out
    together and count once. But where most rows recur often, and not just in multiples of one number, the
    data are discrete and new rows will be repeats too.
    """
    repeated = (
        min(np.gcd.reduce(copies), recipe.most_table_repeats)
        if len(copies) >= recipe.fewest_repeated_rows
        else 1
    )
    return bool(len(copies) and np.median(copies) >= recipe.discrete_copies * repeated)
