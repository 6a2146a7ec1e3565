"""All that a fitted latent classifier holds."""

from typing import NamedTuple

import numpy as np

from twisard.latent.cells import Cells
from twisard.latent.decisions import DecisionFunction
from twisard.latent.features import Features
from twisard.latent.projections import Projection


class Classes(NamedTuple):
    """Where the known classes lie: their ``means`` (classes, directions), ``spread`` and row ``counts``."""

    means: np.ndarray
    spread: np.ndarray
    counts: np.ndarray

    def nearest(self, projected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The class with the nearest mean, and its distance in spreads, for each projected row."""
        squared = np.zeros((len(projected), len(self.means)))
        with np.errstate(over="ignore"):
            for along, means, spread in zip(projected.T, self.means.T, self.spread, strict=True):
                squared += np.square((along[:, None] - means) / spread)
        return squared.argmin(axis=1), np.sqrt(np.nan_to_num(squared.min(axis=1)))


class Parts(NamedTuple):
    """The stages that a row passes through, in order."""

    features: Features
    projection: Projection
    decision: DecisionFunction
    cells: Cells
    classes: Classes
