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


def oscr_scorer(estimator: Any, X: Any, y: Any) -> float:
    """Score a model by the area under its OSCR curve, which does not depend on its threshold.

    Parameters
    ----------
    estimator : estimator
        A fitted open set classifier, or a pipeline or search that ends in one.
    X : array, sparse matrix or data frame of shape (rows, columns)
        The test rows.
    y : array-like of shape (rows,)
        Their true labels. A label that is not in ``estimator.classes_`` counts as unknown.

    Returns
    -------
    float
        The :func:`oscr` of the model's nearest classes and scores.
    """
    return metrics.oscr(y, *_rank_rows(estimator, X), estimator.classes_)


def auroc_scorer(estimator: Any, X: Any, y: Any) -> float:
    """Score a model by how well it ranks known rows above unknown ones, whatever class it gives them.

    Parameters
    ----------
    estimator : estimator
        A fitted open set classifier, or a pipeline or search that ends in one.
    X : array, sparse matrix or data frame of shape (rows, columns)
        The test rows.
    y : array-like of shape (rows,)
        Their true labels. A label that is not in ``estimator.classes_`` counts as unknown.

    Returns
    -------
    float
        The :func:`open_set_auroc` of the model's scores.
    """
    return metrics.open_set_auroc(y, _rank_rows(estimator, X)[1], estimator.classes_)


def f1_scorer(estimator: Any, X: Any, y: Any) -> float:
    """Score a model by open set macro F1. This judges the predictions, so it can choose a threshold.

    Parameters
    ----------
    estimator : estimator
        A fitted open set classifier, or a pipeline or search that ends in one.
    X : array, sparse matrix or data frame of shape (rows, columns)
        The test rows.
    y : array-like of shape (rows,)
        Their true labels. A label that is not in ``estimator.classes_`` counts as unknown.

    Returns
    -------
    float
        The :func:`open_set_f1` of the model's predictions.
    """
    return metrics.open_set_f1(y, estimator.predict(X), estimator.classes_)


def known_accuracy_scorer(estimator: Any, X: Any, y: Any) -> float:
    """Score a model by the share of known rows that it accepts and names correctly.

    Parameters
    ----------
    estimator : estimator
        A fitted open set classifier, or a pipeline or search that ends in one.
    X : array, sparse matrix or data frame of shape (rows, columns)
        The test rows.
    y : array-like of shape (rows,)
        Their true labels. A label that is not in ``estimator.classes_`` counts as unknown.

    Returns
    -------
    float
        The :func:`known_accuracy` of the model's predictions.
    """
    return metrics.known_accuracy(y, estimator.predict(X), estimator.classes_)


def rejection_precision_scorer(estimator: Any, X: Any, y: Any) -> float:
    """Score a model by the share of its rejected rows that really are unknown.

    Parameters
    ----------
    estimator : estimator
        A fitted open set classifier, or a pipeline or search that ends in one.
    X : array, sparse matrix or data frame of shape (rows, columns)
        The test rows.
    y : array-like of shape (rows,)
        Their true labels. A label that is not in ``estimator.classes_`` counts as unknown.

    Returns
    -------
    float
        The :func:`rejection_precision` of the model's predictions.
    """
    return metrics.rejection_precision(y, estimator.predict(X), estimator.classes_)


def rejection_recall_scorer(estimator: Any, X: Any, y: Any) -> float:
    """Score a model by the share of unknown rows that it rejects.

    Parameters
    ----------
    estimator : estimator
        A fitted open set classifier, or a pipeline or search that ends in one.
    X : array, sparse matrix or data frame of shape (rows, columns)
        The test rows.
    y : array-like of shape (rows,)
        Their true labels. A label that is not in ``estimator.classes_`` counts as unknown.

    Returns
    -------
    float
        The :func:`rejection_recall` of the model's predictions.
    """
    return metrics.rejection_recall(y, estimator.predict(X), estimator.classes_)


SCORERS: dict[str, Callable[[Any, Any, Any], float]] = {
    "oscr": oscr_scorer,
    "auroc": auroc_scorer,
    "f1": f1_scorer,
    "known_accuracy": known_accuracy_scorer,
    "rejection_precision": rejection_precision_scorer,
    "rejection_recall": rejection_recall_scorer,
}


def _rank_rows(estimator: Any, X: Any) -> tuple[np.ndarray, np.ndarray]:
    """Give each row's nearest known class, and a score that is higher for more familiar rows."""
    model, rows = _last_step(estimator, X)
    if isinstance(model, RejectingModel | LatentClassifier | Baseline):
        decision = model.decide(rows)
        return decision.nearest, decision.score
    if not (hasattr(model, "recognize") and hasattr(model, "score_samples")):
        raise TypeError(f"{type(model).__name__} cannot be ranked: it needs recognize and score_samples")
    return model.recognize(rows).nearest, model.score_samples(rows)


def _last_step(estimator: Any, X: Any) -> tuple[Any, Any]:
    """The model inside any pipelines and searches, and the rows as it would get them."""
    if hasattr(estimator, "best_estimator_"):
        return _last_step(estimator.best_estimator_, X)
    if isinstance(estimator, Pipeline):
        return _last_step(estimator[-1], estimator[:-1].transform(X) if len(estimator) > 1 else X)
    return estimator, X
