"""All that a fitted latent classifier holds, and its form as named arrays for the model file."""

from typing import NamedTuple

import numpy as np

from twisard.latent.cells import Cells
from twisard.latent.decisions import Custom, Cuts, Decision, Rounding
from twisard.latent.features import Features
from twisard.latent.projections import Projection
from twisard.storage.arrays import Stored, require

_TINY = float(np.finfo(np.float64).smallest_subnormal)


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
    decision: Decision
    cells: Cells
    classes: Classes

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Each field as ``type.field``. A user's function is no array, and is left to the caller."""
        return {
            f"{type(part).__name__.lower()}.{field}": array
            for part in self
            if not isinstance(part, Custom)
            for field, array in part._asdict().items()
        }


def parts_from_arrays(stored: Stored, n_columns: int, n_classes: int) -> Parts:
    """Undo :meth:`Parts.to_arrays`. Raises ValueError unless the arrays fit together."""
    take = stored.take
    column = take("features.column", np.int64, None, low=0, high=n_columns - 1)
    bias = take("projection.bias", np.float64, None)
    owner = take("cells.owner", np.int64, None, low=0, high=n_classes - 1)
    n_features, n_directions, n_cells = len(column), len(bias), len(owner)
    require(n_features and n_directions and n_cells, "it has no features, directions or cells")

    features = Features(
        column,
        take("features.category", np.float64, n_features, gaps=True),
        take("features.mean", np.float64, n_features),
        take("features.scale", np.float64, n_features, low=_TINY),
    )
    anchors = take("projection.anchors", np.float64, None, n_features)
    weights = take("projection.weights", np.float64, n_directions, len(anchors) or n_features)
    projection = Projection(weights, bias, anchors, take("projection.gamma", np.float64, 1, low=0))
    decision: Decision
    if stored.section("cuts"):
        decision = Cuts(take("cuts.cuts", np.float64, n_directions, None))
        require(np.array_equal(np.sort(decision.cuts), decision.cuts), "its cuts are out of order")
    else:
        step = take("rounding.step", np.float64, n_directions, low=_TINY)
        decision = Rounding(step, take("rounding.offset", np.float64, n_directions))
    cells = Cells(take("cells.codes", np.int64, n_cells, n_directions), owner)
    require(cells.in_order(), "its cells are out of order")
    classes = Classes(
        take("classes.means", np.float64, n_classes, n_directions),
        take("classes.spread", np.float64, n_directions, low=_TINY),
        take("classes.counts", np.int64, n_classes, low=1),
    )
    return Parts(features, projection, decision, cells, classes)
