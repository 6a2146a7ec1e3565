"""Planning for a ``max_size``: what the encoding and the RAMs may take of it.

The plan only aims. Calibration measures, and leaves out the last RAMs and landmarks that have no room.
"""

import json
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from twisard.encoding.affine import Affine
from twisard.encoding.channels import CATEGORY_CHANNELS, FEWEST_IN_MEAN, Channels
from twisard.encoding.rounding import to_grid, to_single
from twisard.encoding.scaler import Scaler
from twisard.memory.wiring import Wiring
from twisard.model.batch import Batch
from twisard.model.recipe import Recipe

_FIXED, _FOR_CATEGORIES, _PER_CHANNEL, _PER_CLASS = 7168, 6144, 80, 64
"""Bytes, a little more than the least model takes. Up to there all sizes have one plan, and so one least."""
_NAME_COPIES = 3
"""A file names a column in its schema and in its metadata, and may in a parameter."""
_CENTROID_SHARE, _VIEW_SHARE = 0.03, 0.1
"""Of the room. A few profiles fill gaps nearly as well as many, and a dearer view is not worth its RAMs."""
_DIRECTION_BYTES = 20
"""Beside its weights, a direction of the view has a bias and a range."""
RAM_SHARE = 0.1
"""What RAMs get beside a head that could use it all. A landmark tells more for its bytes."""
_RAM_BYTES, _WIRING_BYTES = 1000, 100
"""Aimed at for each RAM, and its wires. Few large RAMs match coarsely, and many small ones too easily."""
_BUCKET_BYTES, _BUCKET_ENTRIES = 0.4, 8
"""What an entry takes beside its record, and the most entries that share a bucket when exported."""
_SPARE_RAMS = 1.5
"""So many times as many are planned, since their sizes are overestimated."""
_FEWEST_RAMS, _FEWEST_KEY_BITS, _FEWEST_ENTRIES_PER_CLASS = 8, 12, 4
"""With fewer, all rows would match alike."""
_AMPLE = 2**22
"""With this much room, and as much for each 1,000 channels, a model is planned as if it had no bound."""


class Budget(NamedTuple):
    """The bytes that a model has beyond the least that it needs."""

    spare: float
    n_channels: int
    n_classes: int
    n_rows: int

    @classmethod
    def of(cls, max_size: int | None, batch: Batch, n_rows: int) -> "Budget | None":
        """None where the size is no constraint."""
        schema, n_classes = batch.schema, len(batch.classes)
        n_categories = int(schema.categorical.sum())
        n_channels = len(schema.sources) + (CATEGORY_CHANNELS - 1) * n_categories
        if max_size is None or max_size >= _AMPLE * (1 + (n_channels + 2 * n_classes) / 1000):
            return None
        texts = len(json.dumps([*schema.held * _NAME_COPIES, *map(str, batch.classes)]))
        least = _FIXED + _FOR_CATEGORIES * bool(n_categories) + _PER_CHANNEL * n_channels + texts
        least += n_classes * (_PER_CLASS + n_classes)
        return cls(max(max_size - least, 0), n_channels, n_classes, n_rows)

    def for_columns(self, recipe: Recipe) -> Recipe:
        n_centroids = int(_CENTROID_SHARE * self.spare / (np.float32().itemsize * self.n_channels))
        return replace(recipe, compact=True, most_centroids=min(max(n_centroids, 1), recipe.most_centroids))

    def for_view(self, linear: Affine | None) -> Affine | None:
        """The linear view in a byte for each weight, if there is room for it."""
        room = _VIEW_SHARE * self.spare
        if linear is None or linear.weights.size + _DIRECTION_BYTES * len(linear.bias) > room:
            return None
        return Affine(to_grid(linear.weights), linear.bias)

    def for_rams(self, recipe: Recipe, has_head: bool) -> Recipe:
        """Fewer and smaller RAMs, with keys just long enough to fill a record of one byte or two."""
        n_landmarks = min(recipe.most_landmarks, self.n_rows // FEWEST_IN_MEAN)
        n_directions = min(self.n_channels, recipe.most_metric_directions)
        head = n_landmarks * (n_directions + self.n_classes) + self.n_channels * n_directions
        room = max(self.spare - head, RAM_SHARE * self.spare) if has_head else self.spare
        usual, record_bits, class_bits = recipe.one_class_rams, 8, 0
        if self.n_classes > 1:
            usual, record_bits, class_bits = recipe.n_rams, 16, self.n_classes.bit_length()
        entry_bytes = record_bits / 8 + _BUCKET_BYTES
        ram_bytes = min(_RAM_BYTES, self.n_rows * entry_bytes) + _WIRING_BYTES
        n_rams = np.clip(room / ram_bytes, _FEWEST_RAMS, usual)
        entries = (room / n_rams - _WIRING_BYTES) / entry_bytes
        entries = int(np.clip(entries, _FEWEST_ENTRIES_PER_CLASS * self.n_classes, recipe.most_entries))
        key_bits = recipe.key_bits
        if class_bits <= record_bits // 2:
            bucket_bits = max(min(entries, self.n_rows) // _BUCKET_ENTRIES, 1).bit_length()
            key_bits = int(np.clip(bucket_bits + record_bits - class_bits, _FEWEST_KEY_BITS, key_bits))
        n_rams = int(min(_SPARE_RAMS * n_rams, usual))
        return replace(recipe, n_rams=n_rams, one_class_rams=n_rams, most_entries=entries, key_bits=key_bits)


def rounded_columns(channels: Channels, scaler: Scaler, recipe: Recipe) -> tuple[Channels, Scaler]:
    """In single precision where that will do, and with no more profiles than the recipe has room for."""
    tolerance = 1 / recipe.resolution**2 / scaler.beyond
    tolerance = np.minimum(tolerance, 1 / (4 * recipe.resolution) / scaler.bend)
    places = (to_single(values, tolerance) for values in scaler[:3])
    centroids = channels.centroids[: recipe.most_centroids]
    return replace(channels, centroids=centroids), Scaler(*places, *map(to_single, scaler[3:]))


def in_order_of_need(wiring: Wiring, n_views: int) -> Wiring:
    """So that any number of first RAMs span all address lengths, in each view.

    The very first has a single wire: however few RAMs are left, a known row matches in one.
    """
    ranks = np.arange(wiring.n_rams) % (wiring.n_rams // n_views)
    # The ranks with their binary digits reversed: 0, 1/2, 1/4, 3/4, ...
    places = np.array([int(f"{rank:016b}"[::-1], 2) for rank in ranks])
    wiring = wiring.of_rams(np.argsort(places, kind="stable"))
    dropped = np.arange(1, wiring.starts[1])
    lengths = np.append(1, np.diff(wiring.starts)[1:])
    return Wiring.from_lengths(
        lengths, np.delete(wiring.channels, dropped), np.delete(wiring.cuts, dropped), wiring.key_bits
    )
