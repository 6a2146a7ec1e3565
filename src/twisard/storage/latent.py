"""A latent classifier's stages as named arrays."""

import numpy as np

from twisard.latent.cells import Cells
from twisard.latent.decisions import Custom, Cuts, DecisionFunction, Rounding
from twisard.latent.features import Features
from twisard.latent.fitting import Classes, Parts
from twisard.latent.projections import Projection
from twisard.storage.arrays import CheckedArrays, require

_TINY = float(np.finfo(np.float64).smallest_subnormal)


def export_parts(parts: Parts) -> dict[str, np.ndarray]:
    """Each field of each stage, as ``stage.field``."""
    if isinstance(parts.decision, Custom):
        raise ValueError("a decision function of your own can't be saved: a model file holds no code")
    return {
        f"{type(part).__name__.lower()}.{name}": array
        for part in parts
        for name, array in part._asdict().items()
    }


def restore_parts(stored: CheckedArrays, n_columns: int, n_classes: int) -> Parts:
    """Undo :func:`export_parts`. Raises ValueError unless the arrays fit together."""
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
    decision: DecisionFunction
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
        take("classes.small", np.int64, n_classes, low=0, high=1),
    )
    return Parts(features, projection, decision, cells, classes)
