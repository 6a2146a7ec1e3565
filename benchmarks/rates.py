"""Known rows rejected and unknown rows caught at a nominal 5%, when training rows are not independent.

    python -m benchmarks.rates --data DIR

kinds   Each kind of trouble is added to 1,500 training rows of real tables. The test rows are other rows of
the
        table, and two hidden classes. A second model is told the truth: it gets the groups of copies, only
        the rows that were not interpolated, and no column that merely moves on.
orders  The business and survey tables are learned in their own order, with 60% of their classes known. They
        are tested on a random 30% of their rows, and on their last 30%. There, the truth is the threshold
        that rejects just 5% of the known test rows.
"""

import argparse
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from benchmarks import datasets
from benchmarks.printing import print_table
from benchmarks.trials import KNOWN_SHARE
from twisard import OpenSetClassifier

TABLES = ("pendigits", "satellite", "letter")
TRAINING_ROWS, TEST_ROWS = 1500, 2000


class Case(NamedTuple):
    """Rows to learn with their labels, and new rows of the same classes and then of others.

    The index of ``X`` tells which original row each one comes from, and is -1 for an interpolated row.
    """

    X: pd.DataFrame
    y: np.ndarray
    new: pd.DataFrame

    def take(self, rows: np.ndarray) -> "Case":
        return Case(self.X.iloc[rows], self.y[rows], self.new)


def resampled(case: Case, random: np.random.Generator) -> Case:
    return case.take(random.integers(len(case.y), size=6 * len(case.y)))


def oversampled(case: Case, random: np.random.Generator) -> Case:
    times = np.where(np.isin(case.y, np.unique(case.y)[::3]), 1, random.integers(5, 15, len(case.y)))
    return case.take(np.repeat(np.arange(len(case.y)), times))


