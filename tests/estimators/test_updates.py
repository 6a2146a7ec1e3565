"""Learning, forgetting and merging."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError

from twisard import NoveltyDetector, OpenSetClassifier, TWiSARD, WiSARD, load
from twisard.model.kept_rows import KeptRows
from twisard.thresholds import Optimal

X, y = make_blobs(1200, 4, centers=40, random_state=0)
FRAME = pd.DataFrame(X * (1 + 5 * (y[:, None] > 30)), columns=list("abcd")).assign(
    kind=[f"k{n % 7}" for n in y]
)
FRAME.loc[::17, "b"] = np.nan
LABELS = np.where(y == 39, "unknown", np.char.add("c", y.astype(str)))


@pytest.fixture(scope="module", params=[WiSARD(20, 14), TWiSARD(20, 14), OpenSetClassifier()], ids=repr)
def blank(request):
    """An encoding that has seen neither the later classes' range nor most categories."""
    return clone(request.param).fit_encoding(
        FRAME[y % 7 < 3][y[y % 7 < 3] < 31], LABELS[(y % 7 < 3) & (y < 31)]
    )


def saved(model, folder):
    model.save(folder / "model")
    return (folder / "model").read_bytes()


@settings(max_examples=20)
@given(
    st.lists(st.sampled_from(["learn", "merge", "forget", "forget_class", "reload"]), max_size=9),
    st.integers(0, 999),
)
def test_any_history_equals_one_fit_on_the_surviving_rows(blank, tmp_path_factory, steps, seed):
    random, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("history")
    model, held = blank.blank(), np.empty(0, int)
    for step in ["learn", *steps, "learn"]:
        new = random.integers(len(X), size=random.choice([1, 5, 200]))
        if step == "learn":
            model.partial_fit(FRAME.iloc[new], LABELS[new])
            held = np.append(held, new)
        elif step == "merge":
            assert model.merge(blank.blank().partial_fit(FRAME.iloc[new], LABELS[new])) is model
            held = np.append(held, new)
        elif step == "reload":
            saved(model, folder)
            model = load(folder / "model")
        elif step == "forget" and len(held):
            gone, held = np.split(random.permutation(held), [random.integers(1, len(held) + 1)])
            model.forget(FRAME.iloc[gone], LABELS[gone])
        elif len(held):
            label = LABELS[random.choice(held)]
            model.forget_class(label)
            held = held[LABELS[held] != label]
    fresh = blank.blank().partial_fit(FRAME.iloc[np.sort(held)], LABELS[np.sort(held)])
    assert model.classes_.tolist() == fresh.classes_.tolist()
    assert np.array_equal(model.matching(FRAME), fresh.matching(FRAME))
    if len(fresh.classes_):
        assert (model.predict(FRAME) == fresh.predict(FRAME)).all()
    assert saved(model, folder) == saved(fresh, folder)


@pytest.mark.parametrize(
    "model", [WiSARD(), TWiSARD(), TWiSARD(threshold=Optimal()), OpenSetClassifier()], ids=repr
)
def test_fit_is_blank_then_partial_fit(model, tmp_path):
    model = clone(model).fit(FRAME, LABELS)
    assert saved(model.blank().partial_fit(FRAME, LABELS), tmp_path) == saved(model, tmp_path)


def test_a_forgotten_class_leaves_no_name_category_or_value_in_the_file(tmp_path):
    secret = FRAME[y == 5].assign(kind="secret-kind", a=lambda rows: rows["a"] + 1e-7)
    model = OpenSetClassifier().fit(FRAME, LABELS)
    before = saved(model, tmp_path)
    for forget in (
        lambda: model.forget_class("secret-class"),
        lambda: model.forget(secret, ["secret-class"] * 30),
    ):
        assert b"secret-kind" in saved(model.partial_fit(secret, ["secret-class"] * 30), tmp_path)
        assert saved(forget(), tmp_path) == before


def test_forgetting_what_is_not_there_is_refused_whole(blank, tmp_path):
    model = blank.blank().partial_fit(FRAME[:600], LABELS[:600])
    before = saved(model, tmp_path)
    for rows, labels in [
        (FRAME[590:620].assign(a=99.0), LABELS[590:620]),
        (FRAME[:2], LABELS[:2][::-1]),
        (FRAME.iloc[[0] * 50], LABELS[[0] * 50]),
        (FRAME[:1], ["never seen"]),
    ]:
        with pytest.raises(ValueError, match="can't forget"):
            model.forget(rows, labels)
    with pytest.raises(ValueError, match="no such class"):
        model.forget_class("never seen")
    assert saved(model, tmp_path) == before


def test_a_row_that_only_shares_its_addresses_cannot_be_forgotten():
    model = TWiSARD().fit(X, y)
    assert model.matching(X[:1] + 1e-9).max() == 1
    with pytest.raises(ValueError, match="can't forget"):
        model.forget(X[:1] + 1e-9, y[:1])


