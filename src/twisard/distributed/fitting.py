"""Fit on Dask data frames and arrays."""

import warnings
from typing import Any, TypeVar

import dask
import numpy as np
import pandas as pd
from dask.delayed import Delayed
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from twisard.distributed.partitions import PartitionSampler, split
from twisard.distributed.tasks import check_mergeable, finish_fit, merge_counts, merge_samplers, ship
from twisard.io.frames import Labelled
from twisard.streaming.feeding import call_with, is_classifier
from twisard.table.schema import ColumnsLeftOutWarning, Schema

Model = TypeVar("Model", bound=Any)


def fit(model: Model, X: Any, y: Any = None, groups: Any = None, *, client: Any = None) -> Model:
    """Fit ``model`` on all partitions, and return it. After an error it is as it was.

    The data is computed twice, for the sample and for the counts: ``persist`` it if that is costly.

    Parameters
    ----------
    model : OpenSetClassifier, NoveltyDetector, TWiSARD or WiSARD
    X : Dask data frame or array of shape (rows, columns)
    y, groups : Dask series or array, or the name of a column of ``X``, optional
        A named column is not used as a feature.
    client : dask.distributed.Client, optional
        By default the current client or, without one, Dask's threads.
    """
    partitions = _partitions(model, X, y, groups)
    sampler = merge_samplers(list(map(dask.delayed(PartitionSampler, pure=False), partitions)), client)
    if not sampler.n_rows:
        raise ValueError("X has no rows")
    encoded = _fit_encoding(clone(model), sampler)
    finish_fit(model, _count_all(encoded, partitions, client), sampler.n_rows)
    return model


def partial_fit(model: Model, X: Any, y: Any = None, groups: Any = None, *, client: Any = None) -> Model:
    """Learn more rows under the model's own encoding, in one pass. An unfitted model is given to `fit`."""
    if not hasattr(model, "schema_"):
        return fit(model, X, y, groups, client=client)
    partitions = _partitions(model, X, y, groups)
    model.merge(_count_all(model, partitions, client))
    return model


def _partitions(model: Any, X: Any, y: Any, groups: Any) -> list[Delayed]:
    check_mergeable(model)
    if is_classifier(model) == (y is None):
        raise ValueError(f"{type(model).__name__} {'needs' if y is None else 'takes no'} labels y")
    if groups is not None and not has_fit_parameter(model, "groups"):
        raise ValueError(f"{type(model).__name__} takes no groups")
    return split(X, y, groups)


def _fit_encoding(model: Any, sampler: PartitionSampler) -> Any:
    X, y, groups = sampler.sample()
    if isinstance(X, pd.DataFrame) and (positions := sampler.row_counts()):
        X = _renumbered(model, X, positions)
    return model.fit_encoding(X, y, n_rows=sampler.n_rows, groups=groups)


def _renumbered(model: Any, X: pd.DataFrame, positions: list[int]) -> pd.DataFrame:
    """Close the gaps that sampling left in row numbers, so that the model sees them and leaves them out."""
    closed = X.copy()
    for position in positions:
        closed.isetitem(position, np.arange(len(X)))
    with warnings.catch_warnings(action="ignore", category=ColumnsLeftOutWarning):
        left_out = Schema.infer(closed, categorical=model.categorical, keep=model.keep).left_out
    for position in positions:
        if str(X.columns[position]) not in left_out:  # the model will use it, so it needs the real values
            closed.isetitem(position, X.iloc[:, position].array)
    return closed


def _count_all(model: Any, partitions: list[Delayed], client: Any) -> Any:
    blank, count = ship(model.blank()), dask.delayed(_count, pure=False)
    return merge_counts([count(blank, rows) for rows in partitions], client)


def _count(blank: Any, rows: Labelled) -> Any:
    model = blank.blank()
    if rows.X.shape[0]:
        call_with(model.partial_fit, rows)
    return model
