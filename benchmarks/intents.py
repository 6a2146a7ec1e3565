"""Open intent recognition on the default text embedder's vectors: TEXTOIR's protocol, and the naming loop.

    python -m benchmarks.intents --data DIR [--part dev]

For each seed, round(share x classes) intents are known. The model learns their training rows and answers for
all rows of the part. The figure is macro F1 over the known intents and "unknown". The encoder is not trained.
The loop's protocol is in ``benchmarks/naming.py``. Design on the dev part: the targets are for the test part.
"""

import numpy as np
import pandas as pd

from benchmarks import naming
from benchmarks.printing import print_table
from benchmarks.quality_tables import verdict
from benchmarks.vectors import INTENTS, Part, embedded, load_part, make_parser
from twisard import OpenSetClassifier
from twisard.evaluation import open_set_f1

SHARES = (0.25, 0.5, 0.75)
RATES = (0.1, 0.05)
TARGET_F1 = 84.5
"""At the first rate."""


def macro_f1(train: Part, held_out: Part, share: float, seed: int) -> dict[float, float]:
    """The percentage at each rate, from one fit."""
    classes = np.unique(train.y)
    known = np.random.default_rng(seed).permutation(classes)[: round(share * len(classes))]
    taught = np.isin(train.y, known)
    model = OpenSetClassifier(random_state=seed).fit(embedded(train.x[taught]), train.y[taught])
    answers = {rate: model.set_params(false_reject_rate=rate).predict(embedded(held_out.x)) for rate in RATES}
    return {rate: 100 * open_set_f1(held_out.y, answers[rate], known) for rate in RATES}


def report_protocol(parts: dict[str, tuple[Part, Part]], seeds: range) -> None:
    cells = {
        f"{name}, {share:.0%}": pd.DataFrame([macro_f1(*pair, share, seed) for seed in seeds]).mean()
        for name, pair in parts.items()
        for share in SHARES
    }
    table = pd.DataFrame(cells).T
    table.loc["mean"] = means = table.mean()
    rows = ([cell, *(f"{score:.1f}" for score in scores)] for cell, scores in table.iterrows())
    print_table(["known intents", *(f"rate {rate}" for rate in RATES)], rows)
    claim = f"Mean macro F1 at a rate of {RATES[0]}: {means[RATES[0]]:.1f}. Target, {TARGET_F1}"
    print("\n" + verdict(claim, means[RATES[0]] >= TARGET_F1))


def report_loop(parts: dict[str, tuple[Part, Part]], seeds: range) -> None:
    runs = [
        {"set": name, "method": method, **naming.run_loop(learner, *pair, seed)}
        for name, pair in parts.items()
        if len(np.unique(pair[0].y)) >= naming.INTENTS
        for method, learner in naming.LEARNERS.items()
        for seed in seeds
    ]
    if not runs:
        print(f"\nThe loop needs a data set of {naming.INTENTS} intents.")
        return
    table = pd.DataFrame(runs).groupby(["set", "method"], sort=False).mean()
    rows = ([", ".join(key), *(f"{figure:.1f}" for figure in figures)] for key, figures in table.iterrows())
    print_table(["after the loop", *table.columns], rows)
    ours, rival = table["accuracy"].groupby("method").mean()[list(naming.LEARNERS)]
    print("\n" + verdict(f"Accuracy {ours:.1f}%. Target, the centroid's {rival:.1f}%", ours >= rival))


def main(arguments: list[str] | None = None) -> None:
    reports = {"protocol": report_protocol, "loop": report_loop}
    parser = make_parser(__doc__, seeds=10)
    parser.add_argument("--part", choices=("dev", "test"), default="test")
    parser.add_argument("--sets", nargs="+", choices=INTENTS, default=INTENTS)
    parser.add_argument("--only", choices=reports)
    options = parser.parse_args(arguments)
    parts = {
        name: tuple(load_part(options.data, options.cache, name, part) for part in ("train", options.part))
        for name in options.sets
    }
    print(f"Means over {options.seeds} seeds, on the {options.part} part.")
    for name in [options.only] if options.only else reports:
        reports[name](parts, range(options.seeds))


if __name__ == "__main__":
    main()
