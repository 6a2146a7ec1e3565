"""What every estimator on RAMs promises."""

import copy
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.utils.estimator_checks import check_estimator

from twisard import NoveltyDetector, OpenSetClassifier, TWiSARD, WiSARD
from twisard.thresholds import Optimal, Percentile

MODELS = [WiSARD(), TWiSARD(), OpenSetClassifier(), NoveltyDetector()]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
X, y = make_blobs(1500, 6, centers=4, random_state=0)

MEMORISES = "predict is for new rows: a learned row matches itself, and fit_predict leaves each one out"


@pytest.mark.parametrize("model", [*MODELS, TWiSARD(threshold=Optimal())], ids=repr)
def test_scikit_learns_common_checks(model):
    expected = {"check_outliers_train": MEMORISES, "check_outliers_fit_predict": MEMORISES}
    results = check_estimator(model, expected_failed_checks=expected, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 35


@every_model
def test_answers_depend_on_neither_batch_nor_threads(model):
    rows, labels = make_blobs(12_000, 6, centers=4, random_state=0)
    new = np.random.default_rng(0).normal(rows[:700], 2)
    new[::50, 2] = np.nan
    one, two = (clone(model).set_params(n_jobs=n).fit(rows, labels) for n in (1, 2))
    matching, answers = one.matching(new), one.predict(new)
    assert (two.matching(new) == matching).all() and (two.predict(new) == answers).all()
    for part in (slice(0, 1), slice(3, 4), slice(5, 70), slice(None, None, -7)):
        assert (one.matching(new[part]) == matching[part]).all()
        assert (one.predict(new[part]) == answers[part]).all()


@every_model
def test_every_container_gives_the_same_matching(model):
    expected = clone(model).fit(X, y).matching(X[:99] * 1.1)
    names = list("abcdef")
    for wrap in (
        scipy.sparse.csc_array,
        np.asfortranarray,
        np.ndarray.tolist,
        lambda rows: pd.DataFrame(rows, columns=names),
        lambda rows: pl.DataFrame(rows, schema=names),
    ):
        assert (clone(model).fit(wrap(X), y).matching(wrap(X[:99] * 1.1)) == expected).all()


@every_model
def test_threads_forks_and_pickles_agree(model, tmp_path):
    model = clone(model).set_params(n_jobs=2).fit(X, y).partial_fit(X[:9] + 1, y[:9])
    with ThreadPoolExecutor(4) as pool:
        expected, *others = pool.map(model.predict, [X + 1] * 8)
    joblib.dump(model, tmp_path / "model")
    for twin in (
        pickle.loads(pickle.dumps(model)),
        copy.deepcopy(model),
        joblib.load(tmp_path / "model", "r"),
    ):
        others.append(twin.predict(X + 1))
        assert twin.partial_fit(X[:9], y[:9]).forget(X[:9], y[:9]).summary()["rows"] == 1509
    with multiprocessing.get_context("fork").Pool(1) as pool:
        others.append(pool.apply_async(model.predict, [X + 1]).get(60))
    assert all((answers == expected).all() for answers in others)


@every_model
def test_a_failed_fit_or_update_changes_nothing(model, tmp_path):
    model = clone(model).fit(X, y)
    model.save(tmp_path / "before")
    bad = np.tile(X, (50, 1))
    bad[70_000, 4] = np.inf
    for change in (model.fit, model.partial_fit, model.forget):
        with pytest.raises(ValueError, match="'x4' holds an infinity in row 70000"):
            change(bad, np.tile(y, 50))
    with pytest.raises(ValueError, match="'x4' holds an infinity in row 70000"):
        model.predict(bad)
    model.save(tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()


def test_running_out_of_memory_halfway_through_an_update_changes_nothing(monkeypatch):
    model = WiSARD().fit(X[:20], y[:20])
    other, before = model.blank().partial_fit(X, y), model.matching(X)

    def refuse(*_):
        raise MemoryError

    monkeypatch.setattr(model._state.memory, "_move", refuse)
    with pytest.raises(MemoryError):
        model.merge(other)
    assert (model.matching(X) == before).all() and model.class_counts_.sum() == 20


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (WiSARD(n_rams=10**12), "n_rams is 1,000,000,000,000, past the limit"),
        (WiSARD(n_rams=60_000, address_bits=4000), "n_rams times address_bits"),
        (WiSARD(resolution=10**9), "resolution is"),
        (WiSARD(address_bits=0), "address_bits must be"),
        (WiSARD(address_bits=2.5), "address_bits must be"),
        (WiSARD(feature_range=(1, 0)), "low below high"),
        (WiSARD(feature_range=(0, np.inf)), "finite"),
        (WiSARD(feature_range=([0, 0], [1, 1])), "each of the 6 columns"),
        (WiSARD(bleaching="no"), "bleaching must be"),
        (WiSARD(n_jobs=0), "n_jobs"),
        (WiSARD(random_state="x"), "random_state"),
        (TWiSARD(threshold=0.5), "threshold must be"),
        (TWiSARD(unknown_label=None), "unknown_label must be"),
        (OpenSetClassifier(5), "false_reject_rate must be"),
        (NoveltyDetector(np.nan), "false_reject_rate must be"),
    ],
)
def test_bad_parameters_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


