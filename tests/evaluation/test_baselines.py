import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist
from scipy.stats import weibull_min
from sklearn.covariance import LedoitWolf
from sklearn.datasets import make_blobs
from sklearn.kernel_ridge import KernelRidge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MinMaxScaler, StandardScaler, normalize
from sklearn.svm import SVC

from twisard.evaluation import Baseline, open_set_auroc
from twisard.evaluation.baselines import CLASSIFIERS, DETECTORS
from twisard.evaluation.baselines.estimator import TableScaler
from twisard.evaluation.baselines.methods import fit_weibulls

ROWS, LABELS = make_blobs(130, n_features=3, centers=3, cluster_std=2.5, random_state=3)
X, y, NEW = ROWS[:100], LABELS[:100], ROWS[100:] * 1.2
SCALED, SCALED_NEW = (MinMaxScaler().fit(X).transform(rows) for rows in (X, NEW))


def rank(method):
    return Baseline(method, false_reject_rate=None).fit(X, y).rank(NEW)


def test_nearest_neighbour_and_osnn_equal_their_definitions():
    distances = cdist(SCALED_NEW, SCALED)
    nearest = y[distances.argmin(axis=1)]
    other = np.array([row[y != label].min() for row, label in zip(distances, nearest, strict=True)])
    for method, expected in (
        ("nearest_neighbour", distances.min(axis=1)),
        ("osnn", distances.min(axis=1) / other),
    ):
        labels, scores = rank(method)
        assert labels.tolist() == nearest.tolist()
        assert -scores == pytest.approx(expected)


def test_evm_equals_one_scipy_weibull_for_each_training_row():
    inclusion = []
    for row, label in zip(SCALED, y, strict=True):
        shape, _, scale = weibull_min.fit(np.sort(cdist([row], SCALED[y != label])[0])[:50] / 2, floc=0)
        inclusion.append(weibull_min.sf(cdist([row], SCALED_NEW)[0], shape, scale=scale))
    labels, scores = rank("evm")
    assert labels.tolist() == y[np.argmax(inclusion, axis=0)].tolist()
    assert np.exp(-np.exp(-scores)) == pytest.approx(np.max(inclusion, axis=0), abs=1e-3)


def test_weibull_padding_changes_nothing_and_equal_values_get_their_value_as_scale():
    padded = fit_weibulls(np.array([[1.0, 2.0, 4.0, np.inf], [3.0, 3.0, 3.0, 3.0]]))
    assert [part[0] for part in padded] == pytest.approx(np.ravel(fit_weibulls(np.array([[1.0, 2.0, 4.0]]))))
    assert padded[1][1] == pytest.approx(3)


def test_the_shared_kernel_gives_scikit_learns_one_vs_rest_svm():
    machines = OneVsRestClassifier(SVC(C=10, gamma=1 / SCALED.var(axis=0).sum())).fit(SCALED, y)
    labels, scores = rank("svm")
    assert labels.tolist() == machines.predict(SCALED_NEW).tolist()
    assert scores == pytest.approx(machines.decision_function(SCALED_NEW).max(axis=1), abs=1e-2)


def test_the_methods_on_standardised_columns_equal_their_definitions():
    rows, new = (StandardScaler().fit(X).transform(part) for part in (X, NEW))
    gamma = 3 / np.median(pdist(rows, "sqeuclidean"))
    outputs = KernelRidge(alpha=0.1, kernel="rbf", gamma=gamma).fit(rows, np.eye(3)[y]).predict(new)
    assert rank("kernel_ridge")[1] == pytest.approx(outputs.max(axis=1))

    means = np.array([normalize(rows)[y == label].mean(axis=0) for label in range(3)])
    precision = LedoitWolf(assume_centered=True).fit(normalize(rows) - means[y]).precision_
    assert -rank("mahalanobis")[1] == pytest.approx(
        cdist(normalize(new), means, "mahalanobis", VI=precision).min(axis=1)
    )

    detector = Baseline("five_neighbours", false_reject_rate=None).fit(X, 0 * y)
    assert -detector.score_samples(NEW) == pytest.approx(np.sort(cdist(new, rows))[:, :5].mean(axis=1))


@pytest.mark.parametrize("method", CLASSIFIERS)
def test_classifiers_name_two_classes_and_doubt_a_row_between_them(method):
    rows, labels = make_blobs(60, centers=[(0, 0), (8, 8)], random_state=0)
    model = Baseline(method, false_reject_rate=None).fit(rows, np.array(["low", "high"])[labels])
    nearest, scores = pickle.loads(pickle.dumps(model)).rank([[0, 0], [8, 8], [1, 7]])
    assert nearest[:2].tolist() == ["low", "high"]
    assert scores[2] < scores[:2].min()


@pytest.mark.parametrize("method", DETECTORS)
def test_detectors_rank_their_class_first_although_its_rows_repeat(method):
    rows, labels = make_blobs(200, centers=[(0, 0), (6, 6)], random_state=0)
    own = np.repeat(rows[:100][labels[:100] == 0], 25, axis=0)
    model = Baseline(method, false_reject_rate=None).fit(own, np.zeros(len(own), int))
    assert open_set_auroc(labels[100:], model.score_samples(rows[100:]), [0]) > 0.95


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", [*CLASSIFIERS, *DETECTORS])
def test_the_largest_float_gets_a_finite_score(method):
    model = Baseline(method, false_reject_rate=None).fit(X / 100, y * (method in CLASSIFIERS))
    assert np.isfinite(model.score_samples([[1.7e308, 0, -1.7e308]])).all()


def test_the_threshold_rejects_about_the_chosen_share_of_new_known_rows():
    rows, labels = make_blobs(5000, n_features=6, centers=3, random_state=0)
    model = Baseline(false_reject_rate=0.1).fit(rows[:3000], labels[:3000])
    assert np.mean(model.predict(rows[3000:]) == -1) == pytest.approx(0.1, abs=0.035)
    assert set(model.predict(rows[:50] + 100)) == {-1}


def test_rows_labelled_unknown_make_no_class():
    model = Baseline(false_reject_rate=0.1).fit(X, np.array(["a", "b", "unknown"])[y])
    assert model.classes_.tolist() == ["a", "b"]
    assert model.predict(X[:1] + 1000).tolist() == ["unknown"]


def test_scaling_uses_the_training_rows_alone_and_never_clips():
    training = pd.DataFrame({"size": [10.0, 30.0, np.nan, 15.0], "colour": ["red", "blue", "red", "red"]})
    new = pd.DataFrame({"colour": ["red", "green", "blue"], "size": [50.0, 10.0, np.nan]})
    scaled = TableScaler().fit(training).transform(new)
    assert scaled[:, :2].tolist() == [[2, 0], [0, 0], [0.25, 1]]
    assert sorted(scaled[[0, 2], 2:].tolist()) == [[0, 1], [1, 0]]
    assert scaled[1, 2:].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("method", "labels", "message"),
    [("knn", y, "method must be one of"), ("osnn", 0 * y, "on 1 class"), ("lof", y, "on 3 class")],
)
def test_a_method_that_does_not_suit_is_refused(method, labels, message):
    with pytest.raises(ValueError, match=message):
        Baseline(method).fit(X, labels)


def test_there_are_no_answers_without_a_threshold():
    with pytest.raises(ValueError, match="no threshold"):
        Baseline(false_reject_rate=None).fit(X, y).predict(NEW)
