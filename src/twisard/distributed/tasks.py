"""The tasks that every distributed job shares.

Dask runs a task again when its worker dies, and hands one input to many tasks. So no task changes an input:
that alone keeps a row from being counted twice.
"""

import copy
import pickle
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle
import dask
from dask.delayed import Delayed

from twisard.estimators.base import Model
from twisard.estimators.ram_model import RamModel

_FAN_IN = 4
"""How many results one task merges. Each level of the tree copies the counts, and holds this many at once."""


def mergeable(model: Model) -> RamModel:
    """Return the model if it can be fitted in partitions, and otherwise raise a ValueError."""
    if not isinstance(model, RamModel):
        raise ValueError(f"{type(model).__name__} cannot be fitted in partitions, because it has no merge")
    return model


def broadcast(model: Model) -> Delayed:
    """Make a snapshot of the model for tasks to share. It gets one thread, as Dask runs a task on each core.

    It travels as bytes in the graph, since scattered data would be lost with the worker that held it.
    """
    packed = cloudpickle.dumps(copy.copy(model).set_params(n_jobs=None))
    return dask.delayed(pickle.loads, pure=False)(packed)


def merge_samplers(samplers: Sequence[Delayed], client: Any) -> Any:
    """Merge the samplers of all partitions, in their order."""
    return _tree(samplers, copy.deepcopy).compute(scheduler=client)


def merge_counts(models: Sequence[Delayed], client: Any) -> RamModel:
    """Merge models into one that has the rows of all."""
    return _tree(models, lambda first: first.blank().merge(first)).compute(scheduler=client)


def _tree(level: Sequence[Delayed], duplicate: Callable[[Any], Any]) -> Delayed:
    """Merge results in a tree. Each merge starts from a ``duplicate``, so that no input changes."""
    merge = dask.delayed(_merge, pure=False)
    while len(level) > 1:
        runs = (level[start : start + _FAN_IN] for start in range(0, len(level), _FAN_IN))
        level = [merge(duplicate, *run) if len(run) > 1 else run[0] for run in runs]
    return level[0]


def _merge(duplicate: Callable[[Any], Any], first: Any, *others: Any) -> Any:
    total = duplicate(first)
    for other in others:
        total.merge(other)
    return total