def test_bad_threshold_rules_are_named():
    for rule, message in [
        (lambda: Percentile(101), "alpha"),
        (lambda: Optimal(0), "beta"),
        (lambda: Optimal(metric="f1"), "metric"),
    ]:
        with pytest.raises(ValueError, match=message):
            rule()
    with pytest.raises(ValueError, match="only 1 class"):
        TWiSARD(threshold=Optimal()).fit(X, np.zeros(len(X)))


def test_too_many_classes_are_refused():
    with pytest.raises(ValueError, match="number of classes"):
        OpenSetClassifier().fit(np.zeros((60_000, 1)), np.arange(60_000))


@pytest.mark.parametrize("model", [TWiSARD(), OpenSetClassifier()], ids=repr)
def test_twenty_thousand_columns(model):
    random = np.random.default_rng(0)
    centres = random.normal(size=(3, 20_000)).astype(np.float32)
    labels = np.arange(360) % 3
    rows = centres[labels] + random.standard_normal((360, 20_000), np.float32) / 3
    known = np.flatnonzero(labels < 2)
    answers = clone(model).fit(rows[known[:200]], labels[known[:200]]).predict(rows[300:])
    assert (answers == np.where(labels < 2, labels, -1)[300:]).mean() > 0.85


@pytest.mark.parametrize("model", MODELS[:3], ids=repr)
def test_categories_and_gaps_need_no_preprocessing(model):
    random = np.random.default_rng(0)
    labels = random.integers(4, size=1600)
    frame = pd.DataFrame(random.normal(4.0 * (labels[:, None] % 2), 1, (1600, 6)), columns=list("abcdef"))
    frame = frame.mask(random.random(frame.shape) < 0.1)
    frame["colour"] = np.where(labels < 2, random.choice(["red", "blue"], 1600), "green")
    model = clone(model).fit(frame[:1200], labels[:1200])
    assert model.score(frame[1200:].iloc[:, ::-1].assign(extra=1), labels[1200:]) > 0.88
    if hasattr(model, "recognize"):
        assert (model.predict(frame[1200:].assign(colour="mauve")) == -1).mean() > 0.8
        assert model.predict(frame[:1].assign(**dict.fromkeys(frame, np.nan))).tolist() == [-1]


@pytest.mark.parametrize("model", MODELS[:3], ids=repr)
def test_a_gap_that_tells_the_class_is_used(model):
    rows = np.random.default_rng(0).normal(size=(1000, 3))
    labels = np.arange(1000) % 2
    rows[labels == 1, 0] = np.nan
    assert clone(model).fit(rows[:800], labels[:800]).score(rows[800:], labels[800:]) > 0.85


@pytest.mark.parametrize("model", MODELS[1:3], ids=repr)
def test_a_row_that_matches_nothing_still_has_a_nearest_class(model):
    model = clone(model).fit([[0.0], [0.1], [5.0], [5.1], [9.9], [10.0]], list("aabbcc"))
    assert not model.matching([[-40.0], [50.0]]).any()
    assert model.recognize([[-40.0], [50.0]]).nearest.tolist() == ["a", "c"]


@pytest.mark.parametrize("model", MODELS[1:], ids=repr)
@pytest.mark.parametrize("n_kinds", [3, 40])
def test_a_new_category_is_novel_among_repeated_rows_of_categories(model, n_kinds):
    kinds = np.arange(200 * n_kinds) % n_kinds
    frame = pd.DataFrame({"kind": [f"k{n}" for n in kinds], "side": np.where(kinds % 2, "left", "right")})
    model = clone(model).fit(frame, kinds % 2)
    assert (model.predict(frame[:n_kinds]) != -1).all()
    assert (model.predict(frame[:n_kinds].assign(kind=[f"new {n}" for n in range(n_kinds)])) == -1).all()


@pytest.mark.parametrize("model", MODELS[1:], ids=repr)
@pytest.mark.parametrize("value", [1e6, -1e6, 1e308, -1e308])
def test_values_out_of_range_are_never_clipped(model, value):
    row = X[[X[:, 0].argmax() if value > 0 else X[:, 0].argmin()]]
    model = clone(model).fit(X, y)
    assert model.matching(row).max() == 1 and model.decide(row).p_value[0] > 0
    row[0, 0] = value
    assert model.predict(row)[0] == -1 and model.matching(row).max() < 1
