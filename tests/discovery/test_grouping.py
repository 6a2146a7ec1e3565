import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score

from twisard import NoveltyDetector, OpenSetClassifier, TWiSARD
from twisard.discovery import anchors

MODELS = [OpenSetClassifier, TWiSARD, NoveltyDetector]


def blobs(classes, sizes, n_columns=6, seed=0, spread=1.0):
    """Unit normal blobs, at least 12 apart. Classes 0, 1 and 2 are the known ones."""
    centres = np.zeros((8, n_columns))
    centres[:, :2] = [(0, 0), (12, 12), (24, 0), (0, 24), (24, 24), (-15, 8), (45, -20), (12, -14)]
    y = np.repeat(classes, sizes)
    return centres[y] + spread * np.random.default_rng(seed).normal(size=(len(y), n_columns)), y


def fitted(kind=OpenSetClassifier, n_columns=6):
    return kind().fit(*blobs([0, 1, 2], 200, n_columns, seed=99))


@pytest.fixture(scope="module")
def model():
    return fitted()


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("n_columns", [2, 6, 30])
def test_plain_blobs_come_out_as_that_many_groups_largest_first(kind, n_columns):
    model = fitted(kind, n_columns)
    for classes, sizes in ([5], [40]), ([6], [600]), ([5, 6, 7], [50, 200, 100]):
        X, y = blobs(classes, sizes, n_columns)
        groups = model.discover(X)
        by_size = np.array(classes)[np.argsort(sizes)[::-1]]
        assert groups.max() + 1 == len(classes)
        assert np.sum(groups >= 0) > 0.95 * np.sum(model.predict(X) == -1)
        assert (by_size[groups] == y)[groups >= 0].all()


def test_a_blob_much_wider_than_the_known_classes_is_one_group(model):
    groups = model.discover(blobs([6], 500, spread=4)[0])
    assert groups.max() == 0 and np.mean(groups == 0) > 0.95


@pytest.mark.parametrize("n_columns", [2, 6, 30])
def test_false_rejections_are_loners_and_hide_no_small_class(n_columns):
    model = fitted(n_columns=n_columns)
    X, y = blobs([0, 1, 2, 5], [1000, 1000, 1000, 12], n_columns)
    rejected = model.predict(X) == -1
    assert rejected[y < 3].sum() > 50
    groups = model.discover(X)
    assert groups.max() == 0 and (groups[y == 5] == 0).all() and np.sum(groups[y < 3] == 0) <= 2


def test_a_table_of_rejected_rows_alone_keeps_its_class_and_few_false_rejections(model):
    X, y = blobs([0, 1, 2, 5], [300, 300, 300, 30])
    rejected = model.predict(X) == -1
    groups, y = model.discover(X[rejected]), y[rejected]
    assert (groups[y == 5] == 0).all() and np.mean(groups[y < 3] >= 0) < 0.2


def test_wild_rows_are_loners_and_spoil_nothing(model):
    X, y = blobs([3, 4], [80, 60])
    X[0, 0], X[1, 3], X[2, 5] = 1e308, -1e30, 1e6
    groups = model.discover(X)
    assert groups[:3].tolist() == [-1, -1, -1]
    assert (groups[3:] == y[3:] - 3).all()


def test_neither_row_order_nor_threads_matter(model):
    X, _ = blobs([0, 3, 4, 5], [100, 60, 60, 60])
    order = np.random.default_rng(0).permutation(len(X))
    assert (model.discover(X[order]) == fitted().set_params(n_jobs=2).discover(X)[order]).all()


def test_few_rows_make_no_group_and_many_copies_make_one(model):
    X, _ = blobs([3, 6], 1)
    assert model.discover(X).tolist() == [-1, -1]
    assert model.discover(X[[0] + [1] * 6]).tolist() == [-1] + [0] * 6
    assert model.discover(X[[0] * 5 + [1] * 6]).tolist() == [1] * 5 + [0] * 6


@pytest.mark.parametrize("n_rare", [10, 60, 200])
def test_rows_beyond_the_anchors_follow_them_and_a_rare_class_survives(model, monkeypatch, n_rare):
    monkeypatch.setattr(anchors, "MOST_ANCHORS", 500)
    X, y = blobs([3, 4, 6], [12_000, 8_000, n_rare])
    groups = model.discover(X)
    assert groups.max() == 2 and (groups[y == 6] == 2).all()
    assert adjusted_rand_score(y, groups) > 0.99


def frame(classes, sizes, seed):
    X, y = blobs(classes, sizes, 3, seed)
    random = np.random.default_rng(seed)
    table = pd.DataFrame(X, columns=["a", "b", "c"]).assign(shift=random.choice(["day", "night"], len(y)))
    table.loc[random.random(len(y)) < 0.05, "c"] = np.nan
    return table.assign(site=np.where(y == 4, "moon", "earth")), y


@pytest.mark.parametrize("seed", range(3, 23, 2))
def test_a_category_that_means_nothing_splits_no_group(seed):
    model = OpenSetClassifier().fit(*frame([0, 1, 2], 200, seed))
    assert model.discover(frame([0, 6, 4], [100, 90, 70], seed + 1)[0]).max() == 1


def test_a_category_that_means_nothing_splits_no_group_and_groups_are_described():
    model = OpenSetClassifier().fit(*frame([0, 1, 2], 200, seed=1))
    X, y = frame([0, 6, 4], [100, 90, 70], seed=2)
    groups = model.discover(X)
    assert np.mean(groups == np.select([y == 6, y == 4], [0, 1], -1)) > 0.97

    far, moon = model.describe_groups(X, groups)
    assert (far.number, far.size, moon.size) == (0, np.sum(groups == 0), np.sum(groups == 1))
    assert {contrast.column for contrast in far.contrasts} == {"a", "b"}
    assert "  site is 'moon', usually 'earth'" in moon.lines()
    assert far.nearest == 2
    assert np.abs(X.iloc[list(far.typical_rows), :2] - [45, -20]).to_numpy().max() < 2


def test_bad_calls_are_refused(model):
    X, _ = blobs([3], 5)
    with pytest.raises(NotFittedError):
        model.blank().discover(X)
    with pytest.raises(ValueError, match="5 whole numbers"):
        model.describe_groups(X, [0, 1])


def test_a_value_inside_the_usual_range_does_not_set_a_group_apart():
    random = np.random.default_rng(0)
    known = pd.DataFrame({"count": random.integers(1, 4, 600), "size": random.normal(size=600)})
    new = pd.DataFrame({"count": 1, "size": random.normal(30, 1, 50)})
    (group,) = OpenSetClassifier().fit(known, ["a"] * 600).describe_groups(new, np.zeros(50, int))
    assert [contrast.column for contrast in group.contrasts] == ["size"]


@pytest.mark.parametrize("n_columns", [6, 30])
def test_scattered_rows_make_no_group_and_hide_no_class(n_columns):
    model, (new, _) = fitted(n_columns=n_columns), blobs([5], 20, n_columns)
    scattered = np.random.default_rng(0).uniform(-40, 60, (60, n_columns))
    assert (model.discover(scattered) == -1).all()
    groups = model.discover(np.vstack([new, scattered]))
    assert (groups[:20] == 0).all() and (groups[20:] == -1).all()
