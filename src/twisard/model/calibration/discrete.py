"""Whether the copies of a row are rows like any other.

Copies usually come from how a table was put together, and new rows won't have them. How often rows recur
can't tell, since resampling makes them recur as well. The columns can.
"""

import numpy as np

from twisard.model.recipe import Recipe

_PROBES = 64
"""Rows around which the grid is looked at."""


def are_discrete(rows: np.ndarray, copies: np.ndarray, categorical: np.ndarray, recipe: Recipe) -> bool:
    """Whether distinct rows, in random order, fill a coarse grid so well that new rows will be repeats."""
    if not len(rows) or np.median(copies) < recipe.discrete_copies:
        return False
    codes = np.column_stack([np.unique(column, return_inverse=True)[1] for column in rows.T])
    sizes = codes.max(axis=0) + 1
    # In a finer column, a row's neighbours are near enough to stand in for its copies.
    if (sizes[~categorical] > recipe.discrete_values).any():
        return False
    if np.median(copies) >= max(recipe.patterned_copies, len(rows)):
        return True
    if np.log(sizes).sum() <= np.log(copies.sum() / recipe.discrete_copies):
        return True
    # The grid may be far larger than its possible rows. Moving a one-hot category changes two columns.
    steps = np.where(sizes == 2, 0.5, 1)
    adjacent = [np.count_nonzero((codes != row) @ steps <= 1) - 1 for row in codes[:_PROBES]]
    return bool(np.average(adjacent, weights=copies[:_PROBES]) >= recipe.filled_grid * np.sum(sizes - 1))
