"""The encoder, which turns a block of columns into channels, then into views, and then into levels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from twisard.encoding.affine import Affine
from twisard.encoding.channels import Channels
from twisard.encoding.scaler import Scaler, scale_rows
from twisard.encoding.thermometer import Levels, Thermometer
from twisard.table.sampling import as_floats


class Views(NamedTuple):
    """The maps from channels to the three views. Either of the last two views may be empty."""

    scaler: Scaler
    linear: Affine
    """Maps the scaled channels to the linear view."""
    landmarks: Affine
    """Maps the linear view ``x`` to ``|x - landmark|**2 - |x|**2``, for each landmark."""
    mixing: Affine
    """Maps the similarities to the landmarks to the kernel view, which only models from format 1 have."""

    @property
    def widths(self) -> tuple[int, int, int]:
        """How many features each view has."""
        return len(self.scaler.low), len(self.linear.bias), len(self.mixing.bias)

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Map finite channels, (rows, channels), to float32 features, (rows, sum of widths)."""
        n_channels, n_linear, n_kernel = self.widths
        features = np.empty((len(values), n_channels + n_linear + n_kernel), np.float32)
        scale_rows(self.scaler, as_floats(values), features)
        self.linear.apply(features, 0, features, n_channels)
        if n_kernel:
            near = np.empty((len(values), len(self.landmarks.bias)), np.float32)
            self.landmarks.apply(features, n_channels, near, 0)
            near = _similarities(features[:, n_channels : n_channels + n_linear], near)
            self.mixing.apply(near, 0, features, n_channels + n_linear)
        return features

    @classmethod
    def of_columns(cls, scaler: Scaler, linear: Affine | None = None) -> "Views":
        """Make views of just the scaled columns and, if it is given, a linear map of them."""
        linear = linear or Affine.nothing(len(scaler.low))
        return cls(scaler, linear, Affine.nothing(len(linear.bias)), Affine.nothing(0))


class Encoded(NamedTuple):
    """A block of rows, encoded."""

    features: np.ndarray
    """(rows, features): what the thermometer read."""
    levels: Levels
    too_empty: np.ndarray | None
    """(rows,), bool: rows with too many gaps to be recognised. None if no row has a gap."""


@dataclass(frozen=True, eq=False)
class Encoder:
    """Maps columns to channels, optionally to views of them, and to levels. It is fixed once fitted."""

    channels: Channels
    views: Views | None
    thermometer: Thermometer

    @property
    def n_features(self) -> int:
        return len(self.thermometer.low)

    def rows_to_read(self, n_classes: int) -> int:
        """How many rows to score at once: enough to repay loading each table, but few enough for cache."""
        cells = self.n_features * (1 if self.views is None else 3)  # Views are made in several steps.
        return max(min(3 * 2**19 // cells, 2**21 // max(n_classes, 1), 8192), 64)

    def rows_to_write(self) -> int:
        """How many rows to learn at once. Larger blocks grow the tables less often."""
        return max(min(2**26 // (self.n_features * (1 if self.views is None else 16)), 61_440), 64)

    def encode(self, block: np.ndarray) -> Encoded:
        """Encode rows of shape (rows, columns), as :class:`~twisard.table.rows.Rows` gives them."""
        features, too_empty = self.channels.expand(block)
        if self.views is not None:
            features = self.views.apply(features)
        return Encoded(features, self.thermometer.encode(features), too_empty)

    def decode(self, levels: np.ndarray) -> np.ndarray:
        """Turn levels, (rows, numeric columns), back into values in the user's units, (rows, columns).

        Categorical columns are NaN.
        """
        numeric = self.channels.n_numeric
        values = self.thermometer.decode(np.pad(levels, ((0, 0), (0, self.n_features - numeric))))
        if self.views is not None:
            values = self.views.scaler.undo(values[:, : self.views.widths[0]])
        columns = np.full((len(levels), len(self.channels.categorical)), np.nan)
        columns[:, ~self.channels.categorical] = values[:, :numeric]
        return columns


def scaled_channels(block: np.ndarray, channels: Channels, scaler: Scaler) -> np.ndarray:
    """Compute only the first view of a block: its channels, imputed, and scaled to a range of 0 to 1."""
    return Views.of_columns(scaler).apply(channels.expand(block)[0])


@np.errstate(all="ignore")
def _similarities(linear: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Apply a rational quadratic kernel, which is shaped like a Gaussian but needs no library's ``exp``."""
    squares = np.square(linear)
    even, odd = ((squares[:, at::4] + squares[:, at + 2 :: 4]).cumsum(axis=1)[:, -1:] for at in (0, 1))
    return np.square(np.square(1 / (1 + np.abs(distances + (even + odd)))))
