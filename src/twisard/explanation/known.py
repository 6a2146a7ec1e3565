"""The model's sample of training rows, as the yardstick for new ones."""

from functools import cached_property

import numpy as np
from sklearn.neighbors import NearestNeighbors

from twisard.encoding.warp import Warp
from twisard.explanation.usual import Usual
from twisard.model.planning.directions import columns_only, tame
from twisard.model.state import Knowledge


class Known:
    """The sampled rows of the known classes, in random order.

    Attributes
    ----------
    rows : ndarray of shape (rows, columns)
    places : ndarray of shape (rows,)
        Each row's index in the model's classes.
    copies : ndarray of shape (rows,)
    views : Views
        The model's own, or for a model without any, the columns on a common scale.
    """

    def __init__(self, knowledge: Knowledge) -> None:
        sample, register, encoder = knowledge.sample, knowledge.register, knowledge.design.encoder
        places = register.places[sample.labels]
        order = np.lexsort((places, sample.hashes))
        order = order[places[order] < len(register.classes)]
        if not len(order):
            raise ValueError("every training row that the model had kept is forgotten: learn some more rows")
        self.rows, self.places, self.channels = sample.rows[order], places[order], encoder.channels
        self.copies = sample.copies[order]
        self.views = encoder.views or columns_only(
            Warp.fit(self.channels.spell(self.rows), self.channels.n_numeric)
        )

    def members(self, place: int) -> np.ndarray:
        """The positions of a class's rows, or of all rows if forgetting has left the class none."""
        members = np.flatnonzero(self.places == place)
        return members if len(members) else np.arange(len(self.places))

    def warp(self, block: np.ndarray) -> np.ndarray:
        """The numeric columns of a block, gaps filled, on a scale on which the training range is 0 to 1."""
        return self._warp_channels(block)[:, : self.channels.n_numeric].astype(np.float64)

    def _warp_channels(self, block: np.ndarray) -> np.ndarray:
        return columns_only(self.views.warp).apply(self.channels.expand(block)[0])

    def nearest(self, block: np.ndarray, places: np.ndarray, p_values: np.ndarray) -> np.ndarray:
        """The model's nearest classes, ``places``. Where it sees no likeness at all, the nearest row's."""
        places, lost = places.copy(), p_values == 0
        if lost.any():
            weights = np.sqrt(self.channels.shares)
            ours, theirs = (tame(self._warp_channels(rows)) * weights for rows in (block[lost], self.rows))
            places[lost] = self.places[nearest_rows(ours, theirs, 1)[1][:, 0]]
        return places

    def usual(self, place: int, column: int, kind: str, names: dict[int, str]) -> Usual:
        """What a class usually has in one column."""
        members = self.members(place)
        return Usual.of(self.rows[members, column], kind, names, self.copies[members])

    def unwarp(self, warped: np.ndarray, channels: np.ndarray) -> np.ndarray:
        """Values of the numeric ``channels``, one for each, back in the user's units."""
        with np.errstate(over="ignore"):
            return Warp(*(field[channels] for field in self.views.warp)).undo(warped)

    @cached_property
    def warped(self) -> np.ndarray:
        return self.warp(self.rows)


def nearest_rows(points: np.ndarray, among: np.ndarray | None, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The distances to, and positions of, each point's nearest rows: among the other points, if None."""
    search = NearestNeighbors(n_neighbors=count, algorithm="brute")
    return search.fit(points).kneighbors() if among is None else search.fit(among).kneighbors(points)
