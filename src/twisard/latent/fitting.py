"""The stages of Smith's method, and learning them one after another from a table of any length."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from twisard.encoding.channels import FEWEST_IN_MEAN
from twisard.latent import decisions, projections
from twisard.latent.cells import Cells, learn_cells
from twisard.latent.decisions import DecisionFunction
from twisard.latent.features import Features, learn_features, replace_outliers
from twisard.latent.projections import Projection
from twisard.limits import check_limit
from twisard.model.kept_rows import run_starts
from twisard.native.threads import in_threads, spans
from twisard.parameters import option_name
from twisard.table.means import means_by
from twisard.table.rows import Rows, check_finite, finite_block, take_rows
from twisard.table.sampling import fingerprints, ranks_within
from twisard.table.schema import Schema

MAX_DIRECTIONS = 64
_MAX_CLASS_FEATURES = 2**27
"""The limit on classes times features: the sample that the projection is learned from holds every class."""

_DIRECTIONS_TRIED = 8
"""The most directions that are chosen automatically. With more, nearly every row has a cell to itself."""
_SAMPLE_ROWS = 30_000
"""The most rows that the features and the projection are learned from, unless there are more classes."""
_SAMPLE_VALUES = 2**24
"""That sample is cut to this many values for a wide table, to bound memory."""
_ROUNDING_ROWS = 10_000
"""The number of rows that the rounding step is chosen on, unless there are very many classes."""
_ROWS_FOR_EACH_CLASS = 10
"""How many rows of each class come first in the sampling order, so that a sample has the small classes."""
_BLOCK_VALUES = 2**18
"""Rows are projected in blocks of about this many values."""


class Classes(NamedTuple):
    """Where the known classes lie: their ``means`` (classes, directions), ``spread`` and row ``counts``."""

    means: np.ndarray
    spread: np.ndarray
    counts: np.ndarray
    small: np.ndarray
    """1 for a class of fewer than three distinct rows, which its mean comes close to, and otherwise 0."""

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


class Settings(NamedTuple):
    """The parameters of :class:`twisard.LatentClassifier` that shape the fit."""

    projection: Any
    decision: Any
    n_directions: int | None
    step: Any
    offset: Any
    gamma: float | None
    stray_share: float

    def check(self) -> None:
        """Raise a ``ValueError`` for parameters that are invalid for any data."""
        if isinstance(self.projection, str) and self.projection not in ("fisher", "perceptron", "kernel"):
            raise ValueError(
                f'{option_name("projection")} must be "fisher", "perceptron", "kernel" or weights, '
                f"got {self.projection!r}"
            )
        if isinstance(self.decision, str) and self.decision not in ("round", "cuts"):
            raise ValueError(
                f'{option_name("decision")} must be "round", "cuts", numbers or a callable, '
                f"got {self.decision!r}"
            )
        if not self.rounds and (self.step is not None or self.offset is not None):
            raise ValueError('step and offset belong to decision="round"')
        if not isinstance(self.stray_share, Real) or not 0 <= self.stray_share <= 0.5:
            raise ValueError(f"stray_share must be a share from 0 to 0.5, got {self.stray_share!r}")
        if self.gamma is not None:
            if not (isinstance(self.projection, str) and self.projection == "kernel"):
                raise ValueError('gamma belongs to projection="kernel"')
            if not isinstance(self.gamma, Real) or not 0 < self.gamma < np.inf:
                raise ValueError(f"gamma must be a positive number, got {self.gamma!r}")

    @property
    def rounds(self) -> bool:
        return isinstance(self.decision, str) and self.decision == "round"

    @property
    def chooses_directions(self) -> bool:
        """Whether the number of directions is left to the data."""
        free = self.n_directions is None and self.step is None and self.offset is None
        return free and self.rounds and isinstance(self.projection, str)


def fit_parts(
    rows: Rows, schema: Schema, y: np.ndarray, settings: Settings, random: np.random.Generator
) -> Parts:
    """Fit on the rows whose class number in ``y`` is not negative."""
    n_classes, n_columns = int(y.max()) + 1, len(schema.columns)
    check_limit(
        "the number of classes times the number of columns", n_classes * n_columns, _MAX_CLASS_FEATURES
    )
    order = _sampling_order(y, random)

    def affordable(width: int) -> int:
        return max(n_classes, min(_SAMPLE_ROWS, _SAMPLE_VALUES // width))

    check_finite(rows, schema.columns)
    sample = take_rows(rows, order[: affordable(n_columns)]).astype(np.float64)
    y = y[order]
    sample = replace_outliers(sample, y[: len(sample)], ~schema.categorical)
    features = learn_features(sample, schema.categorical)
    width = len(features.column)
    check_limit("the number of classes times the number of features", n_classes * width, _MAX_CLASS_FEATURES)

    if isinstance(settings.projection, str):
        sample = sample[: affordable(width)]
        projection = _learn_projection(sample, y[: len(sample)], features, settings, random)
    else:
        projection = _given_projection(schema, settings)
    projected = project(rows, schema, features, projection)[order]
    if np.abs(projected).max() > 1e290:
        raise ValueError("the projection of a training row overflows: scale the columns or the weights down")

    cleaned = replace_outliers(projected, y)
    decision = _learn_decision(cleaned, y, settings)
    if isinstance(decision, decisions.Rounding):
        used = len(decision.step)
        projection, projected, cleaned = projection.first(used), projected[:, :used], cleaned[:, :used]
    small = (_distinct_counts(rows, n_columns, order, y) < FEWEST_IN_MEAN).astype(np.int64)
    classes = Classes(means_by(cleaned, y), decisions.class_spread(cleaned, y), np.bincount(y), small)
    cells = learn_cells(decision(projected), y, settings.stray_share)
    return Parts(features, projection, decision, cells, classes)


def project(
    rows: Rows, schema: Schema, features: Features, projection: projections.Projection, threads: int = 1
) -> np.ndarray:
    """Every row's projection, of shape (rows, directions)."""

    def one_block(span: tuple[int, int]) -> np.ndarray:
        return projection.of(
            finite_block(rows, schema.columns, *span).astype(np.float64, copy=False), features
        )

    width = len(features.column) + len(projection.anchors)
    return np.concatenate(in_threads(one_block, blocks(len(rows), width), threads))


