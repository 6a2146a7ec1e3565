"""Wide sparse rows, such as TF-IDF, which the default models read as short dense vectors.

A row is scaled to unit length, and its vector has three parts:

- The *sketch* adds each value, with a sign, to a few cells that the hash of its column picks, and is then
  rotated. It needs no fitting, so it reads a column that the first fit never saw as well as any other.
- The *readings* are fitted to the first rows, and are free of the sketch's noise. A classifier's are the
  probabilities of its classes, by logistic regression. A detector has one: the cosine with the nearest mean
  of a cluster of rows.
- The binary logarithm of the length that the row had, to a whole number.

The sketch of an unfamiliar row is *stretched*, which puts it far from all other rows but those that share its
columns. A classifier stretches a row that has none of the first rows' shared columns. A detector stretches
each row by as much as its reading falls short.

Values and weights are rounded to whole numbers. Their sums are then exact in any order, so a row gets the
same bits in every batch and on every machine.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy

from twisard.limits import MAX_ROWS, check_limit
from twisard.native.hashing import mix
from twisard.native.threads import spans
from twisard.table.kinds import NUMBER
from twisard.table.rows import BLOCK_CELLS, InfinityError, Rows
from twisard.table.sampling import fingerprints
from twisard.table.schema import Bound, Schema, positional_names

MAX_SPARSE_COLUMNS = 2**20
"""The width of scikit-learn's ``HashingVectorizer``."""
SOURCE = "sparse row"
"""The name of the vector, where a message must name the source of a number."""
N_HASHES = 4
"""Each column has a cell in each quarter of the sketch, so that two columns are never wholly confused."""

_LEVELS = 2.0**15
"""A row's largest value becomes this whole number. The squares of a whole row still add up exactly."""
_SQUARINGS = 6
"""``exp(x)`` is taken as ``(1 + x / 64) ** 64``, since libraries differ in its last digits."""


class HeldOut(NamedTuple):
    """The readings that the rows behind the weights get from weights that were fitted without them.

    Those rows are learned with these. With their plain readings they would look surer than any new row.
    """

    keys: np.ndarray
    """The fingerprints of the rows' sketches, ascending."""
    readings: np.ndarray
    """(rows, readings), float16."""