def test_a_blank_model_has_nothing_to_predict(blank):
    with pytest.raises(NotFittedError, match="no classes"):
        blank.blank().predict(FRAME)


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (lambda: TWiSARD().fit(X[:500], y[:500]), "fitted to different rows"),
        (lambda: TWiSARD(random_state=1).fit(X, y), "wirings differ"),
        (lambda: TWiSARD(resolution=9).fit(X, y), "resolutions differ"),
        (lambda: TWiSARD().fit(X[:, :3], y), "columns differ"),
        (lambda: WiSARD().fit(X, y), "WiSARD into TWiSARD"),
    ],
)
def test_models_with_different_encodings_are_refused_with_the_reason(other, reason):
    with pytest.raises(ValueError, match=reason):
        TWiSARD().fit(X, y).merge(other())


def test_models_with_one_given_range_merge_without_a_blank():
    first, second, whole = (
        TWiSARD(feature_range=(-9, 9)).fit(X[part], y[part]) for part in (y < 9, y >= 9, y >= 0)
    )
    assert (first.merge(second).matching(X + 1) == whole.matching(X + 1)).all()
    assert first.thresholds_.tolist() == whole.thresholds_.tolist()


@pytest.mark.parametrize("model", [TWiSARD(100, 30, 200), OpenSetClassifier(), NoveltyDetector()], ids=repr)
def test_the_rate_holds_after_each_change_with_a_bounded_sample(model):
    rows, labels = make_blobs([24_000, 4000, 4000, 1000], 6, cluster_std=[1, 0.3, 2, 1], random_state=0)
    new = np.arange(len(rows)) >= 25_000
    first, second = np.flatnonzero(~new & (labels < 2)), np.flatnonzero(~new & (labels >= 2))

    def rejected(known):
        return (model.predict(rows[new & np.isin(labels, known)]) == -1).mean()

    model = clone(model).fit(rows[first[:2000]], labels[first[:2000]])
    model.partial_fit(rows[first[2000:]], labels[first[2000:]])
    assert 0.025 < rejected([0, 1]) < 0.065
    model.merge(model.blank().partial_fit(rows[second], labels[second]))
    assert 0.025 < rejected([0, 1, 2, 3]) < 0.065
    assert model.summary()["training_rows_kept"] < 20_400
    model.forget(rows[first], labels[first])
    assert 0.025 < rejected([2, 3]) < 0.075
    assert rejected([0, 1]) > 0.9


def test_the_sample_does_not_depend_on_how_rows_arrive(tmp_path):
    rows, labels = make_blobs([20_000, 3000, 30], 3, random_state=0)
    whole = OpenSetClassifier().fit(rows, labels)
    pieces = whole.blank()
    for part in np.array_split(np.argsort(labels), 7):
        pieces.partial_fit(rows[part], labels[part])
    assert saved(pieces, tmp_path) == saved(whole, tmp_path)


@pytest.mark.parametrize("model", [WiSARD(20), TWiSARD(20), OpenSetClassifier(), NoveltyDetector()], ids=repr)
def test_no_row_that_was_never_learned_can_be_forgotten_although_few_rows_are_kept(
    model, monkeypatch, tmp_path
):
    monkeypatch.setattr(KeptRows, "budget", 50)
    clone(model).fit(X, y % 2).save(tmp_path / "model")
    model = load(tmp_path / "model")
    twins = np.nextafter(X[:30], np.inf)
    assert model.matching(twins).max(axis=1).min() == 1
    for row in range(30):
        for rows in (twins[[row]], X[[row, row]]):
            with pytest.raises(ValueError, match="can't forget"):
                model.forget(rows, np.full(len(rows), y[row] % 2))
    assert model.forget(X, y % 2).summary()["rows"] == 0


def test_rows_of_bits_are_the_same_rows_in_any_type():
    bits = np.random.default_rng(0).random((50, 70)) < 0.3
    model = WiSARD(resolution=1).fit(bits, np.arange(50) % 2)
    assert model.forget(bits.astype(float), np.arange(50) % 2).summary()["rows"] == 0


@pytest.mark.parametrize("kind", [OpenSetClassifier, TWiSARD])
def test_the_models_own_answer_becomes_a_class_only_when_that_is_declared(kind, tmp_path):
    rows, two = X[:200], y[:200] % 2
    for known, answer in ((two, -1), (2 * two - 1, -2)):
        model = kind().fit(rows, known)
        with pytest.raises(ValueError, match=f"labelled {answer}, which is this model's answer"):
            model.partial_fit(rows * 9, model.predict(rows * 9))
        assert model.class_counts_.sum() == 200
    assert kind(unknown_label=-1).fit(rows, two).partial_fit(rows * 9, two * 0 - 1).classes_.tolist() == [
        0,
        1,
    ]
    for model in (
        kind().partial_fit(rows, two * 0 + 1, classes=[-1, 1]),
        kind().fit_encoding(rows, 2 * two - 1),
    ):
        model.save(tmp_path / "model")
        assert load(tmp_path / "model").partial_fit(rows, 2 * two - 1).classes_.tolist() == [-1, 1]
