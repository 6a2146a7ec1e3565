"""Turning columns into channels of finite numbers: a category becomes several, and gaps are imputed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from twisard.native.hashing import mix
from twisard.native.jit import kernel, read_only
from twisard.native.simd import as_bits, lesser, peek, poke
from twisard.table.means import means_by
from twisard.table.rows import check_no_infinity
from twisard.table.sampling import as_floats, as_kernel_input, fingerprints

CATEGORY_CHANNELS = 16
"""The number of channels for a categorical column. With this many, two categories seldom lie close
by chance."""
MOST_CENTROIDS = 256
"""The limit on imputation centroids, since filling a gap compares its row with every one of them."""
FEWEST_IN_MEAN = 3
"""The fewest distinct rows in a mean that is saved in the model file. A mean of fewer would reveal them."""
_LIGHTEST_VECTOR = 4
"""An embedding vector weighs at least as much as this many plain columns, since it varies in many directions
and a plain column in only one."""
_INFORMATIVE_SHARE = 0.2
"""A column gets a flag for its gaps if the class explains more than this share of the variance of being
empty. Below it, the flag would mostly add noise."""


@dataclass(frozen=True, eq=False)
class Channels:
    """How a row becomes channels: its numeric columns, then its categories, then flags for informative gaps.

    A category is 16 numbers in [0, 1) drawn from its hash. Any two categories are then about equally far
    apart, and one never seen before needs no change to the encoding. A gap takes its value from the
    imputation centroid (a mean of some training rows) that is nearest in the channels that the row does have.
    """

    categorical: np.ndarray
    """(columns,), bool: whether each column is categorical."""
    flagged: np.ndarray
    """(flags,), int64: the columns in which a gap says something about the class."""
    centroids: np.ndarray
    """(centroids, channels), float64: the imputation centroids."""
    most_gaps: np.ndarray
    """(), int64: a row with more empty cells than this is too empty to recognise."""
    widths: tuple[int, ...] = ()
    """The last columns are vectors of these lengths. Each is one cell: a text or a photo."""
    from_few_rows: bool = False
    """Whether the centroid is the mean of fewer than three distinct rows, for want of more."""

    @classmethod
    def fit(
        cls, sample: np.ndarray, classes: np.ndarray, categorical: np.ndarray, widths: tuple[int, ...] = ()
    ) -> "Channels":
        """Choose the flags from a sample of rows, and take the class means as imputation centroids."""
        gaps = np.isnan(sample) if sample.dtype.kind == "f" else np.zeros((0, len(categorical)), bool)
        cells = _cells(len(categorical), widths)
        sizes = _cell_sizes(len(cells), len(widths))
        most_gaps = np.array(max(sizes.sum() // 2, (gaps[:, cells] @ sizes).max(initial=0)), np.int64)
        bare = cls(
            categorical,
            cells[_informative_gaps(gaps[:, cells], classes)],
            np.empty((0, 0)),
            most_gaps,
            widths,
        )
        distinct = first_copies(sample)
        return bare.with_centroids(bare.unfilled(sample[distinct]), classes[distinct])

    def with_centroids(self, values: np.ndarray, clusters: np.ndarray) -> "Channels":
        """Make a copy whose centroids are the means of the largest ``clusters`` of the rows in ``values``.

        The rows must be distinct. ``forget`` doesn't change the centroids, so a cluster whose mean would
        reveal its rows gets none.
        """
        sizes = np.bincount(clusters)
        if sizes.max() < FEWEST_IN_MEAN:
            clusters, sizes = np.zeros_like(clusters), np.array([FEWEST_IN_MEAN])
        largest = np.argsort(-sizes, kind="stable")[: min(MOST_CENTROIDS, (sizes >= FEWEST_IN_MEAN).sum())]
        centroids = means_by(values, clusters, FEWEST_IN_MEAN)[largest]
        return replace(self, centroids=centroids, from_few_rows=len(values) < FEWEST_IN_MEAN)

    @cached_property
    def columns(self) -> np.ndarray:
        """The column that each channel comes from."""
        categories = np.repeat(np.flatnonzero(self.categorical), CATEGORY_CHANNELS)
        return np.concatenate([np.flatnonzero(~self.categorical), categories, self.flagged])

    @cached_property
    def n_numeric(self) -> int:
        """The number of leading channels that are numeric columns, unchanged."""
        return int(np.count_nonzero(~self.categorical))

    @cached_property
    def shares(self) -> np.ndarray:
        """Each channel's weight in distances. A change of category weighs as a column's whole range."""
        return np.where(self.of_category, 3 / CATEGORY_CHANNELS, self.parts)

    @cached_property
    def of_category(self) -> np.ndarray:
        """Whether each channel belongs to a categorical column."""
        channels = np.arange(len(self.columns))
        return (self.n_numeric <= channels) & (channels < len(channels) - len(self.flagged))

    @cached_property
    def parts(self) -> np.ndarray:
        """The fraction of a plain column that each channel counts as.

        A category's channels count as one column together. Beside plain columns, an embedding vector weighs
        as much as all of them together.
        """
        parts, n_plain = (
            np.where(self.of_category, 1 / CATEGORY_CHANNELS, 1),
            len(self.cells) - len(self.widths),
        )
        if len(self.cells) > 1 and self.widths:
            weight = max(n_plain, _LIGHTEST_VECTOR) if n_plain else min(self.widths)
            each = np.minimum(weight / np.repeat(self.widths, self.widths), 1)
            parts[self.n_numeric - len(each) : self.n_numeric] = each
        return parts

    @cached_property
    def cells(self) -> np.ndarray:
        """The first column of each cell."""
        return _cells(len(self.categorical), self.widths)

    def too_empty(self, block: np.ndarray) -> np.ndarray:
        """Whether each row has too many empty cells to be recognised."""
        gaps = np.isnan(block)
        return (
            gaps[:, self.cells] @ _cell_sizes(len(self.cells), len(self.widths))
            if self.widths
            else gaps.sum(axis=1)
        ) > self.most_gaps

    @cached_property
    def _by_channel(self) -> np.ndarray:
        return self.centroids.T.copy()

    @cached_property
    def distance_weights(self) -> np.ndarray:
        """The factor for each channel's difference, in the distance from a row to an imputation centroid."""
        spread = np.ptp(self.centroids / 2, axis=0)
        return np.divide(self.shares, spread, out=np.zeros(len(spread)), where=spread > 1e-300)

    def unfilled(self, block: np.ndarray) -> np.ndarray:
        """The channels of a block, with NaN for gaps."""
        if len(self.columns) == self.n_numeric:
            return as_kernel_input(block)
        block = as_floats(block)
        values = np.empty((len(block), len(self.columns)))
        _to_channels(block, self.columns, self.n_numeric, len(self.flagged), values)
        return read_only(values)

    def expand(self, block: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The finite channels of a block, and which rows are too empty (None if no row has a gap)."""
        values = self.unfilled(block)
        if values.dtype == np.uint8 or _all_finite(values):
            return values, None
        check_no_infinity(block)
        filled = values.astype(np.float64)
        _fill(filled, self._by_channel, self.distance_weights, np.empty(len(self.centroids)))
        return filled, self.too_empty(block)


def first_copies(rows: np.ndarray) -> np.ndarray:
    """The position of each distinct row's first copy, in rising order."""
    return np.sort(np.unique(fingerprints(rows), return_index=True)[1])


def _cells(n_columns: int, widths: tuple[int, ...]) -> np.ndarray:
    n_plain = n_columns - sum(widths)
    return np.append(np.arange(n_plain), n_plain + np.cumsum([0, *widths])[:-1])


def _cell_sizes(n_cells: int, n_vectors: int) -> np.ndarray:
    """Each cell's weight in the count of a row's gaps. A text or photo outweighs all the plain cells."""
    n_plain = n_cells - n_vectors
    return np.repeat([1, n_plain + 1], [n_plain, n_vectors])


def _informative_gaps(gaps: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The columns in which the class explains over a fifth of the variance of being empty, beyond chance."""
    candidates = np.flatnonzero(gaps.any(axis=0) & ~gaps.all(axis=0))
    if not len(candidates):
        return candidates
    _, classes, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    rates = gaps[:, candidates].mean(axis=0)
    by_class = means_by(gaps[:, candidates], classes)
    explained = sizes @ (by_class - rates) ** 2 / (len(gaps) * rates * (1 - rates))
    return candidates[explained > _INFORMATIVE_SHARE + 2 * (len(sizes) - 1) / len(gaps)]


@kernel
def _all_finite(values: np.ndarray) -> bool:
    finite = True
    for index in range(values.size):
        finite &= abs(peek(values, index)) < np.inf
    return finite


@kernel
def _to_channels(
    block: np.ndarray, columns: np.ndarray, n_numeric: int, n_flags: int, values: np.ndarray
) -> None:
    """Write the channels of ``block``, (rows, columns), to ``values``, (rows, channels). Gaps stay NaN."""
    first_flag = len(columns) - n_flags
    for row in range(len(block)):
        source, target = row * block.shape[1], row * len(columns)
        for channel in range(n_numeric):
            poke(values, target + channel, peek(block, source + peek(columns, channel)))
        for start in range(n_numeric, first_flag, CATEGORY_CHANNELS):
            code = peek(block, source + peek(columns, start))
            seed = mix(np.uint64(as_bits(code) + peek(columns, start)))
            for offset in range(CATEGORY_CHANNELS):
                drawn = np.int32(mix(seed + np.uint64(start + offset)) >> np.uint64(40)) / 2**24
                poke(values, target + start + offset, drawn if code == code else np.nan)
        for channel in range(first_flag, len(columns)):
            cell = peek(block, source + peek(columns, channel))
            poke(values, target + channel, np.float64(cell != cell))


@kernel
def _fill(
    values: np.ndarray, centroids: np.ndarray, distance_weights: np.ndarray, distances: np.ndarray
) -> None:
    """Replace each NaN with the value of the row's nearest centroid. ``centroids`` is (channels, centroids).

    Each channel's difference is capped, so that no single channel can dominate the distance.
    """
    for number in range(len(values)):
        row, whole, nearest = values[number], True, 0
        for channel in range(len(row)):
            whole &= row[channel] == row[channel]
        if whole:
            continue
        for centroid in range(len(distances)):
            distances[centroid] = 0.0
        for channel in range(len(row)):
            if row[channel] == row[channel] and distance_weights[channel]:
                for centroid in range(len(distances)):
                    gap = lesser(
                        abs(row[channel] - centroids[channel, centroid]) * distance_weights[channel], 4.0
                    )
                    distances[centroid] += gap * gap
        for centroid in range(len(distances)):
            nearest = centroid if distances[centroid] < distances[nearest] else nearest
        for channel in range(len(row)):
            if row[channel] != row[channel]:
                row[channel] = centroids[channel, nearest]
