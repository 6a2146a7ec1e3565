"""The default models on windows, and on logs that they cut themselves."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits

import twisard
from tests.signals.making import KNOWN, TONES, hum, log, windows
from twisard import ColumnsLeftOutWarning, NoveltyDetector, OpenSetClassifier, RawSamplesWarning, load
from twisard.estimators.ram_model import fitted_state
from twisard.evaluation import evaluate


@pytest.fixture(scope="module")
def on_windows():
    return OpenSetClassifier().fit(*windows(n_channels=2))


@pytest.fixture(scope="module")
def on_log():
    return OpenSetClassifier(window=200).fit(*log())


def assert_both_sides(answers, truth):
    is_new = np.asarray(truth) == "new"
    assert np.mean((answers == truth)[~is_new]) >= 0.85 and np.mean(answers[is_new] == "unknown") >= 0.95


def test_windows_of_other_lengths_are_named_and_new_ones_caught():
    random, y = np.random.default_rng(0), np.tile(list(TONES), 60)
    X = [hum(state, random.integers(100, 200), random)[0] for state in y]
    model = OpenSetClassifier().fit([X[at] for at in range(120) if y[at] != "new"], y[:120][y[:120] != "new"])
    assert_both_sides(model.predict(X[120:]), y[120:])


@pytest.mark.parametrize(
    "form",
    [
        list,
        np.ndarray.tolist,
        lambda X: pd.Series(list(X)),
        lambda X: [pd.DataFrame(each.T) for each in X],
        lambda X: pd.DataFrame({"vibration": list(X)}),
        lambda X: pl.DataFrame({"vibration": X.tolist()}),
        lambda X: pd.DataFrame({"vibration": [str(each) for each in X.tolist()]}),
        lambda X: np.pad(X, ((0, 0), (0, 0), (0, 300)), constant_values=np.nan),
    ],
)
def test_every_form_of_windows_gives_the_same_model(form):
    X, y = windows(each=5, n_channels=2)
    expected = OpenSetClassifier().fit(X[3:], y[3:]).score_samples(X[:3])
    np.testing.assert_array_equal(
        OpenSetClassifier().fit(form(X[3:]), y[3:]).score_samples(form(X[:3])), expected
    )


def test_one_window_needs_no_list_and_one_channel_no_axis(on_windows):
    X = windows(each=1, n_channels=2, seed=1)[0]
    assert on_windows.score_samples(X[0]) == on_windows.score_samples(X)[0]
    X, y = windows(each=5)
    scores = OpenSetClassifier().fit(X[1:], y[1:]).score_samples(X[:1])
    model = OpenSetClassifier(signals=0).fit(X[1:, 0], y[1:])
    assert model.score_samples(X[:1, 0]) == model.score_samples(X[0, 0]) == scores


def test_mistakes_in_shape_are_named(on_windows):
    X, y = windows(each=5, n_channels=2)
    with pytest.raises(ValueError, match=r"transpose\(0, 2, 1\)"):
        OpenSetClassifier().fit(X.transpose(0, 2, 1), y)
    with pytest.raises(ValueError, match=r"row 0.*has 1 channel, and the model takes 2"):
        on_windows.predict(X[:, :1])
    with pytest.raises(ValueError, match=r"must be \(channels, samples\)"):
        on_windows.predict(X.transpose(0, 2, 1))
    with pytest.raises(ValueError, match="more than 16,777,216 samples"):
        on_windows.predict([np.broadcast_to(0.0, (2, 2**23 + 1))])
    with pytest.raises(ValueError, match="take no embedder"):
        OpenSetClassifier(embedder="any").fit(X, y)


def test_a_few_gaps_are_forgiven_and_a_broken_sensor_is_unknown(on_windows):
    X, y = windows(each=20, n_channels=2, seed=1)
    random = np.random.default_rng(0)
    assert np.mean(on_windows.predict(np.where(random.random(X.shape) < 0.01, np.nan, X)) == y) >= 0.85
    one_dead = X * [[0], [1]]
    for broken in (0 * X, one_dead, X.clip(-0.2, 0.2), X[..., :6], np.where(X > 0, X, np.nan), X * np.inf):
        assert set(on_windows.predict(broken)) == {"unknown"}
    assert on_windows.predict([None, X[0]]).tolist() == ["unknown", y[0]]
    assert "too many gaps" in str(on_windows.explain([None])[0])


def test_explain_names_the_channel_and_the_band(on_log):
    X = log(["low"], 2000, seed=1)[0]
    X["x"] += 1.5 * np.sin(2 * np.pi * 310 * X["time"])
    explained = on_log.explain(X)
    assert len(explained) == len(X) and set(explained.columns[:, 0]) == {"x"}
    for reason in (explanation.reasons[0] for explanation in explained[::200]):
        assert (
            reason.band[0] < 310 < reason.band[1] < reason.band[0] + 60 and reason.value > reason.usual.high
        )
    assert "Hz is" in str(explained[0]) and "feature" in explained.to_frame()
    louder = on_log.explain(log(["low"], 200, seed=1)[0].eval("x = 5 * x"))[0].reasons[0]
    assert (louder.column, louder.feature) == ("x", "amplitude") and louder.value == pytest.approx(5, rel=0.2)


def test_the_loop_on_a_log(on_log, tmp_path):
    on_log.save(tmp_path / "model")
    model, (X, y) = load(tmp_path / "model"), log(list(TONES), 6000, seed=1)
    assert_both_sides(answers := model.predict(X), y)
    np.testing.assert_array_equal(answers, pickle.loads(pickle.dumps(on_log)).predict(X))
    assert model.feature_names_in_.tolist() == ["time", "x", "y"] and len(model.predict_proba(X)) == len(X)
    assert model.alarms(X)[y == "new"].all() and model.score(X, y) > 0.85
    groups = model.discover(X)
    assert np.mean(groups[y == "new"] == 0) > 0.9 and set(groups[y != "new"]) == {-1}
    [group] = model.describe_groups(X, groups)
    assert group.size == np.sum(groups == 0) and set(y[list(group.typical_rows)]) == {"new"}
    assert {each.column for each in group.contrasts} == {"y"}
    model.partial_fit(X, labels := np.where(groups == 0, "new", None))
    assert np.mean(model.predict(log(["new"], seed=2)[0]) == "new") >= 0.85
    assert model.examples()["window"].map(np.shape).unique().tolist() == [(2, 200)]
    np.testing.assert_array_equal(model.forget(X, labels).predict(X), answers)


def test_no_window_spans_two_classes_groups_or_recordings():
    """Each recording has a level of its own, so a window that spanned two would have both."""
    random = np.random.default_rng(0)
    recording = np.repeat(np.arange(8), random.integers(150, 400, 8))
    X = pd.DataFrame({"value": 100.0 * recording + random.random(len(recording))})
    paused = np.arange(len(X)) + 50 * recording
    for extra, y, groups in (
        ({}, recording % 2, None),
        ({}, recording // 4, recording),
        ({"run_id": recording}, recording // 4, None),
        ({"take": recording.astype(str).astype(object) + "a"}, recording // 4, None),
        ({"t": paused / 50}, recording // 4, None),
        ({"t": np.arange(len(X)) - np.searchsorted(recording, recording)}, recording // 4, None),
        ({"when": pd.to_datetime(paused, unit="s")}, recording // 4, None),
        ({"when": pd.to_datetime(paused, unit="s").strftime("%d.%m.%Y %H:%M:%S")}, recording // 4, None),
    ):
        model = OpenSetClassifier(window=64).fit(X.assign(**extra), y, groups)
        assert model.schema_.log.channels == ("value",)
        assert max(map(np.ptp, model.examples()["window"])) < 1
        assert len(set(fitted_state(model).kept_rows.groups)) == 8


def test_the_rate_holds_for_new_recordings_that_differ_from_each_other():
    random, rejected = np.random.default_rng(0), []

    def recordings(count):
        y = np.tile(KNOWN, count)
        return [hum(state, 640, random) * random.lognormal(0, 0.5) + random.normal() for state in y], y

    for _ in range(3):
        model = OpenSetClassifier(0.1, window=64).fit(*recordings(8))
        cut = np.concatenate(recordings(30)[0], axis=1).reshape(-1, 1, 64)
        rejected.append(np.mean(model.predict(cut) == "unknown"))
    assert 0.02 < np.mean(rejected) < 0.14


def test_a_log_needs_neither_its_time_nor_names(on_log):
    X, y = log(["high", "new"], 1000, seed=1)
    np.testing.assert_array_equal(on_log.predict(X[["y", "x"]]), on_log.predict(X))
    detector = NoveltyDetector(window=100).fit(log(["high"], 8000)[0]["y"].to_numpy())
    assert_both_sides(np.where(detector.predict(X["y"]) > 0, "high", "unknown"), y)
    assert (
        detector.predict(X["y"].to_numpy().reshape(-1, 100)).tolist()
        == detector.predict(X["y"])[::100].tolist()
    )


def test_another_rate_and_a_short_log_are_refused(on_log):
    for rate in (100, 800, 2000):
        with pytest.raises(ValueError, match=r"'time'.*sample rate is not the model's"):
            on_log.predict(log(["low"], 1000, rate=rate)[0])
    X, y = log(["low"], 1000, seed=1)
    X["time"] += np.random.default_rng(0).uniform(0, 0.0009, len(X))
    assert on_log.predict(X[:777]).shape == (777,)
    with pytest.raises(ValueError, match="windows of 200 samples, and the log has at most 99 rows"):
        on_log.predict(X[:99])
    X, y = log()
    with pytest.raises(ValueError, match=r"in time order"):
        clone(on_log).fit(X[["x", "y"]], np.random.default_rng(0).permutation(y))
    with pytest.raises(ValueError, match="the class 'rare' has at most 50 samples"):
        clone(on_log).fit(X, np.where(np.arange(len(X)) < 50, "rare", y))
    with pytest.raises(ValueError, match="window must be at least 4"):
        OpenSetClassifier(window=1).fit(X, y)


def test_a_column_of_words_is_left_out_of_a_log():
    X, y = log(each=1000)
    with pytest.warns(ColumnsLeftOutWarning, match="'note', since only columns of numbers"):
        model = OpenSetClassifier(window=100).fit(X.assign(note=["a", "b"] * 1500), y)
    assert model.schema_.log.channels == ("x", "y")


def test_raw_samples_get_advice_that_works_and_other_tables_none():
    X, y = log()
    with pytest.warns(RawSamplesWarning, match="window=N"):
        OpenSetClassifier().fit(X[["y"]][::2], y[::2])
    (X, y), (new, truth) = windows(), windows(list(TONES), seed=1)
    with pytest.warns(RawSamplesWarning, match="window=128"):
        OpenSetClassifier().fit(pd.DataFrame(X[:, 0]).add_prefix("s"), y)
    model = OpenSetClassifier(window=128).fit(pd.DataFrame(X[:, 0]).add_prefix("s"), y)
    assert_both_sides(model.predict(pd.DataFrame(new[:, 0]).add_prefix("s")), truth)
    random = np.random.default_rng(0)
    with warnings.catch_warnings(action="error", category=RawSamplesWarning):
        OpenSetClassifier().fit(*(each[:100] for each in load_digits(return_X_y=True)))
        for rows in (random.normal(size=(60, 128)), random.normal(size=(1200, 3)).cumsum(axis=0)):
            NoveltyDetector().fit(rows)


def test_evaluate_and_discover_take_signals():
    result = evaluate(*log(each=1500), model=OpenSetClassifier(window=100))
    assert result.ranking.auroc > 0.95
    X, y = windows()
    groups = twisard.discover(X)
    assert groups.max() == 2 and all(len(set(y[groups == group])) == 1 for group in range(3))
