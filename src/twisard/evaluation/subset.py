"""The bounded sample of a table on which an evaluation runs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from twisard.encoding.encoder import scaled_channels
from twisard.model.kin.discrete import are_discrete
from twisard.model.kin.folds import Kin, find_kin
from twisard.model.planning.default import fit_columns
from twisard.model.recipe import Recipe
from twisard.table.fingerprints import fingerprints
from twisard.table.sampling import ranks_within
from twisard.table.schema import Schema

NON_TARGETED = -1
"""The class number of training rows that are labelled "unknown"."""
FEWEST_ROWS_OF_A_CLASS = 10


@dataclass(frozen=True)
class Subset:
    """Rows whose columns have been decided once, so that every round uses the same ones.

    Attributes
    ----------
    cells : array of shape (rows, columns)
    schema : Schema
    codes : array of shape (rows,)
        Classes numbered from 0, or ``NON_TARGETED``.
    groups : array of shape (rows,) or None
    kin : Kin or None
        Which rows are near copies or neighbours in time.
    """

    cells: np.ndarray
    schema: Schema
    codes: np.ndarray
    groups: np.ndarray | None
    kin: Kin | None = None

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: np.ndarray) -> "Subset":
        """The sample of just these rows."""
        groups = None if self.groups is None else self.groups[rows]
        return Subset(
            self.cells[rows], self.schema, self.codes[rows], groups, self.kin and self.kin.select(rows)
        )

    def with_kin(self) -> "Subset":
        """The sample as a default model calibrates on it: each copy of a row once, and its kin known."""
        recipe, numbers = Recipe(), self.codes - NON_TARGETED
        pairs = np.column_stack([fingerprints(self.cells), numbers])
        _, firsts, copies = np.unique(pairs, axis=0, return_index=True, return_counts=True)
        cells, numbers = self.cells[firsts], numbers[firsts]
        if self.groups is not None or are_discrete(cells, copies, self.schema.categorical, recipe):
            return self
        first = slice(recipe.profile_rows)
        channels, scaler = fit_columns(cells[first], numbers[first], self.schema, recipe)
        kin = find_kin(cells, scaled_channels(cells, channels, scaler), numbers, firsts, channels, recipe)
        return replace(self.take(firsts), kin=kin).take(np.argsort(firsts))


def choose_rows(codes: np.ndarray, most: int, rng: np.random.RandomState) -> np.ndarray:
    """Choose about ``most`` rows at random, in proportion to the classes, without losing a small class."""
    if len(codes) <= most:
        return np.arange(len(codes))
    _, numbers, counts = np.unique(codes, return_inverse=True, return_counts=True)
    reserved = np.minimum(counts, np.clip(most // len(counts), 2, FEWEST_ROWS_OF_A_CLASS))
    spare = counts - reserved
    quota = reserved + spare * max(most - reserved.sum(), 0) // max(spare.sum(), 1)
    return np.flatnonzero(ranks_within(numbers, rng.permutation(len(numbers))) < quota[numbers])


def number_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    """Number the groups from 0."""
    if groups is None:
        return None
    names = np.asarray(groups, dtype=object)
    if names.shape != (n_rows,):
        raise ValueError(f"groups needs one value for each of {n_rows:,} rows, got shape {names.shape}")
    numbers, distinct = pd.factorize(names)
    if (numbers < 0).any():
        raise ValueError(f"{np.count_nonzero(numbers < 0):,} rows have no group")
    if len(distinct) < 3:
        raise ValueError(f"training on some groups and testing on others takes 3 groups, got {len(distinct)}")
    return numbers
