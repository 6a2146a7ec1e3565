"""Fit on Dask data frames and arrays."""

from functools import partial
from typing import Any, TypeVar, cast

import dask
from dask.delayed import Delayed
from sklearn.base import is_classifier

from twisard.distributed.partitions import PartitionSampler, split
from twisard.distributed.tasks import merge_counts, merge_samplers, mergeable, ship
from twisard.estimators.base import RamModel
from twisard.streaming.feeding import learn, taking_groups
from twisard.table.rows import Labelled, TableSample

Model = TypeVar("Model", bound=RamModel)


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
    sampler: PartitionSampler = merge_samplers(
        list(map(dask.delayed(PartitionSampler, pure=False), partitions)), client
    )
    if not sampler.n_rows:
        raise ValueError("X has no rows")
    sample = TableSample(sampler.sample(), sampler.n_rows, sampler.row_counts())
    return model.fit_sample(sample, partial(_count_all, partitions, client))


def partial_fit(model: Model, X: Any, y: Any = None, groups: Any = None, *, client: Any = None) -> Model:
    """Learn more rows under the model's own encoding, in one pass. An unfitted model is given to `fit`."""
    if not model.__sklearn_is_fitted__():
        return fit(model, X, y, groups, client=client)
    model.require_state("learn")
    return model.merge(_count_all(_partitions(model, X, y, groups), client, model))


def _partitions(model: RamModel, X: Any, y: Any, groups: Any) -> list[Delayed]:
    mergeable(model)
    if is_classifier(model) == (y is None):
        raise ValueError(f"{type(model).__name__} {'needs' if y is None else 'takes no'} labels y")
    if groups is not None:
        taking_groups(model)
    return split(X, y, groups)


def _count_all(partitions: list[Delayed], client: Any, model: Model) -> Model:
    blank, count = ship(model.blank()), dask.delayed(_count, pure=False)
    return cast(Model, merge_counts([count(blank, rows) for rows in partitions], client))


def _count(blank: RamModel, rows: Labelled) -> RamModel:
    model = blank.blank()
    if rows.X.shape[0]:
        learn(model, rows)
    return model
