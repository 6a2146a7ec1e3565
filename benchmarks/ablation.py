"""What each part of the default models earns: the change in each figure when that part is switched off.

    python -m benchmarks.ablation --data DIR

Tables and few examples are scored by OSCR, or for the detector by AUROC. The rest are shares of rows:

class of eight      named, beside 2,500 rows of the other classes, on pendigits, satellite and letter
larger new classes  15 classes of 5 embeddings still nearest, after learning 30 classes of up to 40
spectra             fat meat rejected, after learning Tecator's lean samples
changed flag        rejected for a 1 in a column that was always 0, beside 30 columns of noise
"""

import argparse
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import anomalies, datasets
from benchmarks.few_examples import EXAMPLES
from benchmarks.printing import print_table
from benchmarks.quality_runs import CLASSIFIER, DETECTOR, one_class, open_set
from benchmarks.trials import TABLES, few_examples_trial, one_class_trials, open_set_trial, split_rows
from twisard import NoveltyDetector, OpenSetClassifier
from twisard.model.planning.default import default_plan
from twisard.model.recipe import Recipe

NEVER = 2**62
load = cache(datasets.load)
Measure = Callable[[type, Path, int], Iterator[float]]


def with_recipe(base: type, **changes: float) -> type:
    class Changed(base):
        def _plan(self, batch, n_rows):
            return default_plan(batch, n_rows, np.random.default_rng(self.random_state), 1, Recipe(**changes))

    return Changed


def oscr(names: tuple[str, ...], model: type, folder: Path, seed: int) -> Iterator[float]:
    for data in (load(name, folder) for name in names):
        yield open_set(data, [open_set_trial(data, seed)], CLASSIFIER, seed, model)["oscr"]


def few_examples(model: type, folder: Path, seed: int) -> Iterator[float]:
    for data in (load(name, folder) for name in datasets.EMBEDDINGS):
        for count in EXAMPLES:
            yield open_set(data, [few_examples_trial(data, count, seed)], CLASSIFIER, seed, model)["oscr"]


def class_of_eight(model: type, folder: Path, seed: int) -> Iterator[float]:
    """How often a class of eight rows is named, among 2,500 rows of the others."""
    random = np.random.default_rng(seed)
    for data in (load(name, folder) for name in ("pendigits", "satellite", "letter")):
        train, test = split_rows(data)
        for rare in random.choice(np.unique(data.y), 3, replace=False):
            rows = random.permutation(train)
            rows = np.append(rows[data.y[rows] != rare][:2500], rows[data.y[rows] == rare][:8])
            fitted = model(random_state=seed).fit(data.X.iloc[rows], data.y[rows])
            yield np.mean(fitted.predict(data.X.iloc[test[data.y[test] == rare]]) == rare)


def larger_new_classes(model: type, folder: Path, seed: int) -> Iterator[float]:
    """How often 15 classes of 5 rows are still the nearest, once 30 classes of up to 40 rows are learned."""
    random = np.random.default_rng(seed)
    for data in (load(name, folder) for name in datasets.EMBEDDINGS):
        train, test = split_rows(data)
        classes = random.permutation(np.unique(data.y[train]))[:45]
        members = [random.permutation(train[data.y[train] == label]) for label in classes]
        old, new = (
            np.concatenate([m[:5] for m in members[:15]]),
            np.concatenate([m[:40] for m in members[15:]]),
        )
        fitted = model(random_state=seed).fit(data.X.iloc[old], data.y[old])
        fitted.partial_fit(data.X.iloc[new], data.y[new])
        test = test[np.isin(data.y[test], classes[:15])]
        yield np.mean(fitted.recognize(data.X.iloc[test]).nearest == data.y[test])


def changed_flag(model: type, _: Path, seed: int) -> Iterator[float]:
    """How often a row is rejected for a 1 in a column that was always 0, beside 30 columns of noise."""
    rows = np.random.default_rng(seed).normal(size=(2000, 30))
    fitted = model(random_state=seed).fit(np.c_[rows[:1000], np.zeros(1000)], np.arange(1000) % 2)
    yield np.mean(fitted.predict(np.c_[rows[1000:], np.ones(1000)]) == -1)


def one_against_the_rest(model: type, folder: Path, seed: int) -> Iterator[float]:
    for data in (load(name, folder) for name in TABLES):
        yield one_class(data, one_class_trials(data, seed), DETECTOR, seed, model)["auroc"]


def anomaly_tables(contaminated: bool, model: type, folder: Path, seed: int) -> Iterator[float]:
    for data, trial in anomalies.tables(folder):
        trial = anomalies.contaminated(data, trial, seed) if contaminated else trial
        yield one_class(data, [trial], DETECTOR, seed, model)["auroc"]


def spectra(model: type, folder: Path, seed: int) -> Iterator[float]:
    """How often fat meat is rejected by a detector of lean meat's spectra."""
    rows = pd.read_csv(folder / "spectra" / "tecator.csv.gz")
    fitted = model(random_state=seed).fit(rows[rows.fat < 15].drop(columns="fat"))
    yield np.mean(fitted.predict(rows[rows.fat > 25].drop(columns="fat")) == -1)


MEASURES: dict[type, dict[str, Measure]] = {
    OpenSetClassifier: {
        "eleven tables": partial(oscr, TABLES),
        "everyday tables": partial(oscr, datasets.EVERYDAY),
        "business tables": partial(oscr, datasets.MIXED),
        "few examples": few_examples,
        "class of eight": class_of_eight,
        "larger new classes": larger_new_classes,
        "changed flag": changed_flag,
    },
    NoveltyDetector: {
        "eleven tables": one_against_the_rest,
        "anomaly tables": partial(anomaly_tables, False),
        "contaminated": partial(anomaly_tables, True),
        "spectra": spectra,
        "changed flag": changed_flag,
    },
}
_SHARED = {"linear view": {"fewest_for_views": NEVER}, "invariants": {"invariant_penalty": 0.0}}
PARTS: dict[type, dict[str, dict[str, float]]] = {
    OpenSetClassifier: {
        "matching": {"matching_weight": 0.0},
        "closeness": {"closeness_weight": 0.0},
        "regression": {"ridge_weight": 0.0},
        "votes": {"has_forest": False},
        "probability": {"confidence_weight": 0.0},
        "the offsets of loose classes": {"class_weight": 0.0},
        **_SHARED,
    },
    NoveltyDetector: {
        "marginals": {"marginal_weight": 0.0},
        "Mahalanobis distance": {"mahalanobis_weight": 0.0},
        "suspects": {"suspect_share": 0.0},
        **_SHARED,
    },
}


def figures(base: type, folder: Path, n_seeds: int, changes: dict[str, float]) -> np.ndarray:
    model = with_recipe(base, **changes)
    return np.array(
        [
            np.mean([value for seed in range(n_seeds) for value in measure(model, folder, seed)])
            for measure in MEASURES[base].values()
        ]
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder that docs/data.md describes")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--jobs", type=int, default=2, help="how many processes")
    options = parser.parse_args(arguments)
    for base, parts in PARTS.items():
        with ProcessPoolExecutor(options.jobs) as pool:
            whole, *rest = pool.map(
                partial(figures, base, options.data, options.seeds), [{}, *parts.values()]
            )
        rows = [["whole", *(f"{value:.3f}" for value in whole)]]
        for part, found in zip(parts, rest, strict=True):
            rows.append([f"without {part}", *(f"{change:+.3f}" for change in found - whole)])
        print_table([base.__name__, *MEASURES[base]], rows)


if __name__ == "__main__":
    main()
