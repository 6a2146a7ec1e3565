"""The decisions of Cardoso et al.: WiSARD's best class (Eq. 2b), and tWiSARD's thresholds (section 3)."""

from typing import Any, NamedTuple

import numpy as np

from twisard.encoding.encoder import Encoded
from twisard.limits import MAX_CLASSES, check_limit
from twisard.memory.matching import top_two
from twisard.model.batch import Batch
from twisard.model.decision import Scores
from twisard.model.state import ModelState
from twisard.native.jit import kernel
from twisard.native.simd import lesser
from twisard.native.threads import in_threads, spans
from twisard.parameters import option_name
from twisard.table.rows import ArrayRows, Rows
from twisard.thresholds import Optimal, Percentile

FARTHEST = 10.0
"""The cap, in ranges, on one column's distance from a mental image, so that an outlier can't outweigh all the
other columns."""
_MAX_HISTOGRAM = 2**26
"""The limit on classes times RAMs, which sets the size of the histograms of leave-one-out hits."""
_FEWEST_FOR_PERCENTILE = 20
"""By default a class with fewer rows gets a threshold of 0, since they can't show their fifth percentile."""


class ClosedScorer(NamedTuple):
    """WiSARD's scorer. It accepts every row, and so has nothing to calibrate."""

    bleaching: bool

    def calibrate(self, state: ModelState, batch: Batch | None, threads: int) -> tuple[()]:
        return ()

    def answering(self, calibration: tuple[()], state: ModelState) -> ModelState:
        return state

    def judge(self, calibration: tuple[()], state: ModelState, block: np.ndarray, encoded: Encoded) -> Scores:
        nearest, best = self.choose(state, block, encoded)
        return Scores.plain(nearest, best / state.plan.wiring.n_rams, best * np.nan, best >= 0)

    def choose(self, state: ModelState, block: np.ndarray, encoded: Encoded) -> tuple[np.ndarray, np.ndarray]:
        """Each row's best class and its hits: all that a prediction needs."""
        n_rams, numbers = state.plan.wiring.n_rams, state.class_index.number_of_id
        nearest, best, second = top_two(state.hits(encoded.levels), len(state.class_index.classes))
        if self.bleaching:
            tied = np.flatnonzero((best == second) & (best > 0))
            step = max(2**20 // n_rams, 64)  # Bleaching holds a word for each row and RAM.
            for start in range(0, len(tied), step):
                rows = tied[start : start + step]
                levels = state.plan.encoder.thermometer.encode(encoded.features[rows])
                nearest[rows] = numbers[
                    state.memory.bleach(levels, np.where(numbers < 0, MAX_CLASSES, numbers))
                ]
        return nearest, best

    def held_out(self, calibration: tuple[()], state: ModelState) -> tuple[np.ndarray, np.ndarray]:
        return np.empty(0, np.int64), np.empty(0, bool)

    def describe(self, calibration: tuple[()] | None, state: ModelState) -> dict[str, Any]:
        return {}


class Thresholds(NamedTuple):
    """A threshold for each class, and the leave-one-out scores behind its p-values."""

    least_hits: np.ndarray
    """(classes,), float64: the fewest hits with which a row of each class is accepted."""
    reached: np.ndarray
    """(classes, n_rams + 1), int64: element ``h`` counts a class's rows with at most ``h`` hits when left
    out."""


class ThresholdScorer(NamedTuple):
    """tWiSARD's scorer. It accepts a row whose best matching reaches that class's threshold.

    A ``rule`` of None stands for the default rule.
    """

    rule: Percentile | Optimal | None

    def calibrate(self, state: ModelState, batch: Batch | None, threads: int) -> Thresholds:
        thresholds = _fit_thresholds(state, self.rule or Percentile(), batch, threads)
        if self.rule is None:
            thresholds.least_hits[state.class_index.counts[:-1] < _FEWEST_FOR_PERCENTILE] = 0
        return thresholds

    def answering(self, calibration: Thresholds, state: ModelState) -> ModelState:
        return state

    def judge(
        self, calibration: Thresholds, state: ModelState, block: np.ndarray, encoded: Encoded
    ) -> Scores:
        """Eq. 4, except that a row that matches nothing is unknown even where a threshold is 0."""
        least_hits, reached = calibration
        nearest, best, _ = best_classes(state, state.hits(encoded.levels), encoded)
        if encoded.too_empty is not None:
            best[encoded.too_empty] = 0
        p_value = (best > 0) * (1 + reached[nearest, best]) / (1 + reached[nearest, -1])
        return Scores.plain(
            nearest, best / state.plan.wiring.n_rams, p_value, (best >= least_hits[nearest]) & (best > 0)
        )

    def held_out(self, calibration: Thresholds, state: ModelState) -> tuple[np.ndarray, np.ndarray]:
        index, (nearest, best, _) = state.class_index, held_out_best(state)
        numbers = index.number_of_id[state.kept_rows.ids]
        right = (nearest == numbers) & (best >= calibration.least_hits[nearest]) & (best > 0)
        return numbers[numbers < len(index.classes)], right[numbers < len(index.classes)]

    def describe(self, calibration: Thresholds | None, state: ModelState) -> dict[str, Any]:
        thresholds = (
            [] if calibration is None else (calibration.least_hits / state.plan.wiring.n_rams).tolist()
        )
        names = map(str, state.class_index.classes.tolist())
        return {
            "threshold": repr(self.rule or Percentile()),
            "thresholds": dict(zip(names, thresholds, strict=True)),
        }


def best_classes(
    state: ModelState, hits: np.ndarray, encoded: Encoded
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Eq. 2b: each row's best class, its hits, and the runner-up's.

    Where nothing matches, every class ties, and the one with the nearest mental image is named.
    """
    class_index = state.class_index
    nearest, best, second = top_two(hits, len(class_index.classes))
    if not best.all():
        lost, scale = np.flatnonzero(best == 0), state.plan.encoder.thermometer
        numeric = slice(state.level_sums.shape[1])
        with np.errstate(over="ignore"):
            shares = (encoded.features[lost, numeric] - scale.low[numeric]) / scale.span[numeric]
        sizes = class_index.counts[:-1] * float(scale.resolution)
        images, found = state.level_sums[class_index.ids[:-1]] / sizes[:, None], np.zeros(len(lost), np.int64)
        _nearest_image(np.ascontiguousarray(shares), images, found)
        nearest[lost] = found
    return nearest, best, second


def check_histograms(n_classes: int, n_rams: int) -> None:
    """Refuse a model whose thresholds would take too much memory."""
    check_limit(f"the number of classes times {option_name('n_rams')}", n_classes * n_rams, _MAX_HISTOGRAM)


def leave_one_out(state: ModelState, block: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Eq. 6b: the hits of learned rows in each class, each row left out of its own."""
    levels = state.plan.encoder.encode(block).levels
    return state.held_out_hits(levels, state.class_index.ids[numbers], np.ones_like(numbers), numbers[:0])


def held_out_best(state: ModelState) -> np.ndarray:
    """Each kept row's best class when it is left out, its hits there, and the next most: shape (3, rows)."""
    kept, index = state.kept_rows, state.class_index
    numbers, found = index.number_of_id[kept.ids], np.empty((3, len(kept)), np.int64)
    for start, stop in spans(len(kept), state.plan.encoder.rows_to_read(index.size)):
        hits = leave_one_out(state, kept.rows[start:stop], numbers[start:stop])
        found[:, start:stop] = top_two(hits, len(index.classes))
    return found


def _fit_thresholds(
    state: ModelState, rule: Percentile | Optimal, batch: Batch | None, threads: int
) -> Thresholds:
    """Thresholds from every row of ``batch``, as in the paper, or else from the calibration sample."""
    class_index, n_rams = state.class_index, state.plan.wiring.n_rams
    n_classes = len(class_index.classes)
    check_histograms(n_classes, n_rams)
    rows: Rows
    if batch is None:
        sample = state.kept_rows
        rows, numbers, copies = ArrayRows(sample.rows), class_index.number_of_id[sample.ids], sample.copies
    else:
        rows, numbers, copies = batch.rows, batch.class_numbers, np.ones(1, np.int64)
    copies = np.broadcast_to(copies, len(numbers))
    sampled = np.bincount(numbers, copies, n_classes + 1)
    # Small classes are over-represented in a sample, so a row stands for its share of its class.
    weights = class_index.counts / np.maximum(sampled, 1) * sampled.sum() / class_index.counts.sum()

    def histograms(pieces: list[tuple[int, int]]) -> np.ndarray:
        counts = np.zeros((2, n_classes, n_rams + 1))
        for start, stop in pieces:
            labels, times = numbers[start:stop], np.array(copies[start:stop])
            block = rows.block(start, stop)
            if isinstance(rule, Optimal):
                hits = leave_one_out(state, block, labels)
                own = hits[np.arange(len(hits)), labels]
                _count_others(hits, labels, times * weights[labels], counts[1])
            else:
                levels = state.plan.encoder.encode(block).levels
                own = n_rams - state.memory.exclusive(levels, class_index.ids[labels], np.ones_like(labels))
            targeted = labels < n_classes
            np.add.at(counts[0], (labels[targeted], own[targeted]), times[targeted])
        return counts

    # Weighted sums depend on their order, so only whole rows are shared between threads.
    threads = threads if batch is not None else 1
    pieces = spans(len(numbers), state.plan.encoder.rows_to_read(class_index.size), threads, 256)
    own, others = np.sum(
        in_threads(histograms, [pieces[i::threads] for i in range(threads)], threads), axis=0
    )
    scale = weights if isinstance(rule, Optimal) else np.ones(n_classes)
    least_hits = [
        rule.threshold(own[c] * scale[c], others[c]) if own[c].any() else 0.0 for c in range(n_classes)
    ]
    return Thresholds(np.array(least_hits), np.cumsum(own, axis=1).astype(np.int64))


@kernel
def _nearest_image(shares: np.ndarray, images: np.ndarray, nearest: np.ndarray) -> None:
    """Find each row's nearest mental image, by Euclidean distance in shares of each column's range."""
    for row in range(len(shares)):
        least = np.inf
        for number in range(len(images)):
            distance = 0.0
            for column in range(shares.shape[1]):
                gap = lesser(abs(shares[row, column] - images[number, column]), FARTHEST)
                distance += gap * gap
            if distance < least:
                nearest[row], least = number, distance


@kernel
def _count_others(hits: np.ndarray, numbers: np.ndarray, weights: np.ndarray, others: np.ndarray) -> None:
    """Add each row's weight to the histogram of hits of every class but its own."""
    for row in range(len(hits)):
        for number in range(len(others)):
            if number != numbers[row]:
                others[number, hits[row, number]] += weights[row]
