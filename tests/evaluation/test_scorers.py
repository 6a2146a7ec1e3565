import numpy as np
import pytest
from sklearn import config_context
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import twisard
from twisard import evaluation
from twisard.evaluation import SCORERS, Baseline, ClassKFold

X, NUMBERS = make_blobs(400, n_features=4, centers=4, cluster_std=2, random_state=1)
y = np.array(list("abcd"))[NUMBERS]


@pytest.mark.parametrize("name", ["OpenSetClassifier", "TWiSARD"])
def test_scores_through_a_pipeline_equal_the_metrics_of_a_plain_loop(name):
    make, folds = getattr(twisard, name), ClassKFold(2)
    pipeline = make_pipeline(FunctionTransformer(np.cbrt), make_pipeline(make()))
    scores = cross_validate(pipeline, X, y, cv=folds, scoring=SCORERS, error_score="raise")
    train, test = next(folds.split(X, y))
    model, rows = make().fit(np.cbrt(X[train]), y[train]), np.cbrt(X[test])
    answer, familiarity, classes = model.recognize(rows), model.score_samples(rows), model.classes_
    expected = {
        "oscr": evaluation.oscr(y[test], answer.nearest, familiarity, classes),
        "auroc": evaluation.open_set_auroc(y[test], familiarity, classes),
        "f1": evaluation.open_set_f1(y[test], answer.label, classes),
        "known_accuracy": evaluation.known_accuracy(y[test], answer.label, classes),
        "rejection_precision": evaluation.rejection_precision(y[test], answer.label, classes),
        "rejection_recall": evaluation.rejection_recall(y[test], answer.label, classes),
    }
    assert {key: scores[f"test_{key}"][0] for key in SCORERS} == pytest.approx(expected)


def test_a_search_prefers_to_reject_only_when_classes_are_hidden():
    def search(cv):
        grid = {"false_reject_rate": [0.0, 0.1]}
        return GridSearchCV(Baseline(), grid, cv=cv, scoring=evaluation.f1_scorer).fit(X, y)

    assert search(3).best_params_ == {"false_reject_rate": 0.0}
    best = search(ClassKFold(2))
    assert best.best_params_ == {"false_reject_rate": 0.1}
    assert evaluation.auroc_scorer(best, np.r_[X[:5], X[:5] + 99], np.r_[y[:5], ["z"] * 5]) == 1


def test_groups_reach_the_splitter_through_metadata_routing():
    groups = np.arange(len(y)) % 8
    with config_context(enable_metadata_routing=True):
        model = Baseline().set_fit_request(groups=True)
        options = {"scoring": evaluation.oscr_scorer, "params": {"groups": groups}, "return_indices": True}
        sides = cross_validate(model, X, y, cv=ClassKFold(2), **options)["indices"]
    assert not set(groups[sides["train"][0]]) & set(groups[sides["test"][0]])


def test_a_model_without_familiarity_scores_is_named():
    with pytest.raises(TypeError, match="GaussianNB cannot be ranked"):
        evaluation.oscr_scorer(GaussianNB().fit(X, y), X, y)
