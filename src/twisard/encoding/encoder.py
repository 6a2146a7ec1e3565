"""The whole way from a block of columns to levels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from twisard.encoding.channels import Channels
from twisard.encoding.levels import Levels
from twisard.encoding.thermometer import Thermometer
from twisard.encoding.views import Views
from twisard.limits import MAX_RESOLUTION
from twisard.storage.arrays import Stored, section


class Encoded(NamedTuple):
    """A block of rows, encoded."""

    features: np.ndarray
    """(rows, features): what the thermometer read."""
    levels: Levels
    too_empty: np.ndarray | None
    """(rows,), bool: rows with too many gaps to be recognised. None if no row has a gap."""


@dataclass(frozen=True, eq=False)
class Encoder:
    """Columns to channels, optionally to views of them, and those to levels. Fixed once it is fitted."""

    channels: Channels
    views: Views | None
    thermometer: Thermometer

    @property
    def n_features(self) -> int:
        return len(self.thermometer.low)

    def encode(self, block: np.ndarray) -> Encoded:
        """Encode rows of shape (rows, columns), as :class:`~twisard.table.rows.Rows` gives them."""
        features, too_empty = self.channels.expand(block)
        if self.views is not None:
            features = self.views.apply(features)
        return Encoded(features, self.thermometer.encode(features), too_empty)

    def decode(self, levels: np.ndarray) -> np.ndarray:
        """Levels of the numeric columns, (rows, numeric columns), to (rows, columns) in the user's units.

        Categorical columns are NaN.
        """
        numeric = self.channels.n_numeric
        values = self.thermometer.decode(np.pad(levels, ((0, 0), (0, self.n_features - numeric))))
        if self.views is not None:
            values = self.views.warp.undo(values[:, : self.views.widths[0]])
        columns = np.full((len(levels), len(self.channels.categorical)), np.nan)
        columns[:, ~self.channels.categorical] = values[:, :numeric]
        return columns

    def export(self) -> dict[str, np.ndarray]:
        scale = self.thermometer
        return {
            **section("channels", self.channels.export()),
            **section("views", {} if self.views is None else self.views.export()),
            **section(
                "cuts", {"low": scale.low, "span": scale.span, "resolution": np.array(scale.resolution)}
            ),
        }

    @classmethod
    def restore(cls, stored: Stored, categorical: np.ndarray) -> "Encoder":
        channels = Channels.restore(stored.section("channels"), categorical)
        size = len(channels.columns)
        views = Views.restore(stored.section("views"), size) if stored.section("views") else None
        size = size if views is None else sum(views.widths)
        cuts = stored.section("cuts")
        resolution = int(cuts.take("resolution", np.int64, low=1, high=MAX_RESOLUTION))
        low, span = cuts.take("low", np.float64, size), cuts.take("span", np.float64, size, low=1e-300)
        return cls(channels, views, Thermometer(low, span, resolution))
