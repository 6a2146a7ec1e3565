import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.datasets import load_iris, make_blobs, make_circles
from sklearn.utils.estimator_checks import parametrize_with_checks

from twisard import LatentClassifier, load
from twisard.storage.arrays import CheckedArrays
from twisard.storage.latent import export_parts, restore_parts

PRINTED_WEIGHTS = [-3.308998, -2.759132, 8.866048, 9.392551]
PROJECTIONS = ["fisher", "perceptron", "kernel"]
IRIS, NUMBERS = load_iris(return_X_y=True)
SPECIES = np.array(["setosa", "versicolor", "virginica"])[NUMBERS]


@parametrize_with_checks([LatentClassifier()])
def test_common_checks(estimator, check):
    check(estimator)


def test_equation_2_with_the_printed_weights():
    model = LatentClassifier(PRINTED_WEIGHTS, [30, 6]).fit(IRIS, SPECIES)
    y = IRIS @ PRINTED_WEIGHTS
    expected = np.where(y > 30, "virginica", np.where(y < 6, "setosa", "versicolor"))
    assert model.predict(IRIS).tolist() == expected.tolist()
    assert (expected == SPECIES).sum() == 148


def test_learned_cuts_are_the_papers_6_and_30():
    model = LatentClassifier(PRINTED_WEIGHTS, "cuts").fit(IRIS, SPECIES)
    assert np.floor(model.decision_.cuts).tolist() == [[6, 30]]


@pytest.mark.parametrize(
    "settings", [{"step": 10, "offset": -1}, {"decision": lambda y: np.round(y / 10 - 1)}]
)
def test_rounding_gives_the_papers_codes(settings):
    model = LatentClassifier(PRINTED_WEIGHTS, **settings).fit(IRIS, SPECIES)
    means = [IRIS[number == NUMBERS].mean(axis=0) for number in range(3)]
    assert model.codes(means).tolist() == [[-2], [1], [3]]


@pytest.mark.parametrize("projection", ["fisher", "perceptron"])
def test_classes_between_and_beyond_the_known_ones_get_a_latent_class_each(projection):
    X, y = make_blobs(1000, centers=[[0, 0], [12, 12], [24, 24], [48, 48], [-24, -24]], random_state=0)
    train = np.isin(y, [0, 2]) & (np.arange(1000) < 500)
    predicted = LatentClassifier(projection).fit(X[train], y[train]).predict(X[500:])
    found = [set(predicted[y[500:] == label]) for label in range(5)]
    assert np.mean((predicted == y[500:])[np.isin(y[500:], [0, 2])]) > 0.93
    for label in (1, 3, 4):
        assert max(found[label]) < 0
        assert len(found[label]) <= 3
        assert all(found[label].isdisjoint(found[other]) for other in range(5) if other != label)


def test_the_kernel_form_parts_rings_and_leaves_room_between_them():
    X, y = make_circles(600, factor=0.3, noise=0.02, random_state=0)
    model = LatentClassifier("kernel").fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.95
    assert (model.predict(0.65 * X[y == 0]) < 0).all()


def test_more_directions_are_taken_only_where_one_is_not_enough():
    assert LatentClassifier().fit(IRIS, SPECIES).n_directions_ == 1
    X, y = make_blobs(2000, centers=[[7 * i, 7 * j] for i in range(4) for j in range(4)], random_state=0)
    model = LatentClassifier().fit(X[:1500], y[:1500])
    assert model.n_directions_ == 2
    assert model.score(X[1500:], y[1500:]) > 0.93
    assert LatentClassifier(n_directions=1).fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) < 0.7


