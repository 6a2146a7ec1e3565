"""Copies of a row are one row, no call shows a small class, and a file that comes close to one is private."""

import os
import re
import stat
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from twisard import (
    LatentClassifier,
    NoveltyDetector,
    OpenSetClassifier,
    PrivateFileWarning,
    TWiSARD,
    WiSARD,
    load,
)
from twisard.model import kept_rows
from twisard.storage.container import read_model

FORMAT_2 = Path(__file__).parent / "format_2"
random = np.random.default_rng(0)
DOGS = np.arange(300) % 2
LABELS = np.where(DOGS, "dog", "cat")
PETS = pd.DataFrame(
    {
        "weight": random.normal(4 + 16 * DOGS, 1),
        "height": random.normal(25 + 30 * DOGS, 2),
        "vet": random.choice(["east", "west"], 300),
    }
)
RARE = pd.DataFrame({"weight": [73.412], "height": [181.7], "vet": ["private-vet"]})
NEAR = pd.DataFrame({"weight": [73.0], "height": [230.0], "vet": ["east"]})
COUNTING = [OpenSetClassifier(), OpenSetClassifier(max_size=40_000), TWiSARD(30), WiSARD(30)]


def each_of(*models):
    return pytest.mark.parametrize("model", models, ids=repr)


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def with_rare(copies):
    return pd.concat([PETS, *[RARE] * copies], ignore_index=True), np.append(LABELS, ["rare"] * copies)


