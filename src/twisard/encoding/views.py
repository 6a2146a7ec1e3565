"""Views of a row, side by side: its columns, a linear map of them and, in format 1, a kernel map of that."""

from typing import NamedTuple

import numpy as np

from twisard.encoding.affine import Affine
from twisard.encoding.scaler import Scaler, scale_rows
from twisard.table.fingerprints import as_floats


class Views(NamedTuple):
    """The maps from channels to the three views. Either of the last two views may be empty."""

    scaler: Scaler
    linear: Affine
    """Scaled channels to the linear view."""
    landmarks: Affine
    """The linear view ``x`` to ``|x - landmark|**2 - |x|**2``, for each landmark."""
    mixing: Affine
    """The similarity to each landmark to the kernel view."""

    @property
    def widths(self) -> tuple[int, int, int]:
        """How many features each view has."""
        return len(self.scaler.low), len(self.linear.bias), len(self.mixing.bias)

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Finite channels (rows, channels) to float32 features (rows, sum of widths)."""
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
        """The scaled columns and, if it is given, a linear map of them."""
        linear = linear or Affine.nothing(len(scaler.low))
        return cls(scaler, linear, Affine.nothing(len(linear.bias)), Affine.nothing(0))


@np.errstate(all="ignore")
def _similarities(linear: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """The kernel: a rational quadratic, shaped like a Gaussian but free of any library's ``exp``."""
    squares = np.square(linear)
    even, odd = ((squares[:, at::4] + squares[:, at + 2 :: 4]).cumsum(axis=1)[:, -1:] for at in (0, 1))
    return np.square(np.square(1 / (1 + np.abs(distances + (even + odd)))))
