"""Scorers for ``GridSearchCV`` and ``cross_validate``, to go with a splitter that hides classes.

Each takes ``(estimator, X, y)``, and higher is better. The estimator may be the last step of a ``Pipeline``.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from twisard.estimators.latent import LatentClassifier
from twisard.estimators.rejecting import RejectingModel
from twisard.evaluation import metrics
from twisard.evaluation.baselines import Baseline


def _last_step(estimator: Any, X: Any) -> tuple[Any, Any]:
    """The model inside any pipelines and searches, and the rows as it would get them."""
    if hasattr(estimator, "best_estimator_"):
        return _last_step(estimator.best_estimator_, X)
    if isinstance(estimator, Pipeline):
        return _last_step(estimator[-1], estimator[:-1].transform(X) if len(estimator) > 1 else X)
    return estimator, X


def rank_rows(estimator: Any, X: Any) -> tuple[np.ndarray, np.ndarray]:
    """Give each row's nearest known class, and a score that is higher for more familiar rows."""
    model, rows = _last_step(estimator, X)
    if isinstance(model, RejectingModel | LatentClassifier | Baseline):
        decision = model.decide(rows)
        return decision.nearest, decision.score
    if not (hasattr(model, "recognize") and hasattr(model, "score_samples")):
        raise TypeError(f"{type(model).__name__} cannot be ranked: it needs recognize and score_samples")
    return model.recognize(rows).nearest, model.score_samples(rows)


def oscr_scorer(estimator: Any, X: Any, y: Any) -> float:
    """The area under the OSCR curve. It judges the order of the scores, whatever the threshold."""
    return metrics.oscr(y, *rank_rows(estimator, X), estimator.classes_)


def auroc_scorer(estimator: Any, X: Any, y: Any) -> float:
    """The area under the ROC curve of known against unknown rows, whatever class they are given."""
    return metrics.open_set_auroc(y, rank_rows(estimator, X)[1], estimator.classes_)


def f1_scorer(estimator: Any, X: Any, y: Any) -> float:
    """Open set macro F1. It judges the answers, so it can choose a threshold."""
    return metrics.open_set_f1(y, estimator.predict(X), estimator.classes_)


def known_accuracy_scorer(estimator: Any, X: Any, y: Any) -> float:
    """The share of known rows that are accepted and named correctly."""
    return metrics.known_accuracy(y, estimator.predict(X), estimator.classes_)


def rejection_precision_scorer(estimator: Any, X: Any, y: Any) -> float:
    """The share of rejected rows that really are unknown."""
    return metrics.rejection_precision(y, estimator.predict(X), estimator.classes_)


def rejection_recall_scorer(estimator: Any, X: Any, y: Any) -> float:
    """The share of unknown rows that are rejected."""
    return metrics.rejection_recall(y, estimator.predict(X), estimator.classes_)


SCORERS: dict[str, Callable[[Any, Any, Any], float]] = {
    "oscr": oscr_scorer,
    "auroc": auroc_scorer,
    "f1": f1_scorer,
    "known_accuracy": known_accuracy_scorer,
    "rejection_precision": rejection_precision_scorer,
    "rejection_recall": rejection_recall_scorer,
}
