"""The rate holds on training rows that are not independent, by simulation."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from benchmarks import rates
from twisard import NoveltyDetector, OpenSetClassifier, load
from twisard.evaluation import evaluate

pytestmark = pytest.mark.filterwarnings("ignore::twisard.ColumnsLeftOutWarning")


def rejected(model, X):
    return np.mean(~model.decide(X).accepted)


def case(n_rows=600, seed=0):
    """Four classes, and 2,000 new rows of them."""
    random = np.random.default_rng(seed)
    y = random.integers(4, size=n_rows + 2000)
    X = pd.DataFrame(random.normal(0, 3, (4, 10))[y] + random.normal(size=(len(y), 10))).add_prefix("m")
    return rates.Case(X[:n_rows], y[:n_rows], X[n_rows:].reset_index(drop=True)), random


def series(random, n_rows, n_columns=8, memory=0.98):
    noise = random.normal(size=(n_rows + 2000, n_columns))
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise, axis=0)[2000:]


@pytest.mark.parametrize("kind", [kind for kind, make in rates.KINDS.items() if make is not rates.series])
def test_the_rate_holds_and_strangers_are_still_caught(kind):
    lost, caught = [], []
    for seed in range(2):
        X, y, new = rates.KINDS[kind](*case(seed=seed))
        model = OpenSetClassifier().fit(X, y)
        lost.append(rejected(model, new))
        caught.append(rejected(model, new.assign(**{f"m{i}": new[f"m{i}"] + 8 for i in range(5)})))
    assert np.mean(lost) < 0.095
    assert np.mean(caught) > (0.5 if "two rows" in kind else 0.85)


def test_the_rate_holds_on_more_of_a_drifting_series():
    """Drifting towards neighbours narrows a class, so the new rows are a series too."""
    lost, caught = [], []
    for seed in range(2):
        rows, random = case(1200, seed)
        (X, y, _), (new, _, _) = (
            rates.series(rows.take(half), random) for half in np.arange(1200).reshape(2, -1)
        )
        model = OpenSetClassifier().fit(X, y)
        lost.append(rejected(model, new))
        caught.append(rejected(model, new + 8 * (np.arange(10) < 5)))
    assert 0.025 < np.mean(lost) < 0.075 and np.mean(caught) > 0.85


@pytest.mark.parametrize(
    ("kind", "basis"),
    [
        ("independent rows", "rows"),
        ("resampled six times over", "rows"),
        ("three copies, noise of 0.02 s.d.", "near copies"),
        ("interpolated (SMOTE)", "near copies"),
    ],
)
def test_evaluate_splits_as_the_model_calibrates(kind, basis):
    X, y, new = rates.KINDS[kind](*case(400))
    model, result = OpenSetClassifier().fit(X, y), evaluate(X, y)
    assert model.summary()["calibrated_on"] == result.held_out == basis
    assert result.at_rate(0.05)["known_rejected"] == pytest.approx(rejected(model, new), abs=0.05)


def test_evaluate_holds_out_stretches_of_a_series():
    random = np.random.default_rng(0)
    result = evaluate(rows := series(random, 6000, memory=0.9))
    assert result.held_out == "stretches of time"
    true_rate = rejected(NoveltyDetector().fit(rows), random.normal(size=(3000, 8)))
    assert result.at_rate(0.05)["known_rejected"] == pytest.approx(true_rate, abs=0.03)


def test_evaluate_does_not_test_on_copies_of_its_training_rows():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(200, 6)).repeat(6, axis=0), random.integers(2, size=200).repeat(6)
    result = evaluate(X, y)
    assert result.n_copies == 1000
    assert result.at_rate(0.05)["known_recognised"] < 0.62  # The labels are coin tosses.


@pytest.mark.parametrize("how", ["whole", "in batches", "three machines in turn", "more than is kept"])
def test_a_series_keeps_the_rate(how, tmp_path):
    random = np.random.default_rng(0)
    rows = series(random, 60_000 if how == "more than is kept" else 9000)
    if how == "three machines in turn":
        rows = rows.reshape(3, -1, 8).transpose(1, 0, 2).reshape(-1, 8)
    model = NoveltyDetector().fit(rows[:3000] if how == "in batches" else rows)
    if how == "in batches":
        for batch in np.split(rows[3000:], 2):
            model.save(tmp_path / "model")
            model = load(tmp_path / "model").partial_fit(batch)
    new = random.normal(size=(4000, 8))
    assert model.summary()["calibrated_on"] == "stretches of time"
    assert 0.01 < rejected(model, new) < 0.1
    assert rejected(model, new + 6 * np.eye(8)[0]) > 0.9


def test_fit_predict_flags_about_the_rate_of_a_series_and_its_fault():
    rows = series(np.random.default_rng(0), 6000)
    rows[3000:3010, 0] += 8
    flagged = NoveltyDetector().fit_predict(rows) == -1
    assert flagged[3000:3010].all()
    assert 0.01 < flagged.mean() < 0.1


@pytest.mark.parametrize("order", ["a measurement", "a category", "a hidden class", "nothing"])
def test_sorted_rows_are_no_series(order):
    for seed in range(3):
        (X, y, _), random = case(900, seed)
        X = X.assign(m1=X.m0 + 0.3 * X.m1, site=random.choice(list("abcdef"), 900))
        key = {"a measurement": X.m0, "a category": X.site, "a hidden class": y, "nothing": X.index}[order]
        model = NoveltyDetector(keep=["site"]).fit(X.iloc[np.argsort(key, kind="stable")])
        assert model.summary()["calibrated_on"] == "rows"


@pytest.mark.parametrize("one_hot", [False, True])
def test_where_new_rows_are_repeats_a_new_combination_is_caught(one_hot):
    def cells(rows):
        return np.eye(6)[rows].reshape(len(rows), -1) if one_hot else rows

    random = np.random.default_rng(0)
    rows = random.integers(5, size=(4000, 3))
    rows = rows[(rows[:, 0] < 4) | (rows[:, 1] > 0)]
    model = NoveltyDetector().fit(cells(rows))
    assert rejected(model, cells(rows)) == 0
    assert rejected(model, cells(np.array([[4, 0, 0], [4, 0, 3]]))) == 1


def test_resampled_coarse_columns_are_not_taken_for_discrete_data():
    random = np.random.default_rng(0)
    rows = random.integers(5, size=(2300, 8))
    assert rejected(NoveltyDetector().fit(rows[random.integers(300, size=3000)]), rows[300:]) < 0.09


@pytest.mark.parametrize("usual", [np.full(998, 3.0), np.random.default_rng(0).normal(size=998)])
def test_an_outlier_is_flagged_although_it_has_a_copy(usual):
    flagged = NoveltyDetector().fit_predict(np.r_[usual, -300, -300][:, None]) == -1
    assert flagged[-2:].all()
    assert flagged.mean() < 0.08


def test_a_small_table_of_mostly_gaps_keeps_the_rate():
    random = np.random.default_rng(0)

    def rows(n, centres):
        y = random.integers(3, size=n)
        return np.where(random.random((n, 100)) < 0.8, np.nan, centres[y] + random.normal(size=(n, 100))), y

    draws = random.normal(0, 2, (20, 3, 100))
    assert np.mean([rejected(OpenSetClassifier().fit(*rows(100, c)), rows(300, c)[0]) for c in draws]) < 0.08


@pytest.mark.parametrize("kind", [OpenSetClassifier, NoveltyDetector])
@pytest.mark.parametrize("column", ["weight", "yard", "flag"])
def test_one_blank_cell_does_not_raise_the_rate(kind, column):
    shares = []
    for seed in range(4):
        random = np.random.default_rng(seed)
        y = random.integers(2, size=600)
        X = pd.DataFrame({"weight": random.normal(8 + 6 * y), "height": random.normal(25 + 20 * y, 3)})
        X = X.assign(yard=random.choice(["north", "south"], 600), flag=random.integers(2, size=600))
        shares.append(rejected(kind().fit(X[:100], y[:100]), X[100:].assign(**{column: None})))
    assert np.mean(shares) < 0.08


@pytest.mark.filterwarnings("ignore:The values of")
@pytest.mark.parametrize("n_rows", [5000, 8500])
def test_a_rigs_warm_up_does_not_blind_the_detector(data_dir, n_rows):
    with zipfile.ZipFile(data_dir / "ordered" / "skab.zip") as archive:
        name = next(name for name in archive.namelist() if "anomaly-free" in name)
        log = pd.read_csv(archive.open(name), sep=";").drop(columns="datetime")
    model, later = NoveltyDetector().fit(log[:n_rows]), log[n_rows : n_rows + 900]
    assert np.mean(model.predict(later) < 0) < 0.05
    for column in log:
        assert (
            np.mean(model.predict(later.assign(**{column: later[column] + 20 * log[column].std()})) < 0)
            > 0.95
        )
