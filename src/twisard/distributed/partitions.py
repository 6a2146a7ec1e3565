"""Dask collections as partitions of whole rows, and a sample of them."""

from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from dask.delayed import Delayed
from scipy import sparse

from twisard.io.sample import HashSampler
from twisard.table.inputs import open_input
from twisard.table.labels import check_labels
from twisard.table.rows import Labelled


def whole_rows(X: Any) -> Any:
    """``X``, with every column in each partition."""
    if isinstance(X, dd.DataFrame):
        return X
    if not isinstance(X, da.Array) or X.ndim != 2:
        raise ValueError(f"X must be a Dask data frame or a 2-D Dask array, got {type(X).__name__}")
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def split(X: Any, y: Any, groups: Any) -> list[Delayed]:
    """Each partition as `Labelled` rows. ``y`` and ``groups`` may name columns of ``X``."""
    X, beside = whole_rows(X), {"y": y, "groups": groups}
    named = {role: name for role, name in beside.items() if isinstance(name, str)}
    for role, name in named.items():
        if name not in getattr(X, "columns", ()):
            raise ValueError(f"{role}={name!r} is not a column of X")
        beside[role] = X[name]
    blocks = _blocks(X.drop(columns=list(named.values())) if named else X)
    columns = [
        [None] * len(blocks) if values is None else _blocks_beside(X, values, role)
        for role, values in beside.items()
    ]
    return list(map(dask.delayed(_labelled, pure=False), blocks, *columns))


def _blocks(collection: Any) -> list[Delayed]:
    # Optimised apart, a frame and one of its columns can come back cut into different partitions.
    blocks = collection.to_delayed(optimize_graph=False)
    return blocks.ravel().tolist() if isinstance(blocks, np.ndarray) else blocks


def _blocks_beside(X: Any, values: Any, role: str) -> list[Delayed]:
    if not isinstance(values, dd.Series | da.Array) or values.ndim != 1:
        raise ValueError(
            f"{role} must be a Dask series, a 1-D Dask array or a column's name, got {type(values).__name__}"
        )
    if isinstance(X, da.Array) and isinstance(values, da.Array) and X.shape[0] == values.shape[0]:
        values = values.rechunk(X.chunks[:1])
    if values.npartitions != X.npartitions:
        raise ValueError(
            f"X has {X.npartitions} partitions and {role} has {values.npartitions}; cut them at the same rows"
        )
    return _blocks(values)


def _labelled(X: Any, y: Any, groups: Any) -> Labelled:
    for role, values in (("y", y), ("groups", groups)):
        if values is None:
            continue
        indexed = isinstance(X, pd.DataFrame) and isinstance(values, pd.Series)
        if len(values) != X.shape[0] or (indexed and not X.index.equals(values.index)):
            raise ValueError(f"a partition of X and its {role} hold different rows; take both from one frame")
    return Labelled(X, *(None if values is None else np.asarray(values) for values in (y, groups)))


class PartitionSampler(HashSampler[Labelled]):
    """The sampler of one partition. The rows keep their container and types."""

    def __init__(self, rows: Labelled) -> None:
        n_rows, n_columns = rows.X.shape
        super().__init__(range(n_columns), max(n_columns, 1))
        if n_rows:
            if rows.y is not None and pd.isna(check_labels(rows.y, n_rows)).any():
                raise ValueError("a row has no label: y holds a missing value")
            column = open_input(rows.X).column
            self._offer(rows, n_rows, lambda position: _as_arrow(column(position)), rows.y)

    def sample(self) -> Labelled:
        """The sample, in the order of the partitions."""
        return self._in_order()[0]

    def _take(self, rows: Labelled, chosen: np.ndarray) -> Labelled:
        X: Any = rows.X
        X = (
            X.iloc[chosen]
            if isinstance(X, pd.DataFrame)
            else (X.tocsr() if sparse.issparse(X) else X)[chosen]
        )
        return Labelled(X, *(None if values is None else values[chosen] for values in rows[1:]))

    def _join(self, pieces: list[Labelled]) -> Labelled:
        tables, *beside = zip(*pieces, strict=True)
        X: Any
        if isinstance(tables[0], pd.DataFrame):
            X = pd.concat(tables, ignore_index=True)
            # Pandas forgets that a column is categorical when the partitions' categories differ.
            X = X.astype(dict.fromkeys(tables[0].select_dtypes("category"), "category"))
        elif sparse.issparse(tables[0]):
            X = sparse.vstack(tables)
        else:
            X = (np.ma if any(map(np.ma.isMaskedArray, tables)) else np).concatenate(tables)
        return Labelled(X, *(None if values[0] is None else np.concatenate(values) for values in beside))


def _as_arrow(column: Any) -> pa.Array:
    return column if isinstance(column, pa.Array) else pa.array(column.astype(np.float64))
