"""The default classifier on TF-IDF matrices: its memory, and its AUROC beside logistic regression's.

    python -m benchmarks.sparse --data DIR [--part dev]

The vocabulary comes from a set's whole training file, without its labels. Half of the intents are known, and
the models learn 2,000 of their rows. Each then scores all rows of the part, and the AUROC is that of known
rows against the others. Logistic regression's score is its highest probability. It is fitted with
scikit-learn's default C, and with 30, which does far better on the dev part. With --later, a third of the
known intents are learned by partial_fit. Design on the dev part.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from benchmarks.printing import print_table
from benchmarks.vectors import INTENTS, make_parser, read_items
from twisard import OpenSetClassifier

N_ROWS, TUNED_C = 2000, 30
FEATURES: dict[str, dict[str, Any]] = {
    "words, 2,000": {"max_features": 2000},
    "word 1-2-grams, 10,000": {"ngram_range": (1, 2), "max_features": 10_000},
    "word 1-3-grams, 50,000": {"ngram_range": (1, 3), "max_features": 50_000},
    "character 2-6-grams, 50,000": {"analyzer": "char", "ngram_range": (2, 6), "max_features": 50_000},
}
WIDEST = "character 2-6-grams, 50,000"
"""The matrix with the most values, which takes the most memory."""

# Linux's VmHWM starts anew with the program, unlike getrusage's figure, which counts the parent's memory.
FIT = """
import json, re, sys, time, warnings
import numpy as np, scipy.sparse
from twisard import NoveltyDetector, OpenSetClassifier

warnings.simplefilter("ignore")
X, new = (scipy.sparse.load_npz(f"{sys.argv[1]}/{name}.npz") for name in ("X", "new"))
y, start = np.load(f"{sys.argv[1]}/y.npy"), time.process_time()
model = OpenSetClassifier(random_state=0).fit(X, y)
seconds = time.process_time() - start
model.predict(new), model.save(f"{sys.argv[1]}/model"), NoveltyDetector().fit(X).predict(new)
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(json.dumps([peak * 1024 / 1e9, seconds]))
"""


class Task(NamedTuple):
    """Training rows of the known classes, and new rows of all."""

    X: Any
    y: np.ndarray
    new: Any
    truth: np.ndarray

    @property
    def is_known(self) -> np.ndarray:
        return np.isin(self.truth, self.y)


def make_tasks(data: Path, name: str, features: str, part: str, seeds: range) -> list[Task]:
    (texts, y), (new_texts, truth) = (read_items(data, name, each) for each in ("train", part))
    vectorizer = TfidfVectorizer(**FEATURES[features])
    X, new, classes, tasks = (
        vectorizer.fit_transform(texts),
        vectorizer.transform(new_texts),
        np.unique(y),
        [],
    )
    for random in map(np.random.default_rng, seeds):
        known = random.permutation(classes[classes != "oos"])[: len(classes) // 2]
        rows = random.permutation(np.flatnonzero(np.isin(y, known)))[:N_ROWS]
        tasks.append(Task(X[rows], y[rows], new, truth))
    return tasks


def logistic_auroc(task: Task, C: float) -> float:
    used = np.unique(task.X.indices)  # The other columns would get weights of 0, and only cost time.
    model = LogisticRegression(C=C, solver="newton-cg", tol=1e-5).fit(task.X[:, used], task.y)
    return float(roc_auc_score(task.is_known, model.predict_proba(task.new[:, used]).max(axis=1)))


def our_figures(task: Task, later: bool = False) -> dict[str, float]:
    first = ~np.isin(task.y, np.unique(task.y)[::3]) | (not later)
    model = OpenSetClassifier(random_state=0).fit(task.X[first], task.y[first])
    if later:
        model.partial_fit(task.X[~first], task.y[~first])
    decision, known = model.decide(task.new), task.is_known
    return {
        "known rejected": 1 - decision.accepted[known].mean(),
        "unknown caught": 1 - decision.accepted[~known].mean(),
        "accuracy": (decision.nearest == task.truth)[known].mean(),
        "AUROC": float(roc_auc_score(known, decision.score)),
    }


def cost(task: Task) -> tuple[float, float, float]:
    """The peak GB of a new process that uses both default models, and the classifier's seconds and MB."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "y.npy"), task.y)
        for name in ("X", "new"):
            scipy.sparse.save_npz(Path(folder, f"{name}.npz"), getattr(task, name))
        peak, seconds = json.loads(subprocess.check_output([sys.executable, "-c", FIT, folder]))
        return peak, seconds, Path(folder, "model").stat().st_size / 1e6


def tfidf(data: Path | None = None) -> tuple[float, float, float]:
    """On matrices of 2,000 by 50,000: the peak GB, our AUROC, and that of logistic regression with C=30.

    The AUROCs are means over the test parts of the three sets, with words and with characters. The peak is
    that of the set with the most classes. ``data`` is by default the folder in TWISARD_DATA.
    """
    data, wide = data or Path(os.environ["TWISARD_DATA"]), [each for each in FEATURES if "50,000" in each]
    tasks = {
        (name, each): make_tasks(data, name, each, "test", range(1))[0] for name in INTENTS for each in wide
    }
    ours, theirs = np.mean(
        [(our_figures(task)["AUROC"], logistic_auroc(task, TUNED_C)) for task in tasks.values()], axis=0
    )
    return cost(tasks["oos", WIDEST])[0], float(ours), float(theirs)


def main(arguments: list[str] | None = None) -> None:
    parser = make_parser(__doc__, seeds=3)
    parser.add_argument("--part", choices=("dev", "test"), default="test")
    parser.add_argument("--later", action="store_true", help="learn a third of the known intents later")
    options = parser.parse_args(arguments)
    runs = [
        {"features": features, "set": name, **our_figures(task, options.later)}
        | {f"logistic, C={C}": logistic_auroc(task, C) for C in (1, TUNED_C)}
        for features in FEATURES
        for name in INTENTS
        for task in make_tasks(options.data, name, features, options.part, range(options.seeds))
    ]
    table = pd.DataFrame(runs).set_index(["features", "set"])
    print(f"Means over {options.seeds} seeds, on the {options.part} part.")
    for by in table.index.names:
        means = table.groupby(by, sort=False).mean()
        means.loc["mean"] = means.mean()
        print_table([by, *means], ([key, *(f"{each:.3f}" for each in row)] for key, row in means.iterrows()))
    peak, seconds, size = cost(make_tasks(options.data, "oos", WIDEST, options.part, range(1))[0])
    print(
        f"\nOn oos with {WIDEST}: a peak of {peak:.2f} GB, {seconds:.1f} s to fit, a file of {size:.1f} MB."
    )


if __name__ == "__main__":
    main()
