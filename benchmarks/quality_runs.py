"""The single measurements behind ``benchmarks.quality``, and the files that keep them."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

import twisard
from benchmarks.datasets import Dataset
from benchmarks.rivals import RIVALS
from benchmarks.trials import Trial
from twisard import evaluation
from twisard.evaluation.baselines import METHODS, Baseline

CLASSIFIER, DETECTOR = "OpenSetClassifier", "NoveltyDetector"
RATE = 0.05
Figures = dict[str, float]


def fingerprint(data: Dataset, trials: list[Trial]) -> str:
    """Identify the rows of some trials, so that a result from another protocol or table is not reused."""
    digest = hashlib.sha256(repr(data.X.shape).encode())
    for rows in (rows for trial in trials for rows in trial):
        digest.update(rows.astype("<i8").tobytes() + "\0".join(map(str, data.y[rows])).encode())
    return digest.hexdigest()[:16]


def remembered(path: Path, rows: str, measure: Callable[[], Figures], reuse: bool) -> Figures:
    """Measure and write the figures to ``path``; with ``reuse``, read them if they are for the same rows."""
    if reuse and path.is_file():
        kept = json.loads(path.read_text())
        if kept["rows"] == rows:
            return kept["figures"]
    figures = measure()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".tmp")
    draft.write_text(json.dumps({"rows": rows, "figures": figures}))
    draft.replace(path)
    return figures


def open_set(
    data: Dataset, trials: list[Trial], method: str, seed: int, model_class: type = twisard.OpenSetClassifier
) -> Figures:
    """OSCR and AUROC, and for twisard's model what it rejects at the nominal rate."""
    [(train, test)] = trials
    X, y = data.X.iloc[test], data.y[test]
    rows, labels, figures = data.X.iloc[train], data.y[train], {}
    classes = np.unique(labels)
    if method in RIVALS:
        nearest, scores = RIVALS[method](rows, labels, X)
    elif method in METHODS:
        nearest, scores = (
            Baseline(method, false_reject_rate=None, random_state=seed).fit(rows, labels).rank(X)
        )
    else:
        model = model_class(RATE, random_state=seed)
        answers, nearest, scores, *_ = model.fit(rows, labels).decide(X)
        figures["known_rejected"] = evaluation.false_rejection_rate(y, answers, classes)
        figures["unknown_rejected"] = evaluation.rejection_recall(y, answers, classes)
    figures["named"] = float(np.mean((nearest == y)[np.isin(y, classes)]))
    figures["oscr"] = evaluation.oscr(y, nearest, scores, classes)
    figures["auroc"] = evaluation.open_set_auroc(y, scores, classes)
    return figures


def one_class(
    data: Dataset, trials: list[Trial], method: str, seed: int, model_class: type = twisard.NoveltyDetector
) -> Figures:
    """AUROC of one class against the rest, averaged over the trials."""
    areas = []
    for train, test in trials:
        if method == DETECTOR:
            model = model_class(random_state=seed).fit(data.X.iloc[train])
            scores = model.score_samples(data.X.iloc[test])
        else:
            baseline = Baseline(method, false_reject_rate=None, random_state=seed)
            scores = baseline.fit(data.X.iloc[train], data.y[train[:1]].repeat(len(train))).rank(
                data.X.iloc[test]
            )[1]
        areas.append(evaluation.open_set_auroc(data.y[test], scores, data.y[train[:1]]))
    return {"auroc": float(np.mean(areas))}


def intrusions(train: Dataset, test: Dataset, method: str, seed: int) -> Figures:
    """What becomes of NSL-KDD's test connections. An alarm is any answer but "normal".

    The figures whose names begin with ``closed`` take the nearest class, as a model that never rejects would.
    """
    if method == CLASSIFIER:
        model = twisard.OpenSetClassifier(false_reject_rate=RATE, random_state=seed)
    else:
        model = Baseline(method, false_reject_rate=RATE, random_state=seed)
    answer = model.fit(train.X, train.y).recognize(test.X)
    normal, unseen = test.y == "normal", ~np.isin(test.y, train.y)
    figures = {"unseen_types": len(np.unique(test.y[unseen])), "unseen_rows": int(unseen.sum())}
    for prefix, labels in (("", answer.label), ("closed_", answer.nearest)):
        alarm = labels != "normal"
        shares = {
            "unseen_rejected": np.mean(labels[unseen] == model.unknown_label_),
            "unseen_alarm": alarm[unseen].mean(),
            "type_alarm": np.mean([alarm[test.y == name].mean() for name in np.unique(test.y[unseen])]),
            "seen_alarm": alarm[~unseen & ~normal].mean(),
            "normal_alarm": alarm[normal].mean(),
        }
        figures |= {prefix + name: float(share) for name, share in shares.items()}
    return figures