def blocks(n_rows: int, width: int) -> list[tuple[int, int]]:
    """Cut rows into blocks of bounded size, when work on one row takes ``width`` values."""
    return spans(n_rows, max(1, _BLOCK_VALUES // width))


def _distinct_counts(rows: Rows, n_columns: int, chosen: np.ndarray, y: np.ndarray) -> np.ndarray:
    """How many distinct rows each class has among the ``chosen`` rows, whose class numbers are ``y``."""
    pieces = blocks(len(rows), n_columns)
    hashes = np.concatenate([fingerprints(rows.block(*span)) for span in pieces])[chosen]
    order = np.lexsort((y, hashes))
    return np.bincount(y[order][run_starts(hashes[order], y[order])])


def _sampling_order(y: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Order the labelled rows so that any prefix is a sample: first a few of each class, then at random."""
    shuffled = random.permutation(np.flatnonzero(y >= 0))
    return shuffled[np.argsort(np.minimum(ranks_within(y[shuffled]), _ROWS_FOR_EACH_CLASS), kind="stable")]


def _learn_projection(
    sample: np.ndarray, y: np.ndarray, features: Features, settings: Settings, random: np.random.Generator
) -> projections.Projection:
    n_classes, kernel = int(y.max()) + 1, settings.projection == "kernel"
    if n_classes < 2:
        raise ValueError("learning a projection takes two classes or more, and y has one class")
    most = min(n_classes - 1, projections.N_ANCHORS if kernel else len(features.column))
    n_directions = min(most, _DIRECTIONS_TRIED) if settings.chooses_directions else settings.n_directions or 1
    if n_directions > most:
        raise ValueError(
            f"{option_name('n_directions')} is {n_directions}, but {n_classes} classes in "
            f"{len(features.column)} feature(s) give at most {most}"
        )
    with np.errstate(over="ignore"):
        values = features.standardise(features.of(sample))
    if not np.isfinite(values).all():
        raise ValueError("a column's range overflows a float: scale it down")
    if kernel:
        return projections.kernel_projection(values, y, n_directions, settings.gamma, random)
    if settings.projection == "fisher":
        return projections.in_own_units(projections.fisher_weights(values, y, n_directions), features)
    return projections.in_own_units(projections.perceptron_weights(values, y, n_directions, random), features)


def _given_projection(schema: Schema, settings: Settings) -> projections.Projection:
    weights = np.atleast_2d(_numbers("projection", settings.projection))
    if schema.categorical.any():
        column = schema.columns[schema.categorical.argmax()]
        raise ValueError(f"your own weights need numeric columns, and {column!r} holds categories")
    if weights.ndim != 2 or weights.shape[1] != len(schema.columns):
        raise ValueError(
            f"projection needs a weight for each of the {len(schema.columns)} columns in use; "
            f"got shape {weights.shape}"
        )
    if settings.n_directions not in (None, len(weights)):
        raise ValueError(f"n_directions is {settings.n_directions}, but the weights have {len(weights)}")
    check_limit("the number of directions", len(weights), MAX_DIRECTIONS)
    return projections.linear(weights, np.zeros(len(weights)))


def _learn_decision(projected: np.ndarray, y: np.ndarray, settings: Settings) -> decisions.DecisionFunction:
    n_directions = projected.shape[1]
    if callable(settings.decision):
        return decisions.Custom(settings.decision)
    if not isinstance(settings.decision, str):
        cuts = np.atleast_1d(_numbers("decision", settings.decision))
        return decisions.Cuts(np.sort(_for_each_direction("decision", cuts, (n_directions, cuts.shape[-1]))))
    if not settings.rounds:
        return decisions.midpoint_cuts(projected, y)

    step, offset = (
        None if value is None else _for_each_direction(name, _numbers(name, value), (n_directions,))
        for name, value in (("step", settings.step), ("offset", settings.offset))
    )
    if step is not None and (step <= 0).any():
        raise ValueError(f"step must be positive, got {settings.step!r}")
    head = max(_ROUNDING_ROWS, int(y.max() + 1) * _ROWS_FOR_EACH_CLASS)
    fewest = 1 if settings.chooses_directions else n_directions
    return decisions.learn_rounding(
        projected[:head], y[:head], fewest_directions=fewest, step=step, offset=offset
    )


def _numbers(name: str, value: Any) -> np.ndarray:
    array = np.asarray(value)
    if array.dtype.kind not in "iuf" or array.size == 0 or not np.isfinite(array).all():
        raise ValueError(f"{name} must hold finite numbers, got {value!r}")
    return array.astype(np.float64)


def _for_each_direction(name: str, array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if array.shape not in (shape, shape[1:]):
        raise ValueError(f"{name} has shape {array.shape}, which doesn't fit {shape[0]} direction(s)")
    return np.broadcast_to(array, shape).copy()
