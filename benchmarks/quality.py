"""Compare twisard's untuned models with the classic methods, and print the tables in Markdown.

    python -m benchmarks.quality --data DIR

Each table's rows are split once, 70/30 by class at random, and stay in their file's order.

open_set    Each seed draws 60% of the classes as known, at most 6,000 training rows of theirs, and at most
            2,000 test rows. A draw with fewer than 50 known or 50 unknown test rows (a tenth, in a small
            table) is drawn again. CLINC150 keeps its own split, with all its rows and classes.
everyday    The same, on twelve small, mixed or lopsided tables. Some have only 30 to 100 test rows.
mixed       The same, on 24 business and survey tables.
one_class   Each seed draws three classes with at least ten training rows. A detector trains on at most 6,000
            rows of one, and is tested on at most 500 of its rows among 2,000 in all.
intrusions  Trains on all of NSL-KDD's KDDTrain+, and tests on all of KDDTest+.

LightGBM runs with its defaults, on the baselines' columns, and its score is the log odds of its best class.

Every result is kept in a file under ``results/quality``. The
baselines take most of the time and do not depend on twisard's models, so ``--reuse-baselines`` reads theirs.
Leave it off after changing a baseline.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import quality_runs, quality_tables
from benchmarks.datasets import EVERYDAY, MIXED, Dataset, DatasetUnavailableError, load
from benchmarks.quality_runs import CLASSIFIER, DETECTOR, fingerprint, remembered
from benchmarks.trials import TABLES, Trial, one_class_trials, open_set_trial
from twisard.evaluation.baselines import CLASSIFIERS, DETECTORS, METHODS

PARTS = {
    "open_set": (CLASSIFIER, *CLASSIFIERS, "LightGBM"),
    "everyday": (CLASSIFIER, *CLASSIFIERS, "LightGBM"),
    "mixed": (CLASSIFIER, *CLASSIFIERS, "LightGBM"),
    "one_class": (DETECTOR, *DETECTORS),
    "intrusions": (CLASSIFIER, "random_forest"),
}
PART_OF = {
    **dict.fromkeys(TABLES, ("open_set", "one_class")),
    "nslkdd_train": ("open_set", "one_class", "intrusions"),
    **dict.fromkeys(EVERYDAY, ("everyday",)),
    **dict.fromkeys(MIXED, ("mixed",)),
}


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    methods = [CLASSIFIER, DETECTOR, *METHODS, "LightGBM"]
    parser.add_argument("--data", type=Path, help="folder of data sets (docs/data.md); without it, OpenML")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--tables", nargs="+", choices=PART_OF, default=list(PART_OF))
    parser.add_argument("--methods", nargs="+", choices=methods, default=methods)
    parser.add_argument("--seeds", type=int, default=5, help="how many seeds, counted from 0 (default: 5)")
    parser.add_argument("--reuse-baselines", action="store_true", help="read baseline results that are kept")
    parser.add_argument("--results", type=Path, default=Path("results/quality"), help="where to keep results")
    return parser.parse_args(arguments)


def available(name: str, options: argparse.Namespace, missing: set[str]) -> Dataset | None:
    """Load a table, or say why not and note it in ``missing``."""
    try:
        return load(name, options.data)
    except DatasetUnavailableError as error:
        print(error, file=sys.stderr)
        missing.add(name)
        return None


def run_part(part: str, data: Dataset, options: argparse.Namespace, missing: set[str]) -> list[dict]:
    """Give one record for each seed and method of one part, on one table."""
    test = available("nslkdd_test", options, missing) if part == "intrusions" else data
    if test is None:
        return []
    records, measured = [], {}
    for seed in range(options.seeds):
        if part == "intrusions":
            rows = fingerprint(data, [Trial(*[np.arange(len(data.y))] * 2)])
            measure = partial(quality_runs.intrusions, data, test)
        else:
            trials = one_class_trials(data, seed) if part == "one_class" else [open_set_trial(data, seed)]
            rows = fingerprint(data, trials)
            measure = partial(
                quality_runs.one_class if part == "one_class" else quality_runs.open_set, data, trials
            )
        for method in (method for method in PARTS[part] if method in options.methods):
            # Where a table has its own split, seeds share their rows, and only a random method can differ.
            is_random = method in (CLASSIFIER, DETECTOR) or (method in METHODS and METHODS[method].is_random)
            key = (method, rows, seed if is_random else None)
            if key not in measured:
                print(f"{part}: {data.name}, seed {seed}, {method}", file=sys.stderr, flush=True)
                path = options.results / part / f"{data.name}.{seed}.{method}.json"
                reuse = options.reuse_baselines and method not in (CLASSIFIER, DETECTOR)
                measured[key] = remembered(path, rows, partial(measure, method, seed), reuse)
            records.append({"table": Path(data.name).name, "seed": seed, "method": method, **measured[key]})
    return records


def main(arguments: list[str] | None = None) -> None:
    options = parse(arguments)
    records: dict[str, list[dict]] = {part: [] for part in options.parts}
    missing: set[str] = set()
    for name in dict.fromkeys(options.tables):
        parts = [part for part in records if part in PART_OF[name]]
        if parts and (data := available(name, options, missing)):
            for part in parts:
                records[part] += run_part(part, data, options, missing)
    sections = [getattr(quality_tables, part)(pd.DataFrame(runs)) for part, runs in records.items() if runs]
    if not sections:
        sys.exit("nothing was measured: check --data, --parts, --tables, --methods and --seeds")
    preface = f"Means over {options.seeds} seeds, with default settings."
    if missing:
        preface += f" Not available, and left out of every mean: {', '.join(sorted(missing))}."
    print("\n\n".join([preface, *sections]))


if __name__ == "__main__":
    main()