def relearned_daily(case: Case, random: np.random.Generator) -> Case:
    return case.take(np.concatenate([np.arange(len(case.y) * day // 12) for day in range(1, 13)]))


def held(case: Case, random: np.random.Generator) -> Case:
    return case.take(np.repeat(np.arange(len(case.y)), random.integers(9, 12, len(case.y))))


def _jitter(case: Case, rows: np.ndarray, size: float, random: np.random.Generator) -> Case:
    taken = case.take(rows)
    return taken._replace(X=taken.X + random.normal(0, size, taken.X.shape) * case.X.std().to_numpy())


def jittered(size: float) -> Callable[[Case, np.random.Generator], Case]:
    return lambda case, random: _jitter(
        case, random.permutation(np.tile(np.arange(len(case.y)), 3)), size, random
    )


def large_families(case: Case, random: np.random.Generator) -> Case:
    return _jitter(case, random.permutation(np.tile(np.arange(150), 30)), 0.02, random)


def bursts(case: Case, random: np.random.Generator) -> Case:
    return _jitter(case, np.repeat(np.arange(len(case.y)), random.integers(1, 8, len(case.y))), 0.05, random)


def _neighbours(case: Case, count: int) -> np.ndarray:
    found = np.empty((len(case.y), count), np.int64)
    for label in np.unique(case.y):
        rows = np.flatnonzero(case.y == label)
        found[rows] = rows[NearestNeighbors(n_neighbors=count).fit(case.X.iloc[rows]).kneighbors()[1]]
    return found


def _between(case: Case, starts: np.ndarray, ends: np.ndarray, shares: np.ndarray) -> Case:
    values = case.X.to_numpy(float)
    mixed = values[starts] + shares[:, None] * (values[ends] - values[starts])
    return Case(pd.DataFrame(mixed, case.X.index[starts], case.X.columns), case.y[starts], case.new)


def interpolated(case: Case, random: np.random.Generator) -> Case:
    """SMOTE, shuffled: each row, and three more on the way to one of its five nearest."""
    starts = np.tile(np.arange(len(case.y)), 4)
    ends = _neighbours(case, 5)[starts, random.integers(5, size=len(starts))]
    shares = random.random(len(starts)) * (np.arange(len(starts)) >= len(case.y))
    mixed = _between(case, starts, ends, shares)
    mixed.X.index = np.where(shares, -1, mixed.X.index)
    return mixed.take(random.permutation(len(starts)))


def series(case: Case, random: np.random.Generator) -> Case:
    """A reading that drifts from each row to a near one in twelve ticks, with a little noise."""
    starts = np.arange(len(case.y)).repeat(12)
    ends = _neighbours(case, 5)[:, -1].repeat(12)
    drifting = _between(case, starts, ends, np.tile(np.linspace(0, 0.3, 12), len(case.y)))
    return _jitter(drifting, np.arange(len(starts)), 0.02, random)


def moving(values: Callable[[np.ndarray], Sequence]) -> Callable[[Case, np.random.Generator], Case]:
    def add(case: Case, random: np.random.Generator) -> Case:
        column = np.asarray(values(np.arange(len(case.y) + len(case.new))))
        return Case(case.X.assign(c=column[: len(case.y)]), case.y, case.new.assign(c=column[len(case.y) :]))

    return add


def clock_by_class(case: Case, random: np.random.Generator) -> Case:
    """One class was recorded after another, at irregular times."""
    return moving(lambda n: np.cumsum(random.exponential(size=len(n))))(case.take(np.argsort(case.y)), random)


def empty_column(case: Case, random: np.random.Generator) -> Case:
    return Case(case.X.assign(c=np.nan), case.y, case.new.assign(c=1013.0))


def _first_of_each(case: Case, count: int) -> Case:
    return case.take(np.flatnonzero(pd.Series(case.y).groupby(case.y).cumcount() < count))


def many_gaps(case: Case, random: np.random.Generator) -> Case:
    X, y, new = case.take(np.arange(120))
    return Case(X.mask(random.random(X.shape) < 0.5), y, new.mask(random.random(new.shape) < 0.5))


def one_blank(case: Case, random: np.random.Generator) -> Case:
    X, y, new = case.take(np.arange(120))
    return Case(
        X, y, new.mask(np.eye(new.shape[1], dtype=bool)[random.integers(new.shape[1], size=len(new))])
    )


KINDS: dict[str, Callable[[Case, np.random.Generator], Case]] = {
    "independent rows": lambda case, random: case,
    "resampled six times over": resampled,
    "most classes oversampled": oversampled,
    "a growing file, learned twelve times": relearned_daily,
    "each reading held for ten ticks": held,
    "three copies, noise of 0.02 s.d.": jittered(0.02),
    "three copies, noise of 0.1 s.d.": jittered(0.1),
    "thirty copies of 150 rows": large_families,
    "bursts of one to seven": bursts,
    "interpolated (SMOTE)": interpolated,
    "a drifting series": series,
    "an odometer": moving(lambda n: np.cumsum(n % 7 + 1)),
    "a countdown": moving(lambda n: 1e6 - 60.0 * n),
    "a year": moving(lambda n: 2015 + n // 400),
    "a batch": moving(lambda n: [f"B{batch}" for batch in n // 150]),
    "a clock, one class after another": clock_by_class,
    "a column empty in training": empty_column,
    "120 rows, half the cells empty": many_gaps,
    "120 rows, one blank in each new row": one_blank,
    "two rows a class": lambda case, random: _first_of_each(case, 2),
}


def measure(data: datasets.Dataset, kind: str, seed: int) -> list[float]:
    """The shares of known and of unknown rows rejected: by the default model, and by one told the truth."""
    random = np.random.default_rng(seed)
    order = random.permutation(len(data.y))
    hidden = np.isin(data.y[order], random.permutation(np.unique(data.y))[:2])
    train, known = np.split(order[~hidden][: TRAINING_ROWS + TEST_ROWS], [TRAINING_ROWS])
    new = data.X.iloc[np.append(known, order[hidden][:500])].reset_index(drop=True)
    X, y, new = case = KINDS[kind](Case(data.X, data.y, new).take(train), random)
    real, labels, _ = case.take(np.flatnonzero(X.index >= 0))
    groups = None if real.index.is_unique else real.index
    told = OpenSetClassifier().fit(real.drop(columns="c", errors="ignore"), labels, groups)
    rejected = ~OpenSetClassifier().fit(X, y).decide(new).accepted, ~told.decide(new).accepted
    return [float(part.mean()) for each in rejected for part in np.split(each, [len(known)])]


def measure_in_order(data: datasets.Dataset, is_last: bool, seed: int) -> list[float]:
    """The same for a table in its own order, and the catch at a true 5%. NaN if no draw of classes does."""
    random, classes = np.random.default_rng(seed), np.unique(data.y)
    ranks = np.arange(len(data.y)) if is_last else random.permutation(len(data.y))
    tested = ranks >= 0.7 * len(ranks)
    for _ in range(20):
        train = ~tested & np.isin(data.y, random.permutation(classes)[: round(KNOWN_SHARE * len(classes))])
        known = np.isin(data.y[tested], data.y[train])
        if min(known.sum(), (~known).sum()) >= tested.sum() / 10:
            decision = OpenSetClassifier().fit(data.X[train], data.y[train]).decide(data.X[tested])
            rejected, truly = ~decision.accepted, decision.score < np.quantile(decision.score[known], 0.05)
            return [rejected[known].mean(), rejected[~known].mean(), truly[~known].mean()]
    return [np.nan] * 3


def percentages(shares: np.ndarray) -> list[str]:
    return ["" if np.isnan(share) else f"{share:.1%}" for share in shares]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", help="the folder of data sets")
    parser.add_argument("--parts", nargs="+", choices=["kinds", "orders"], default=["kinds", "orders"])
    parser.add_argument("--tables", nargs="+", default=TABLES, help="the tables for the kinds")
    parser.add_argument("--kinds", nargs="+", default=[""], help="words of the kinds to run")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args(arguments)
    seeds, sides = range(options.seeds), ["known rejected", "unknown caught"]
    warnings.simplefilter("ignore")
    if "kinds" in options.parts:
        tables, rows = [datasets.load(name, options.data) for name in options.tables], []
        for kind in (kind for kind in KINDS if any(word in kind for word in options.kinds)):
            shares = np.mean([[measure(data, kind, seed) for data in tables] for seed in seeds], axis=0)
            rows.append([kind, *percentages(np.append(shares.mean(axis=0), shares[:, 0].max()))])
        print_table(
            ["training rows", *sides, *(f"told: {side}" for side in sides), "worst table's known rejected"],
            rows,
        )
    if "orders" in options.parts:
        found = {}
        for data in (datasets.load(name, options.data) for name in datasets.MIXED):
            by_seed = [
                measure_in_order(data, False, seed) + measure_in_order(data, True, seed) for seed in seeds
            ]
            found[data.name] = np.nanmean(by_seed, axis=0)
        every = np.array(list(found.values()))
        found |= {"mean": np.nanmean(every, axis=0), "median": np.nanmedian(every, axis=0)}
        header = [
            f"{part}: {side}" for part in ("random", "last") for side in (*sides, "caught at a true 5%")
        ]
        print_table(["table", *header], [[name, *percentages(shares)] for name, shares in found.items()])


if __name__ == "__main__":
    main()