@pytest.mark.parametrize("projection", PROJECTIONS)
def test_a_row_has_the_same_bits_in_any_batch_and_after_loading(projection, tmp_path):
    X, y = make_blobs(301, n_features=67, centers=4, cluster_std=8, random_state=0)
    model = LatentClassifier(projection, n_directions=3).fit(X, y.astype(str))
    model.save(tmp_path / "model")
    loaded, new = load(tmp_path / "model"), X * 1.5
    whole = model.project(new)
    for size in (1, 2, 7, 64):
        parts = [loaded.project(new[start : start + size]) for start in range(0, len(new), size)]
        assert np.array_equal(np.concatenate(parts), whole)
    assert np.array_equal(model.project(np.asfortranarray(new)), whole)
    assert np.array_equal(model.project(sparse.csr_array(new)), whole)
    assert np.array_equal(loaded.set_params(n_jobs=2).project(np.tile(new, (60, 1)))[-301:], whole)
    assert [loaded.predict([row])[0] for row in new[:40]] == model.predict(new)[:40].tolist()


@pytest.mark.parametrize(
    "settings",
    [{}, {"decision": "cuts"}, {"projection": np.array(PRINTED_WEIGHTS), "decision": [-20, 6, 30, 45]}],
)
@pytest.mark.parametrize("y", [SPECIES, SPECIES.astype(object), NUMBERS.astype(np.uint8), NUMBERS > 0])
def test_saving_keeps_answers_and_bytes(settings, y, tmp_path):
    model = LatentClassifier(**settings).fit(IRIS, y)
    model.save(tmp_path / "first")
    LatentClassifier(**settings).fit(IRIS, y).save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    loaded = load(tmp_path / "first")
    for ours, theirs in zip(loaded.recognize(IRIS * 2), model.recognize(IRIS * 2), strict=True):
        assert ours.tolist() == theirs.tolist()
    assert loaded.summary() == json.loads(json.dumps(model.summary()))


def test_a_model_with_a_function_pickles_and_refuses_to_be_saved(tmp_path):
    model = LatentClassifier(decision=np.floor).fit(IRIS, SPECIES)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).codes(IRIS), np.floor(model.project(IRIS)))
    for unsaveable in (model, pickle.loads(pickle.dumps(model)).set_params(decision="round")):
        with pytest.raises(ValueError, match="decision"):
            unsaveable.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("settings", [{}, {"projection": "kernel", "decision": "cuts"}])
def test_inconsistent_arrays_are_refused(settings):
    model = LatentClassifier(**settings).fit(IRIS, SPECIES)
    arrays = export_parts(model._parts)
    for name, array in arrays.items():
        if not array.size:
            continue
        spoiled = [array.astype(np.float32), array[None], np.repeat(array, 2, axis=0)]
        if name != "cells.codes":
            spoiled.append(np.full_like(array, np.inf if array.dtype.kind == "f" else -1))
        for wrong in spoiled:
            with pytest.raises(ValueError, match=r"wrong|out of"):
                restore_parts(CheckedArrays({**arrays, name: wrong}), 4, 3)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("projection", PROJECTIONS)
def test_frames_with_categories_and_gaps(frame, projection):
    size = np.random.default_rng(0).normal(size=90).tolist()
    colour, y = ["red", "green", "blue"] * 30, ["a", "b", "c"] * 30
    size[3] = None
    model = LatentClassifier(projection).fit(frame({"size": size, "colour": colour}), y)
    new = frame({"extra": [1, 2, 3], "colour": ["blue", "red", "mauve"], "size": [None, 0.1, 0.1]})
    assert model.predict(new)[:2].tolist() == ["c", "a"]
    seen = model.project(frame({"size": [0.1] * 3, "colour": colour[:3]}))
    assert not np.isclose(seen, model.project(new)[2]).all(axis=1).any()
    assert model.feature_names_in_.tolist() == ["size", "colour"]


@pytest.mark.parametrize(
    "y", [["latent 1", "new latent 1"], [-1, -3], np.array([0, 255], np.uint8), [False, True], [1.0, 2.0]]
)
def test_a_latent_class_is_never_a_known_one(y):
    model = LatentClassifier([1.0], step=1, offset=0).fit([[-50.0], [50.0]], y)
    predicted = model.predict(np.arange(-50, 51)[:, None]).tolist()
    assert [predicted[0], predicted[-1]] == list(y)
    assert len(set(predicted)) == 101


def test_classes_of_one_row_get_a_code_each_with_room_between():
    X = np.random.default_rng(0).normal(size=(12, 30))
    model = LatentClassifier("perceptron", n_directions=1).fit(X, np.arange(12))
    assert np.diff(np.sort(model.codes(X)[:, 0])).min() >= 2


