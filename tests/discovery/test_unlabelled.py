import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

from twisard import Schema, UnreadableTextWarning, discover
from twisard.discovery import anchors
from twisard.discovery.unlabelled import Unlabelled


def blobs(sizes, n_columns=4, seed=0):
    """Unit normal blobs, at least 12 apart in the first two columns."""
    y = np.repeat(range(len(sizes)), sizes)
    X = np.random.default_rng(seed).normal(size=(len(y), n_columns))
    X[:, :2] += np.array([(0, 0), (12, 12), (24, 0), (0, 24)])[y]
    return X, y


@pytest.mark.parametrize("n_columns", [2, 6, 60])
def test_blobs_come_out_largest_first_whatever_the_noise_beside_them(n_columns):
    X, y = blobs([120, 80, 40], n_columns)
    groups = discover(X)
    assert groups.max() == 2 and np.mean(groups == y) > 0.97


def test_curved_clusters_stay_whole():
    X, y = make_moons(600, noise=0.05, random_state=0)
    assert adjusted_rand_score(y, discover(X)) > 0.97


@pytest.mark.parametrize("n_rows", [100, 1000])
@pytest.mark.parametrize("n_columns", [1, 3, 10, 100])
@pytest.mark.parametrize("kind", ["normal", "uniform", "lognormal"])
def test_one_cloud_is_not_cut_up(kind, n_columns, n_rows):
    assert discover(getattr(np.random.default_rng(0), kind)(size=(n_rows, n_columns))).max() <= 0


def test_columns_of_few_values_make_groups_only_where_they_go_together():
    random, (X, y) = np.random.default_rng(0), blobs([200, 100])
    idle = pd.DataFrame({"shift": random.choice(["day", "night"], 300), "stars": random.integers(1, 6, 300)})
    assert (discover(idle) == -1).all()
    assert np.mean(discover(idle.assign(a=X[:, 0], b=X[:, 1])) == y) > 0.97
    linked = pd.DataFrame({"site": np.array(["earth", "moon"])[y], "air": np.array(["yes", "no"])[y]})
    assert (discover(linked) == y).all()


def test_the_order_of_the_rows_does_not_matter_and_copies_stay_together(monkeypatch):
    monkeypatch.setattr(anchors, "MOST_ANCHORS", 500)
    X, y = blobs([3000, 2000, 1000, 20])
    X, y = np.vstack([X, X[:500]]), np.append(y, y[:500])
    groups, order = discover(X), np.random.default_rng(0).permutation(len(X))
    assert (discover(X[order]) == groups[order]).all() and (groups[-500:] == groups[:500]).all()
    assert groups.max() == 3 and np.mean(groups == y) > 0.98 and np.mean(groups[y == 3] == 3) >= 0.9


@pytest.mark.parametrize(
    "X", [[], np.empty((0, 3)), pd.DataFrame({"a": [1]}), ["one text", "another"], [None, "", " ", None]]
)
def test_too_few_rows_make_no_group(X):
    assert discover(X).tolist() == [-1] * len(X)


def test_empty_and_wild_rows_are_in_no_group():
    X, y = blobs([60, 40])
    X[:6], X[6, 2], X[7, 3] = np.nan, 1e308, -1e30
    groups = discover(X)
    assert (groups[:6] == -1).all() and np.mean(groups[8:] == y[8:]) > 0.95
    X[9, 1] = np.inf
    with pytest.raises(ValueError, match="infinity in row 9"):
        discover(X)


def test_sentences_are_grouped_without_the_empty_and_unreadable_ones():
    for module in ("onnxruntime", "tokenizers", "huggingface_hub"):
        pytest.importorskip(module, reason="needs the extra `text`")
    things = ["card", "parcel", "order", "letter", "package", "refund", "delivery"]
    late = [f"My {thing} has not arrived yet" for thing in things]
    days = ["Monday", "Tuesday", "Friday", "Saturday", "Sunday", "holidays"]
    texts = [*late, *(f"When does the shop open on {day}?" for day in days), *["", None, "\U0001f389"] * 6]
    with pytest.warns(UnreadableTextWarning):
        assert discover(texts).tolist() == [0] * 7 + [1] * 6 + [-1] * 18


def test_a_group_is_described_beside_the_other_rows():
    X, y = blobs([60, 40])
    table = pd.DataFrame(X, columns=list("abcd")).assign(site=np.array(["earth", "moon"])[y])
    schema = Schema.infer(table)
    earth, moon = Unlabelled(schema, schema.bind(table)).describe(y)
    assert (earth.size, moon.size, moon.nearest) == (60, 40, None) and moon.lines()[0] == "group 1: 40 rows"
    assert {contrast.column for contrast in moon.contrasts} == {"a", "b", "site"}
    assert "  site is 'moon', usually 'earth'" in moon.lines() and min(moon.typical_rows) >= 60
    (everything,) = Unlabelled(schema, schema.bind(table)).describe(np.zeros(100, int))
    assert everything.contrasts == ()


def test_a_long_single_column_is_not_cut_where_its_anchors_happen_to_lie_apart():
    assert discover(np.random.default_rng(0).normal(size=(20_000, 1))).max() <= 0
