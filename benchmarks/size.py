"""The size of the default models, in their files and in memory, beside a default LightGBM's file.

    python -m benchmarks.size --data DIR

It needs Linux, which tells a process's resident memory.
"""

import argparse
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.datasets import make_blobs

import twisard
from benchmarks.datasets import NAMES, Dataset, load
from benchmarks.printing import print_table


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def loaded_bytes(path: Path, **options: bool) -> int:
    """What loading a model adds to a process that has already loaded its kernels."""
    twisard.OpenSetClassifier().fit(*make_blobs(600, random_state=0)).save(path.with_name("small"))
    twisard.load(path.with_name("small"))
    before = resident_bytes()
    model = twisard.load(path, **options)
    added = resident_bytes() - before
    del model
    return added


def lightgbm_bytes(data: Dataset) -> int:
    X = data.X.astype(dict.fromkeys(data.X.select_dtypes(exclude="number"), "category"))
    model = LGBMClassifier(verbose=-1).fit(X, np.unique(data.y, return_inverse=True)[1])
    return len(model.booster_.model_to_string().encode())


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, help="the folder that docs/data.md describes")
    parser.add_argument("--tables", nargs="+", choices=NAMES, default=["letter", "nslkdd_train"])
    options, rows = parser.parse_args(arguments), []
    # glibc then hands scratch arrays back when they are freed, and what stays resident is the model.
    os.environ["MALLOC_MMAP_THRESHOLD_"] = "65536"
    fresh = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, fresh:
        for data in (load(name, options.data) for name in options.tables):
            for model in (twisard.OpenSetClassifier(), twisard.NoveltyDetector()):
                model.fit(data.X, data.y).save(path := Path(folder, "model"))
                sizes = [path.stat().st_size, path.with_suffix(".state").stat().st_size]
                sizes += [fresh.submit(loaded_bytes, path, state=state).result() for state in (False, True)]
                rival = (
                    [f"{lightgbm_bytes(data) / 1e6:.2f} MB"]
                    if isinstance(model, twisard.OpenSetClassifier)
                    else [""]
                )
                rows.append(
                    [data.name, type(model).__name__, *(f"{size / 1e6:.2f} MB" for size in sizes), *rival]
                )
    print_table(
        ["table", "model", "model file", "state file", "loaded", "loaded with its state", "LightGBM's file"],
        rows,
    )


if __name__ == "__main__":
    main()
