"""A classifier's terms for a block of rows, and the evidence that the layer makes of them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from twisard.model.score.evidence import Evidence
from twisard.model.score.forest import Forest
from twisard.model.score.head import CANDIDATES, Head, LeftOut
from twisard.model.score.layer import MATCHING, N_TERMS, VOTES, Layer
from twisard.model.state import ModelState
from twisard.native.simd import LANES

_CHUNK_CELLS = 2**15
"""Terms are worked out for about so many rows times classes at a time, which stay in cache."""


class Classifier(NamedTuple):
    """What scores the classes. Discrete data get no head, and a forest is left out where it doesn't help."""

    head: Head | None
    forest: Forest | None
    layer: Layer

    def terms(
        self,
        state: ModelState,
        hits: np.ndarray,
        features: np.ndarray,
        left_out: LeftOut | None = None,
        tree_weights: np.ndarray | None = None,
        n_candidates: int = CANDIDATES,
    ) -> np.ndarray:
        """The terms of some rows: float64, of shape (rows, terms, classes + 1).

        ``left_out`` and ``tree_weights`` are for learned rows, to score them as if they were new.
        """
        n_classes = len(self.layer.class_biases)
        terms, n_sets = (
            np.zeros((len(hits), N_TERMS, n_classes + 1)),
            n_classes + bool(state.class_index.counts[-1]),
        )
        terms[:, MATCHING, :n_sets] = hits[:, :n_sets]
        if self.head is not None:
            self.head.add_terms(features, self.layer, n_candidates, terms, left_out)
        if self.forest is not None:
            self.forest.vote(features, terms, VOTES, tree_weights)
        return terms

    def rival(self, state: ModelState) -> int:
        """The argument of that name for :meth:`Layer.weigh`."""
        if not state.class_index.counts[-1]:
            return 0
        return 2 if self.head is not None and self.head.starts[-1] > self.head.starts[-2] else 1

    def weigh(self, state: ModelState, hits: np.ndarray, features: np.ndarray) -> Evidence:
        """The evidence for each row's best class."""
        rival = self.rival(state)
        if len(hits) <= LANES:
            return self.layer.weigh(self.terms(state, hits, features), rival)
        found = [
            self.layer.weigh(self.terms(state, hits[rows], features[rows]), rival)
            for rows in self.chunks(len(hits))
        ]
        return found[0] if len(found) == 1 else Evidence(*map(np.concatenate, zip(*found, strict=True)))

    def probabilities(self, state: ModelState, hits: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Each row's probability of each class, of shape (rows, classes)."""
        found = np.empty((len(hits), len(self.layer.class_biases)))
        for rows in self.chunks(len(hits)):
            self.layer.weigh(self.terms(state, hits[rows], features[rows]), 0, probabilities=found[rows])
        return found

    def ranked(
        self, state: ModelState, hits: np.ndarray, features: np.ndarray, count: int
    ) -> Iterator[Evidence]:
        """The evidence for the best class, then for the best of the others, and so on."""
        barred, terms = np.empty((len(hits), 0), np.int64), self.terms(state, hits, features)
        for turn in range(count):
            if turn and not self.layer.has_probabilities:  # Such a layer names only one of the candidates.
                terms = self.terms(state, hits, features, n_candidates=CANDIDATES + turn)
            yield (evidence := self.layer.weigh(terms, self.rival(state), barred))
            barred = np.column_stack([barred, evidence.nearest])

    def chunks(self, n_rows: int) -> list[slice]:
        """Slices of so many rows, each small enough to take the terms of."""
        step = max(_CHUNK_CELLS // len(self.layer.class_biases) // LANES, 1) * LANES
        return [slice(start, start + step) for start in range(0, max(n_rows, 1), step)]
