"""OSCR against size: the open set trials of ``benchmarks.quality``, at each ``max_size`` and with none.

python -m benchmarks.max_size --data DIR
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.datasets import NAMES, Dataset, load
from benchmarks.printing import print_table
from benchmarks.trials import open_set_trial
from twisard import OpenSetClassifier, evaluation
from twisard.estimators.max_size import TooSmallError
from twisard.report.canvas import COLOURS

KIB = 1024
SIZES = (16, 32, 64, 128, 256, 512)
TABLES = ("letter", "satellite", "pendigits", "nslkdd_train")


def measure(data: Dataset, kib: int | None, seed: int) -> dict[str, float]:
    """``kib`` in the result is the larger of the model file and the exported model."""
    train, test = open_set_trial(data, seed)
    model = OpenSetClassifier(max_size=kib and kib * KIB, random_state=seed)
    answers, nearest, scores, *_ = model.fit(data.X.iloc[train], data.y[train]).decide(data.X.iloc[test])
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model"))
        size = max(path.stat().st_size, model.export(path.with_suffix(".h")))
    return {
        "kib": size / KIB,
        "oscr": evaluation.oscr(data.y[test], nearest, scores, model.classes_),
        "known": evaluation.false_rejection_rate(data.y[test], answers, model.classes_),
        "unknown": evaluation.rejection_recall(data.y[test], answers, model.classes_),
    }


def mean_of_seeds(data: Dataset, kib: int | None, n_seeds: int) -> dict[str, float]:
    """Nothing, if the size is too small for any seed's classes."""
    try:
        return dict(pd.DataFrame(measure(data, kib, seed) for seed in range(n_seeds)).mean())
    except TooSmallError as error:
        print(f"{data.name}: {error}")
        return {}


def curve(data: Dataset, sizes: list[int], n_seeds: int) -> pd.DataFrame:
    """A row for each size and, last, for the default."""
    return pd.DataFrame(mean_of_seeds(data, kib, n_seeds) for kib in (*sizes, None))


def plot(curves: dict[str, pd.DataFrame]) -> Figure:
    figure = Figure((7.2, 3.8), layout="constrained")
    ax = figure.subplots()
    for (name, points), colour in zip(curves.items(), np.resize(COLOURS, len(curves)), strict=True):
        sizes, areas = points["kib"].to_numpy(), points["oscr"].to_numpy()
        ax.plot(sizes, areas, "o-", color=colour, markersize=4, markevery=slice(-1), label=name)
        ax.plot(sizes[-1], areas[-1], "*", color=colour, markersize=12)
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.set(xlabel="size in KiB (a star is the default model)", ylabel="OSCR")
    figure.legend(loc="outside upper center", ncols=len(curves), frameon=False)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    return figure


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, help="the folder of data sets that docs/data.md describes")
    parser.add_argument("--tables", nargs="+", choices=NAMES, default=TABLES)
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES, metavar="KIB")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--plot", type=Path, default=Path("results/size.png"))
    options = parser.parse_args(arguments)
    curves = {name: curve(load(name, options.data), options.sizes, options.seeds) for name in options.tables}
    for field, title, form in [
        ("kib", "KiB used", "{:,.0f}"),
        ("oscr", "OSCR", "{:.3f}"),
        ("known", "known rows rejected", "{:.1%}"),
        ("unknown", "unknown rows rejected", "{:.1%}"),
    ]:
        rows = ([name, *map(form.format, points[field])] for name, points in curves.items())
        print_table([title, *(f"{kib} KiB" for kib in options.sizes), "default"], rows)
    options.plot.parent.mkdir(parents=True, exist_ok=True)
    plot(curves).savefig(options.plot, dpi=120)


if __name__ == "__main__":
    main()
