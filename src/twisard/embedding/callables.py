"""A user's own function as an embedder."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy

from twisard.embedding.embedder import Load
from twisard.embedding.failures import failing_as
from twisard.embedding.identity import Identity, probe_revision
from twisard.embedding.notes import Flaw
from twisard.limits import MAX_COLUMNS, check_limit

PROBE_TEXTS = (
    "Where is my order?",
    "I would like to change the address on my account, and to know what that will cost.",
    "The 3 quick brown foxes jumped",
)
PROBE_SIDE = 224
"""What most vision networks take."""
TEXTS_A_CALL = 64
PHOTOS_A_CALL = 8
"""They are decoded at full size, some 50 MB each from a phone."""


def probe_photos() -> list[Any]:
    """Three fixed patterns of colour."""
    from PIL import Image

    down, across, channel = np.indices((PROBE_SIDE, PROBE_SIDE, 3))
    patterns = (down + 40 * channel, across * (channel + 1), (down ^ across) * (3 - channel))
    return [Image.fromarray((pattern % 256).astype(np.uint8)) for pattern in patterns]


class CallableModel:
    """Calls the function on lists of strings or of upright RGB images, in the caller's thread.

    It is first tried on fixed probes. Their vectors give the width and the revision, and show whether it must
    be given one item at a time for each to get the same bits every time.
    """

    def __init__(self, function: Callable[[list[Any]], Any], is_text: bool) -> None:
        self._function = function
        named = function if hasattr(function, "__qualname__") else type(function)
        self._name = f"{named.__module__}.{named.__qualname__}"
        probes = list(PROBE_TEXTS) if is_text else probe_photos()
        together = self._call(probes)
        self.width = together.shape[1]
        check_limit(f"the width of the vectors of {self._name}", self.width, MAX_COLUMNS)
        if not np.isfinite(together).all():
            raise ValueError(f"the embedder {self._name} gave NaN or infinity for a trial item")
        alone = np.concatenate([self._checked([probe]) for probe in probes])
        self.step = (TEXTS_A_CALL if is_text else PHOTOS_A_CALL) if np.array_equal(together, alone) else 1
        self.identity = Identity(self._name, probe_revision(alone), self.width)

    def run(self, loads: Sequence[Load], threads: int) -> tuple[np.ndarray, list[Flaw]]:
        parts = (loads[start : start + self.step] for start in range(0, len(loads), self.step))
        vectors = np.concatenate([self._checked([load() for load in part]) for part in parts])
        return vectors, [Flaw.NONE] * len(loads)

    def _checked(self, items: list[Any]) -> np.ndarray:
        vectors = self._call(items)
        if vectors.shape[1] != self.width:
            widths = f"{self.width:,} numbers and then of {vectors.shape[1]:,}"
            raise ValueError(f"the embedder {self._name} gave vectors of {widths}")
        return vectors

    def _call(self, items: list[Any]) -> np.ndarray:
        with failing_as(f"the embedder {self._name} failed"):
            output = self._function(list(items))
        with failing_as(f"the embedder {self._name} must return numbers"), np.errstate(over="ignore"):
            vectors = np.asarray(output.toarray() if scipy.sparse.issparse(output) else output).astype(
                np.float32
            )
        if vectors.ndim != 2 or len(vectors) != len(items) or not vectors.size:
            raise ValueError(
                f"the embedder {self._name} must return a vector for each item, but for a list of "
                f"{len(items)} it returned the shape {vectors.shape}"
            )
        return vectors