def test_rows_labelled_unknown_are_left_out():
    model = LatentClassifier().fit(np.r_[IRIS, IRIS[:9] * 9], [*SPECIES, *["unknown"] * 9])
    assert model.class_counts_.tolist() == [50, 50, 50]
    assert np.array_equal(model.codes(IRIS * 9), LatentClassifier().fit(IRIS, SPECIES).codes(IRIS * 9))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("scale", "shift"), [(1, 1e9), (1e200, 0), (1e-200, 0)])
def test_units_and_constant_columns_change_nothing(scale, shift):
    X = np.c_[IRIS * scale + shift, np.full(150, 0.1)]
    model = LatentClassifier().fit(X, SPECIES)
    assert np.array_equal(model.codes(X), LatentClassifier().fit(IRIS, SPECIES).codes(IRIS))
    absurd = [[1e308, -1e308, 1e308, -1e308, 0.1]]
    assert model.predict(absurd)[0].startswith("latent ")
    assert model.score_samples(absurd)[0] < model.score_samples(X).min()


@pytest.mark.parametrize("projection", [*PROJECTIONS, PRINTED_WEIGHTS])
@pytest.mark.parametrize("decision", ["round", "cuts"])
@pytest.mark.parametrize("wild", [14, 999, -1e12])
def test_one_wild_training_value_spoils_nothing(projection, decision, wild):
    X = IRIS.copy()
    X[7, 2] = wild
    model = LatentClassifier(projection, decision)
    clean = model.fit(IRIS, SPECIES).score(IRIS, SPECIES)
    assert model.fit(X, SPECIES).score(IRIS, SPECIES) >= clean - 0.03 > 0.8


def test_a_table_too_long_for_the_sample_keeps_its_rare_class():
    X = np.random.default_rng(0).normal(size=(100_000, 12))
    y = np.zeros(100_000, dtype=int)
    X[-2:, 5], y[-2:] = 20, 1
    model = LatentClassifier().fit(X, y)
    assert model.class_counts_.tolist() == [99_998, 2]
    assert model.predict(X[-2:]).tolist() == [1, 1]
    assert np.mean(model.predict(X) == y) >= 0.95


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"projection": "fischer"}, "projection must be"),
        ({"projection": [1, 2]}, "each of the 4 columns"),
        ({"projection": [1, 2, 3, np.nan]}, "finite"),
        ({"projection": [1e308] * 4}, "overflows"),
        ({"projection": PRINTED_WEIGHTS, "categorical": [1]}, "holds categories"),
        ({"projection": PRINTED_WEIGHTS, "n_directions": 2}, "the weights have 1"),
        ({"decision": "sign"}, "decision must be"),
        ({"decision": []}, "finite"),
        ({"decision": lambda y: y}, "whole numbers"),
        ({"decision": lambda y: [1]}, "for each of the 150 rows"),
        ({"decision": "cuts", "step": 2}, "belong to"),
        ({"step": 0}, "positive"),
        ({"step": [1, 2]}, "1 direction"),
        ({"n_directions": 3}, "at most 2"),
        ({"n_directions": 0}, "at least 1"),
        ({"n_directions": 10**9}, "past the limit"),
        ({"stray_share": 1}, "from 0 to 0.5"),
        ({"gamma": 1}, "belongs to"),
        ({"projection": "kernel", "gamma": -1}, "positive"),
    ],
)
def test_bad_settings_are_named_and_leave_the_model_as_it_was(settings, message):
    model = LatentClassifier().fit(IRIS, SPECIES)
    before = model.predict(IRIS).tolist()
    with pytest.raises(ValueError, match=message):
        model.set_params(**settings).fit(IRIS, NUMBERS)
    assert model.predict(IRIS).tolist() == before


def test_an_infinity_is_located():
    with pytest.raises(ValueError, match="column 'x2' holds an infinity in row 1"):
        LatentClassifier().fit(IRIS, SPECIES).predict([[1, 1, 1, 1], [1, 1, np.inf, 1]])
