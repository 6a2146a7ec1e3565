"""The speed targets, which `benchmarks.features` prints after its table."""

import importlib
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.printing import duration, ratio
from benchmarks.streaming import generate
from benchmarks.timing import side_by_side
from benchmarks.vectors import read_items
from benchmarks.workloads import python
from twisard import OpenSetClassifier

_READ_AND_FIT = """
import sys, pyarrow.csv
from twisard import OpenSetClassifier
table = pyarrow.csv.read_csv(sys.argv[1], pyarrow.csv.ReadOptions(use_threads=False))
OpenSetClassifier().fit(table.drop_columns("label"), table["label"].to_numpy())
"""
MAX_SPARSE_GB, LEVEL_AUROC = 0.8, 0.005
"""An AUROC that is no further behind than this is level."""


class Target(NamedTuple):
    """``measure`` takes the folder of data, and ``judge`` turns its figures into words and a verdict."""

    job: str
    against: str
    goal: str
    measure: Callable[[Path | None], tuple[float, ...]]
    judge: Callable[..., tuple[str, bool]]


def elsewhere(module: str, name: str) -> Callable[[Path | None], tuple[float, ...]]:
    """Another benchmark's function. It is imported late, so that a rival that is missing fails it alone."""
    return lambda data: getattr(importlib.import_module(f"benchmarks.{module}"), name)(data)


def faster(
    job: str, against: str, times: float, measure: Callable[[Path | None], tuple[float, ...]]
) -> Target:
    def judge(ours: float, theirs: float) -> tuple[str, bool]:
        return f"{ratio(theirs / ours)}x: {duration(ours)} against {duration(theirs)}", theirs / ours >= times

    return Target(job, against, f"{times:g}x", measure, judge)


def fit_a_csv(_: Path | None, n_rows: int = 1_000_000, rounds: int = 2) -> tuple[float, float]:
    """Each side is a process. The floor writes no model, and checks no cell."""
    with tempfile.TemporaryDirectory() as folder:
        table = generate(Path(folder, "rows.csv"), n_rows, seed=3)
        words = "fit", table, "--label", "label", "-o", Path(folder, "model"), "--jobs", 1
        jobs = partial(python, "-m", "twisard", *words), partial(python, "-c", _READ_AND_FIT, table)
        ours, floor = side_by_side(*jobs, rounds=rounds, least_seconds=0)
    return ours, floor


@cache
def sentence_transformer() -> Any:
    """The default embedder in its authors' library, with the default backend and batch size."""
    import torch
    from sentence_transformers import SentenceTransformer

    torch.set_num_threads(1)
    return SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")


def answer_sentences(data: Path | None, n_sentences: int = 1000, rounds: int = 2) -> tuple[float, float]:
    """On BANKING77's dev part, with twice as many sentences learned. The rival only embeds them."""
    if data is None:
        raise FileNotFoundError("sentences need --data")
    texts, labels = read_items(data, "banking", "train")
    step = max(len(texts) // (2 * n_sentences), 1)
    model = OpenSetClassifier().fit(texts[::step], labels[::step])
    sentences = list(dict.fromkeys(read_items(data, "banking", "dev")[0]))[:n_sentences]
    for job in (jobs := (model.predict, sentence_transformer().encode)):
        job(sentences[:10])
    ours, theirs = side_by_side(*(partial(job, sentences) for job in jobs), rounds=rounds)
    return ours, theirs


def _judge_sparse(gigabytes: float, ours: float, theirs: float) -> tuple[str, bool]:
    figures = f"{gigabytes:.2f} GB; AUROC {ours:.3f} against {theirs:.3f}"
    return figures, gigabytes < MAX_SPARSE_GB and ours >= theirs - LEVEL_AUROC


TARGETS = [
    faster(
        "learn a row, then predict, on letter",
        "refitting scikit-learn's 1-NN",
        2,
        elsewhere("learning", "learn_a_row"),
    ),
    faster("explain one row", "20 single predictions", 1, elsewhere("explanations", "explain_one_row")),
    faster(
        "`twisard fit` on a million rows of CSV",
        "our import, Arrow's read and our fit in memory",
        0.8,
        fit_a_csv,
    ),
    faster("1,000 sentences to answers", "sentence-transformers, same model", 6, answer_sentences),
    faster(
        "default model, predict on nslkdd_train",
        "a forest of 100 trees",
        5,
        elsewhere("speed", "predict_against_forest"),
    ),
    faster("`WiSARD` fit, har46", "wisardpkg", 60, elsewhere("speed", "fit_against_wisardpkg")),
    Target(
        "a TF-IDF matrix of 2,000 by 50,000",
        "logistic regression",
        f"under {MAX_SPARSE_GB} GB, and level",
        elsewhere("sparse", "tfidf"),
        _judge_sparse,
    ),
]