class ColumnMap(NamedTuple):
    """All that is fitted of the map from a sparse row to its vector."""

    sketch_width: int
    """A power of two."""
    shared: np.ndarray
    """The columns that three or more distinct training rows had, ascending."""
    weights: np.ndarray
    """(shared, outputs), int8: the regression, or a detector's means. There may be no outputs."""
    unit: float
    """What a weight of 1 stands for."""
    full_cosine: float
    """The reading from which a detector stretches a row no more, or 0 if the weights are a regression."""
    damped: np.ndarray
    """The columns that most rows have, with values that would drown the others, ascending."""
    dampings: np.ndarray
    """What each of those is multiplied by."""
    stretch: float
    """The most that a sketch is multiplied by."""
    reads_zeros: bool
    """Whether a row of zeros is a row like any other. If not it is empty: never learned, and unknown."""

    @property
    def width(self) -> int:
        return self.sketch_width + self.n_readings + 1

    @property
    def n_readings(self) -> int:
        return 1 if self.full_cosine else int(self.weights.shape[1])

    def apply(self, matrix: Any, held_out: HeldOut | None = None) -> np.ndarray:
        """The vectors of the rows of a matrix from :func:`tidy`, as float32."""
        whole, lengths, sizes = self.whole_numbers(matrix)
        known = select(whole, self.shared)
        sketch, readings = (
            (self._sketch(whole) / lengths[:, None]).astype(np.float32),
            self.read(known, lengths),
        )
        if held_out is not None:
            places, found = find(fingerprints(sketch), held_out.keys)
            readings[found] = held_out.readings[places[found]]
        if self.full_cosine:
            strangeness = 1 - (readings / self.full_cosine).clip(0, 1)
        else:
            strangeness = np.diff(known.indptr)[:, None] == 0
            readings *= ~strangeness  # Or a later class of such rows would draw in every row that is unsure.
        sketch = sketch * (1 + (self.stretch - 1) * strangeness)
        vectors = np.column_stack([sketch, readings, sizes]).astype(np.float32)
        vectors[np.diff(matrix.indptr) == 0] = 0 if self.reads_zeros else np.nan
        return vectors

    def whole_numbers(self, matrix: Any) -> tuple[Any, np.ndarray, np.ndarray]:
        """The rows in whole numbers, their lengths in those, and about the logarithms of their own."""
        rows, values = _row_of_each(matrix), matrix.data.astype(np.float64)
        fractions, exponents = np.frexp(values)
        # Single precision first, so that a copy of the matrix in that type has the same vectors.
        values = np.ldexp(fractions.astype(np.float32).astype(np.float64), np.minimum(exponents, 1000))
        places, is_damped = find(matrix.indices, self.damped)
        values[is_damped] *= self.dampings[places[is_damped]]
        largest = np.full(matrix.shape[0], np.finfo(np.float64).tiny)
        np.maximum.at(largest, rows, np.abs(values))
        values = np.rint(values / largest[rows] * _LEVELS)
        lengths = np.sqrt(np.maximum(np.bincount(rows, values * values, len(largest)), 1))
        # The steps lie between the powers of two, so that rows of unit length are far from any.
        sizes = np.frexp(largest * (lengths / _LEVELS) * np.sqrt(2))[1] - 1
        return scipy.sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape), lengths, sizes

    def read(self, known: Any, lengths: np.ndarray) -> np.ndarray:
        """The readings of rows in whole numbers, in the shared columns only."""
        used = np.unique(known.indices)  # Converting all the weights would take longer than a few rows do.
        sums = select(known, used) @ self.weights[used].astype(np.float64) * (self.unit / lengths[:, None])
        if self.full_cosine:
            return np.asarray(sums.max(axis=1, keepdims=True, initial=0))
        odds = np.maximum(1 + (sums - sums.max(axis=1, keepdims=True, initial=-np.inf)) / 2**_SQUARINGS, 0)
        for _ in range(_SQUARINGS):
            odds *= odds
        return np.asarray(odds / odds.cumsum(axis=1)[:, -1:])

    def _sketch(self, whole: Any) -> np.ndarray:
        hashes = mix.py_func(whole.indices.astype(np.uint64) + np.uint64(1))  # type: ignore[attr-defined]
        size, parts = self.sketch_width // N_HASHES, []
        firsts = _row_of_each(whole) * size
        for shift in range(0, 64, 64 // N_HASHES):
            bits = (hashes >> np.uint64(shift)).astype(np.uint16)
            signed = np.where(bits & 1, whole.data, -whole.data)
            sums = np.bincount(firsts + (bits >> 1) % size, signed, whole.shape[0] * size)
            parts.append(sums.reshape(-1, size))
        # A short row fills few cells. Turned, it has a value in each, and their scales are then all alike.
        return np.asarray(np.hstack(parts) @ _turn(self.sketch_width) / np.sqrt(N_HASHES * self.sketch_width))


@dataclass(frozen=True, eq=False, kw_only=True)
class SparseSchema(Schema):
    """The schema of a wide sparse matrix. Every column is a number in use, and a bound row is one vector."""

    column_map: ColumnMap = field(repr=False)
    held_out: HeldOut | None = field(repr=False)

    @classmethod
    def of(cls, n_columns: int, column_map: ColumnMap, held_out: HeldOut | None = None) -> SparseSchema:
        names, kinds = positional_names(n_columns), (NUMBER,) * n_columns
        return cls(None, n_columns, names, kinds, column_map=column_map, held_out=held_out)

    @cached_property
    def plain(self) -> tuple[str, ...]:
        return ()

    @cached_property
    def sources(self) -> tuple[str, ...]:
        return (SOURCE,) * self.column_map.width

    @property
    def categorical(self) -> np.ndarray:
        return np.zeros(self.column_map.width, bool)

    @property
    def widths(self) -> tuple[int, ...]:
        return (self.column_map.width,)

    @property
    def held(self) -> tuple[str, ...]:
        return ()

    def bind(self, X: Any, threads: int = 1, embedder: Any = None) -> Rows:
        if isinstance(X, Bound):
            return X.rows
        if not (scipy.sparse.issparse(X) and X.shape[1:] == (self.n_inputs,) and X.shape[0] and is_real(X)):
            rows = self._as_table.bind(X)  # This also says what is wrong with any other sparse matrix.
            blocks = (rows.block(*span) for span in spans(len(rows), max(BLOCK_CELLS // self.n_inputs, 1)))
            X = scipy.sparse.vstack([scipy.sparse.csr_array(block) for block in blocks])
        return SparseRows(tidy(X), self)

    def narrow(self, rows: Rows, sources: tuple[str, ...]) -> Rows:
        return rows

    @cached_property
    def _as_table(self) -> Schema:
        return Schema(None, self.n_inputs, self.columns, self.kinds)


class SparseRows(Rows):
    """The rows of a sparse matrix, which become vectors a block at a time."""

    def __init__(self, matrix: Any, schema: SparseSchema, held_out: HeldOut | None = None) -> None:
        self.matrix, self.schema, self._held_out = matrix, schema, held_out

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    def block(self, start: int, stop: int) -> np.ndarray:
        column_map, (start, stop, _) = self.schema.column_map, slice(start, stop).indices(len(self))
        block, ends = np.empty((stop - start, column_map.width), np.float32), self.matrix.indptr
        # Mapping takes some ten numbers of scratch for each value.
        step = max(len(block) * (BLOCK_CELLS // 10) // max(int(ends[stop] - ends[start]), 1), 1)
        for first, last in spans(len(block), step):
            is_all = last - first == len(self)
            part = self.matrix if is_all else self.matrix[start + first : start + last]
            block[first:last] = column_map.apply(part, self._held_out)
        return block

    def to_learn(self) -> Rows:
        return SparseRows(self.matrix, self.schema, self.schema.held_out)

    def columns_apart(self, ours: np.ndarray, theirs: np.ndarray, count: int) -> dict[str, list[np.ndarray]]:
        """The columns that some rows have most beyond others, with the values of both sets of rows."""
        sides = self.matrix[ours], self.matrix[theirs]
        here, there = (abs(side).sum(axis=0, dtype=np.float64) / max(side.shape[0], 1) for side in sides)
        used = np.unique(sides[0].indices)
        return {
            self.schema.columns[column]: [side[:, [column]].toarray().ravel() + 0.0 for side in sides]
            for column in used[np.argsort((there - here)[used], kind="stable")[:count]]
            if here[column] > there[column]
        }


def is_real(X: Any) -> bool:
    """Whether a sparse matrix has two axes, and real numbers."""
    return bool(X.ndim == 2 and X.dtype.kind in "biuf")


def tidy(X: Any) -> Any:
    """A sparse matrix as CSR, with each cell stored once and no stored zero. A NaN counts as zero."""
    check_limit("the number of rows", X.shape[0], MAX_ROWS)
    matrix = scipy.sparse.csr_array(X)
    if not (matrix.has_canonical_format and matrix.data.all() and np.isfinite(matrix.data).all()):
        matrix = matrix.copy()  # The user's own is left as it is.
        matrix.sum_duplicates()
        if len(infinite := np.flatnonzero(np.isinf(matrix.data))):
            error = InfinityError(int(_row_of_each(matrix)[infinite[0]]), int(matrix.indices[infinite[0]]))
            raise error.named(positional_names(matrix.shape[1]), 0)
        matrix.data[np.isnan(matrix.data)] = 0
        matrix.eliminate_zeros()
    return matrix


def find(values: np.ndarray, ascending: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The position of each value in a sorted array, and whether it is there at all."""
    places = ascending.searchsorted(values)
    return places, ascending.take(places, mode="clip") == values if len(ascending) else places > 0


def select(matrix: Any, columns: np.ndarray) -> Any:
    """Some ascending columns of a CSR matrix. SciPy's indexing takes time for each column that is left."""
    places, found = find(matrix.indices, columns)
    ends = np.append(0, np.cumsum(found))[matrix.indptr]
    return scipy.sparse.csr_array((matrix.data[found], places[found], ends), (matrix.shape[0], len(columns)))


@cache
def _turn(width: int) -> np.ndarray:
    """A Hadamard matrix. Its product with whole numbers is exact, in whatever order BLAS adds them."""
    return np.asarray(scipy.linalg.hadamard(width, np.float64))


def _row_of_each(matrix: Any) -> np.ndarray:
    """The row of each stored value."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
