"""tWiSARD's decision (Cardoso et al., section 3): leave-one-out matching, thresholds and Eq. 4."""

from typing import NamedTuple

import numpy as np

from twisard.encoding.encoder import Encoded
from twisard.limits import check_limit
from twisard.model.blocks import rows_to_read
from twisard.model.decision import Verdict
from twisard.model.nearest import best_classes
from twisard.model.state import Batch, Knowledge
from twisard.native.jit import kernel
from twisard.native.threads import in_threads, spans
from twisard.storage.arrays import Stored
from twisard.table.rows import ArrayRows, Rows
from twisard.thresholds import Optimal, Percentile

MAX_HISTOGRAM = 2**26


class Thresholds(NamedTuple):
    """A threshold for each class, and the leave-one-out scores behind its p-values."""

    least_hits: np.ndarray
    """(classes,), float64."""
    reached: np.ndarray
    """(classes, n_rams + 1), int64: how many of a class's rows have at most so many hits when left out."""

    def judge(self, knowledge: Knowledge, encoded: Encoded) -> Verdict:
        """Eq. 4, except that a row that matches nothing is unknown even where a threshold is 0."""
        nearest, best, _ = best_classes(knowledge, knowledge.hits(encoded.levels), encoded)
        if encoded.too_empty is not None:
            best[encoded.too_empty] = 0
        p_value = (best > 0) * (1 + self.reached[nearest, best]) / (1 + self.reached[nearest, -1])
        accepted = (best >= self.least_hits[nearest]) & (best > 0)
        return Verdict(nearest, best / (self.reached.shape[1] - 1), p_value, accepted)

    @classmethod
    def restore(cls, stored: Stored, n_classes: int, n_rams: int) -> "Thresholds":
        least_hits = stored.take("least_hits", np.float64, n_classes, low=0, high=n_rams)
        return cls(least_hits, stored.take("reached", np.int64, n_classes, n_rams + 1, low=0, high=2**31))


def leave_one_out(knowledge: Knowledge, block: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Eq. 6b: the hits of learned rows in each class, each row left out of its own."""
    levels = knowledge.design.encoder.encode(block).levels
    return knowledge.held_out_hits(
        levels, knowledge.register.numbers[places], np.ones_like(places), places[:0]
    )


def fit_thresholds(
    knowledge: Knowledge, rule: Percentile | Optimal, batch: Batch | None, threads: int
) -> Thresholds:
    """Thresholds from every row of ``batch``, as in the paper, or else from the calibration sample."""
    register, n_rams = knowledge.register, knowledge.design.wiring.n_rams
    n_classes = len(register.classes)
    check_limit("the number of classes times n_rams", n_classes * n_rams, MAX_HISTOGRAM)
    rows: Rows
    if batch is None:
        sample = knowledge.sample
        rows, places, copies = ArrayRows(sample.rows), register.places[sample.labels], sample.copies
    else:
        rows, places, copies = batch.rows, batch.places, np.ones(1, np.int64)
    copies = np.broadcast_to(copies, len(places))
    sampled = np.bincount(places, copies, n_classes + 1)
    # Small classes are over-represented in a sample, so a row stands for its share of its class.
    weights = register.counts / np.maximum(sampled, 1) * sampled.sum() / register.counts.sum()

    def histograms(pieces: list[tuple[int, int]]) -> np.ndarray:
        counts = np.zeros((2, n_classes, n_rams + 1))
        for start, stop in pieces:
            labels, times = places[start:stop], np.array(copies[start:stop])
            block = rows.block(start, stop)
            if isinstance(rule, Optimal):
                hits = leave_one_out(knowledge, block, labels)
                own = hits[np.arange(len(hits)), labels]
                _count_others(hits, labels, times * weights[labels], counts[1])
            else:
                levels = knowledge.design.encoder.encode(block).levels
                own = n_rams - knowledge.memory.exclusive(
                    levels, register.numbers[labels], np.ones_like(labels)
                )
            targeted = labels < n_classes
            np.add.at(counts[0], (labels[targeted], own[targeted]), times[targeted])
        return counts

    # Weighted sums depend on their order, so only whole rows are shared between threads.
    threads = threads if batch is not None else 1
    pieces = spans(len(places), rows_to_read(knowledge.design.encoder, register.size), threads, 256)
    own, others = np.sum(
        in_threads(histograms, [pieces[i::threads] for i in range(threads)], threads), axis=0
    )
    scale = weights if isinstance(rule, Optimal) else np.ones(n_classes)
    least_hits = [
        rule.threshold(own[c] * scale[c], others[c]) if own[c].any() else 0.0 for c in range(n_classes)
    ]
    return Thresholds(np.array(least_hits), np.cumsum(own, axis=1).astype(np.int64))


@kernel
def _count_others(hits: np.ndarray, places: np.ndarray, weights: np.ndarray, others: np.ndarray) -> None:
    for row in range(len(hits)):
        for place in range(len(others)):
            if place != places[row]:
                others[place, hits[row, place]] += weights[row]
