"""Measure the command line's time and peak memory on large tables, and print the tables in Markdown.

    python -m benchmarks.streaming

The tables are generated: ten overlapping Gaussian classes in 40 columns, as CSV, sorted by class. Each
command runs as its own process, and the operating system reports its peak resident memory. Ten million rows
take about 2 GB of scratch space.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.timing import megabytes

N_CLASSES, N_COLUMNS, BLOCK_ROWS = 10, 40, 20_000
PARTS = ("predict", "fit")


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rows", type=int, default=10_000_000, help="the large table; the small has a tenth")
    parser.add_argument("--fresh-rows", type=int, default=100_000, help="rows for the false rejection rate")
    parser.add_argument(
        "--scratch", type=Path, help="where to put the tables (default: the temporary folder)"
    )
    parser.add_argument("--results", type=Path, default=Path("results/streaming.json"))
    return parser.parse_args(arguments)


def generate(path: Path, n_rows: int, seed: int) -> Path:
    """Write a table once. Its values are whole thousandths, which are far quicker to print than fractions."""
    if path.exists():
        return path
    centres = np.random.default_rng(0).normal(size=(N_COLUMNS, N_CLASSES)).astype(np.float32)
    random, names = np.random.default_rng(seed), pa.array([f"class {index}" for index in range(N_CLASSES)])
    with path.open("wb") as file:
        for start in range(0, n_rows, BLOCK_ROWS):
            classes = np.arange(start, min(start + BLOCK_ROWS, n_rows)) * N_CLASSES // n_rows
            values = centres[:, classes] + random.standard_normal((N_COLUMNS, len(classes)), dtype=np.float32)
            columns = {f"x{index}": column for index, column in enumerate((values * 1000).astype(np.int16))}
            options = pyarrow.csv.WriteOptions(include_header=start == 0, quoting_style="none")
            pyarrow.csv.write_csv(pa.table(columns | {"label": names.take(classes)}), file, options)
    return path


def run(*words: object) -> Cost:
    """Run a twisard command to its end, throwing away its standard output."""
    command = [sys.executable, "-m", "twisard", *map(str, words)]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Cost(time.perf_counter() - start, megabytes(usage))


def measure_predict(folder: Path, model: Path, n_rows: int) -> dict[str, float]:
    """The model is a small one, so that its size does not hide any growth with the rows."""
    run("predict", model, generate(folder / "ten.csv", 10, seed=2))  # or compiling would set the first peak
    figures, peaks = {}, []
    for size in (n_rows // 10, n_rows):
        cost = run("predict", model, generate(folder / f"{size}.csv", size, seed=3))
        # A child's peak starts from its parent's size, so it is the command's own only if it is larger.
        if cost.megabytes <= megabytes(resource.getrusage(resource.RUSAGE_SELF)):
            raise RuntimeError("this script is larger than the command, whose peak therefore cannot be seen")
        figures |= {f"{size:,} rows, s": cost.seconds, f"{size:,} rows, peak MB": cost.megabytes}
        peaks.append(cost.megabytes)
    return figures | {"ratio of the peaks": peaks[1] / peaks[0]}


def measure_fit(folder: Path, n_rows: int, n_fresh: int) -> dict[str, float]:
    model, answers = folder / "large.twisard", folder / "answers.csv"
    cost = run("fit", generate(folder / f"{n_rows}.csv", n_rows, seed=3), "--label", "label", "-o", model)
    run("predict", model, generate(folder / "fresh.csv", n_fresh, seed=4), "-o", answers)
    wanted = pyarrow.csv.ConvertOptions(include_columns=["label", "prediction"])
    truth, predicted = (
        column.to_numpy() for column in pyarrow.csv.read_csv(answers, convert_options=wanted).columns
    )
    return {
        f"{n_rows:,} rows, s": cost.seconds,
        f"{n_rows:,} rows, peak MB": cost.megabytes,
        "model file, MB": model.stat().st_size / 1e6,
        f"of {n_fresh:,} fresh rows, % rejected at a nominal 5%": 100 * np.mean(predicted == "unknown"),
        "% given their own class": 100 * np.mean(predicted == truth),
    }


def main(arguments: list[str] | None = None) -> None:
    options, results = parse(arguments), {}
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        folder = Path(scratch)
        model = folder / "small.twisard"
        run("fit", generate(folder / "train.csv", 10_000, seed=1), "--label", "label", "-o", model)
        measures = {
            "predict": lambda: measure_predict(folder, model, options.rows),
            "fit": lambda: measure_fit(folder, options.rows, options.fresh_rows),
        }
        for part in filter(options.parts.__contains__, PARTS):
            results[part] = measures[part]()
            rows = "".join(f"| {name} | {value:,.2f} |\n" for name, value in results[part].items())
            print(f"| {part} | |\n|---|--:|\n{rows}", flush=True)
    options.results.parent.mkdir(parents=True, exist_ok=True)
    options.results.write_text(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