def why_private(write, path):
    """The one warning that writing a file gives, or "". The file's permissions must agree with it."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        write(path)
    caught = [each for each in caught if each.category is PrivateFileWarning]
    assert len(caught) <= 1 and all(each.filename == __file__ for each in caught)
    assert stat.S_IMODE(path.stat().st_mode) == (0o600 if caught else 0o644)
    return str(caught[0].message) if caught else ""


@each_of(OpenSetClassifier(), NoveltyDetector(), TWiSARD(30))
@pytest.mark.parametrize("way", ["copies", "learned again", "merged", "labels"])
def test_copies_of_a_row_do_not_get_its_text_stored(model, way, tmp_path):
    rows = PETS.assign(vet=[f"private{number}" for number in range(20)] + list(PETS["vet"][20:]))
    thrice, model = pd.concat([rows] * 3), clone(model)
    if way == "learned again":
        model.fit(rows, LABELS).partial_fit(rows, LABELS).partial_fit(rows, LABELS)
    elif way == "merged":
        other = model.fit(rows, LABELS).blank().partial_fit(rows, LABELS)
        model.merge(other).merge(other)
    else:
        model.fit(thrice, np.tile(LABELS, 3) if way == "copies" else np.repeat(list("abc"), 300))
    assert not why_private(model.save, tmp_path / "m")
    content = (tmp_path / "m").read_bytes()
    assert not re.search(rb"private\d", content) and b"east" in content


def test_a_row_in_several_groups_is_one_row(tmp_path):
    X, y = with_rare(4)
    model = OpenSetClassifier().fit(X, y, groups=np.arange(len(y)) % 7)
    assert "'rare'" in why_private(model.save, tmp_path / "m")
    assert b"private-vet" not in (tmp_path / "m").read_bytes() and np.isnan(model.prototypes()[2]).all()


@each_of(*COUNTING)
@pytest.mark.parametrize("copies", [1, 5])
def test_no_call_shows_a_small_class(model, copies, tmp_path):
    model = clone(model).fit(*with_rare(copies))
    assert "the class 'rare' has fewer than three distinct rows" in why_private(model.save, tmp_path / "m")
    assert b"private-vet" not in (tmp_path / "m").read_bytes()
    for twin in (model, load(tmp_path / "m"), load(tmp_path / "m", state=False)):
        assert "'rare'" in why_private(twin.save, tmp_path / "again")
        assert (tmp_path / "again").read_bytes() == (tmp_path / "m").read_bytes()
        if isinstance(twin, OpenSetClassifier):
            assert "'rare'" in why_private(twin.export, tmp_path / "m.h")
        if twin.get_params().get("max_size") and twin._state.missing_state:
            continue
        assert np.isnan(twin.prototypes()[:, 0]).tolist() == [False, False, True]
        if not isinstance(twin, WiSARD):
            [explanation], [group] = twin.explain(NEAR), twin.describe_groups(NEAR, [0])
            assert explanation.nearest == "rare" and explanation.columns[0] == "height"
            assert all(each.usual.withheld and each.expected is None for each in explanation.reasons)
            assert "fewer than three distinct rows" in str(explanation.reasons[0])
            assert not re.search(
                r"73\.[2-5]|181\.[5-9]|private", f"{explanation!r} {group!r} {twin.summary()}"
            )


def test_the_file_leaves_out_what_answers_do_not_need(tmp_path):
    X, y = with_rare(1)
    model = OpenSetClassifier().fit(X, y)
    why_private(model.save, tmp_path / "m")
    arrays = read_model(tmp_path / "m").arrays
    assert not arrays["level_sums"][2].any() and np.isnan(arrays["summaries.ranges"][2]).all()
    more = RARE.loc[[0, 0]].assign(weight=[70.0, 71.0]), ["rare"] * 2
    grown = load(tmp_path / "m").partial_fit(*more).prototypes()
    np.testing.assert_array_equal(grown, model.partial_fit(*more).prototypes())
    assert np.isfinite(grown[2, :2]).all()


@each_of(*COUNTING)
def test_permissions_follow_learning_and_forgetting(model, tmp_path):
    model, more = clone(model).fit(PETS, LABELS), RARE.loc[[0, 0]].assign(weight=[70.0, 71.0])
    assert not why_private(model.save, tmp_path / "m")
    assert why_private(model.partial_fit(RARE, ["rare"]).save, tmp_path / "m")
    assert not why_private(model.partial_fit(more, ["rare"] * 2).save, tmp_path / "grown")
    model.save(tmp_path / "m")
    assert stat.S_IMODE((tmp_path / "m").stat().st_mode) == 0o600
    assert why_private(model.forget(RARE, ["rare"]).save, tmp_path / "grown")
    assert not why_private(model.forget_class("rare").save, tmp_path / "without")


def test_one_non_targeted_row_makes_the_file_private(tmp_path):
    model = OpenSetClassifier().fit(PETS, LABELS).partial_fit(RARE, ["unknown"])
    assert "labelled as unknown" in why_private(model.save, tmp_path / "m")


@each_of(NoveltyDetector(), WiSARD(30))
def test_an_encoding_from_one_row_stays_private(model, tmp_path):
    X = PETS[["weight", "height"]]
    model = clone(model).fit(X.iloc[[0] * 5], ["cat"] * 5).blank().partial_fit(X, LABELS)
    assert "the encoding was chosen from" in why_private(model.save, tmp_path / "m")
    assert why_private(load(tmp_path / "m", state=False).save, tmp_path / "again")
    assert not why_private(WiSARD(30, feature_range=(0, 99)).fit(X, LABELS).save, tmp_path / "given")


def test_a_class_with_one_kept_row_left(tmp_path, monkeypatch):
    monkeypatch.setattr(kept_rows, "_MOST_ROWS", 100)
    X = PETS[["weight", "height"]].to_numpy()
    model = OpenSetClassifier().fit(X, LABELS)
    kept = model._state.kept_rows
    cats = kept.rows[kept.ids == 0]
    model.forget(cats[1:], ["cat"] * (len(cats) - 1))
    assert "'cat' has fewer than three kept rows" in why_private(model.save, tmp_path / "m")
    assert why_private(load(tmp_path / "m", state=False).save, tmp_path / "again")
    assert np.isfinite(model.prototypes()).all() and model.explain(cats[:1])[0].reasons[0].usual.withheld


def test_no_centroid_or_anchor_is_a_copied_row():
    X, y = with_rare(9)
    X = X[["weight", "height"]].to_numpy()
    assert WiSARD(30).fit(X, y)._state.plan.encoder.channels.centroids.max() < 100
    parts = LatentClassifier("kernel").fit(np.tile(X, (3, 1)), np.tile(y, 3))._parts
    assert np.abs(parts.features.standardise(X)[:, None] - parts.projection.anchors).max(axis=2).min() > 1e-6


def test_no_end_of_a_usual_range_is_one_rows_value():
    X = PETS[["weight", "height"]].assign(age=np.where(np.arange(300) == 0, 7.25, np.nan))
    for n_rows in (5, 60):
        rows = pd.concat([X[:n_rows]] * 30)
        [explanation] = NoveltyDetector(keep=["age"]).fit(rows).explain(X[:1].assign(age=3.0))
        usual = {reason.column: reason.usual for reason in explanation.reasons}
        assert not np.isin([usual["weight"].low, usual["weight"].high], X["weight"]).any()
        assert usual["age"].low is None


def test_a_common_category_of_few_distinct_rows_is_not_called_rare():
    X = pd.DataFrame({"a": list("xyz") * 40, "b": list("pqr") * 40})
    [explanation] = NoveltyDetector().fit(X).explain(pd.DataFrame({"a": ["x"], "b": ["new"]}))
    assert {str(reason.usual) for reason in explanation.reasons} == {"a category that few distinct rows have"}


@each_of(OpenSetClassifier(), TWiSARD(30))
def test_discovery_when_every_class_is_small(model, tmp_path):
    X = PETS[["weight", "height"]]
    model, new = clone(model).fit(X[:4], LABELS[:4]), X[::2] + np.array([300, 0])
    assert "the classes 'cat' and 'dog' each have" in why_private(model.save, tmp_path / "m")
    for twin in (model, load(tmp_path / "m", state=False)):
        groups = twin.discover(new)
        assert isinstance(twin, TWiSARD) or (groups >= 0).mean() > 0.8
        assert twin.describe_groups(new, groups * 0)[0].contrasts[0].usual.withheld


@pytest.mark.parametrize("copies", [0, 1, 5])
def test_a_latent_classifier_with_a_small_class(copies, tmp_path):
    model = LatentClassifier().fit(*with_rare(copies))
    assert bool(why_private(model.save, tmp_path / "m")) == bool(copies)
    twin = load(tmp_path / "m")
    assert bool(why_private(twin.save, tmp_path / "again")) == bool(copies)
    assert np.isnan(twin.class_means_[:, 0]).tolist() == [False, False] + [True] * bool(copies)


@pytest.mark.parametrize("state", [True, False])
def test_files_of_format_2(state, tmp_path):
    model = load(FORMAT_2 / "one_row_a_class.twisard", state=state)
    [explanation] = model.explain(pd.read_csv(FORMAT_2 / "new_trees.csv")[:1])
    assert np.isnan(model.prototypes()).all()
    assert all(reason.usual.withheld and reason.expected is None for reason in explanation.reasons)
    assert why_private(model.save, tmp_path / "m") and why_private(model.export, tmp_path / "m.h")
    assert not why_private(load(FORMAT_2 / "discrete.twisard", state=state).save, tmp_path / "discrete")
