import json
import zlib

import numpy as np
import pandas as pd
import pytest

import twisard
from twisard import Monitor, NoveltyDetector, OpenSetClassifier, WiSARD
from twisard.model.calibration.p_values import KnownScores, rounded
from twisard.monitoring.betting import Bets, log_wealth
from twisard.monitoring.monitor import findings
from twisard.storage.container import read_model, write_model


def table(size, seed, kinds=(0, 1, 2), shares=None):
    random = np.random.default_rng(seed)
    y = random.choice(kinds, size, p=shares)
    X = pd.DataFrame(random.normal(size=(size, 4)) + 7 * np.eye(4)[y], columns=list("abcd"))
    return X.assign(site=random.choice(["north", "south"], size)), y


@pytest.fixture(scope="module")
def model():
    return OpenSetClassifier().fit(*table(2400, 0))


def known_from(scores, autocorrelation_length=0):
    zeros = np.zeros(len(scores), np.int64)
    return KnownScores(
        rounded(scores),
        rounded(zeros),
        zeros,
        zeros,
        zeros + 1,
        zeros == 0,
        np.ones(1),
        autocorrelation_length=autocorrelation_length,
    )


def gains(bets, p_values):
    return bets.gains(p_values, np.zeros(len(p_values), np.int64), np.full(2, -1))


def ever_alarms(known, scores, chance):
    bets = Bets.against(known, chance)
    wealth = log_wealth(np.full(len(bets.levels), -np.inf), gains(bets, known.p_values(scores)), 0)
    return np.exp(wealth.clip(max=50)).mean(axis=1).max() >= np.exp(bets.goal)


def test_wealth_is_the_weighted_sum_of_likelihood_ratios_over_all_starts():
    bets, p_values = (
        Bets.against(known_from(np.arange(500.0)), 0.01),
        np.random.default_rng(0).random(30) ** 2,
    )
    usual = bets.by_nearest[0]
    drifted = 1 / (1 + (1 - usual) / usual / bets.odds_ratios)
    ratios = np.where(p_values[:, None] <= bets.levels, drifted / usual, (1 - drifted) / (1 - usual))
    expected = sum(
        1000 / ((1000 + start) * (1001 + start)) * ratios[start:].prod(axis=0) for start in range(30)
    )
    found = log_wealth(np.full(len(bets.levels), -np.inf), gains(bets, p_values), 0)
    assert np.allclose(np.exp(found[-1]), expected)


@pytest.mark.parametrize(("n_known", "run"), [(30, 1), (1000, 1), (1000, 20)])
def test_false_alarms_keep_their_chance_with_few_calibration_rows_and_in_a_series(n_known, run):
    random = np.random.default_rng(0)
    alarms = [
        ever_alarms(known_from(random.random(n_known), run), random.random(8000 // run).repeat(run), 0.1)
        for _ in range(60)
    ]
    assert np.mean(alarms) <= 0.1


@pytest.mark.parametrize(
    ("change", "cause", "column"),
    [
        (lambda: table(1500, 2, (0, 1, 2, 3), (0.28, 0.28, 0.28, 0.16))[0], "new class", "d"),
        (lambda: table(1500, 2)[0].eval("b = b + 2"), "known classes moved", "b"),
        (lambda: table(1500, 2)[0].eval("c = c + 100"), "unclear", "c"),
    ],
)
def test_it_tells_when_drift_began_where_and_of_what_kind(model, change, cause, column):
    monitor = Monitor(model).update(table(3000, 1)[0])
    assert not monitor.drifted and monitor.columns == [] and monitor.summary()["cause"] is None
    found = json.loads(json.dumps(monitor.update(change()).summary()))
    assert 3000 < found["alarm_row"] < 3300 and abs(found["began_row"] - 3000) < 100
    assert (found["cause"], monitor.columns[0]) == (cause, column)


def test_a_class_that_gives_way_to_a_new_one_is_drift_and_a_changed_mix(model):
    monitor = Monitor(model).update(table(1500, 2, (0, 1, 3))[0])
    found = monitor.summary()
    assert found["alarm_row"] < 300 and monitor.columns[0] == "d"
    assert found["mix_changed"] and found["class_rows"]["2"] < 50 and found["cause"] != "known classes moved"


def test_a_new_category_is_named():
    X = table(1000, 0)[0]
    assert Monitor(NoveltyDetector().fit(X)).update(table(500, 1)[0].assign(site="east")).columns == ["site"]


def test_batches_saving_and_the_lack_of_a_state_change_nothing(model, tmp_path):
    stream = pd.concat([table(6500, 1)[0], table(400, 2)[0].eval("b = b + 3")])
    whole = Monitor(model).update(stream)
    model.save(tmp_path / "model")
    shipped = twisard.load(tmp_path / "model", state=False)
    Monitor(shipped).save(tmp_path / "monitor")
    for rows in np.split(np.arange(len(stream)), [1, 40, 6390, 6505, 6506, 6600]):
        monitor, part = Monitor.load(tmp_path / "monitor", shipped), stream.iloc[rows]
        monitor.update(part, decision=shipped.decide(part)).save(tmp_path / "monitor")
    assert monitor.summary() == whole.summary() and monitor.history() == whole.history()
    rejected = ~model.decide(stream).accepted
    assert np.allclose(monitor.history()["unknown_share"], rejected.reshape(-1, 50).mean(axis=1))


def test_bad_input_is_refused_and_loses_nothing(model, tmp_path):
    X, y = table(300, 1)
    monitor, other = Monitor(model).update(X), OpenSetClassifier().fit(X, y)
    monitor.save(path := tmp_path / "monitor")
    other.save(tmp_path / "model")
    contents = read_model(path)
    write_model(tmp_path / "odd", contents.header, contents.arrays | {"watch.winner": np.array(99)})
    stale = Monitor(other)
    other.partial_fit(*table(50, 2))
    for action, words in [
        (lambda: monitor.update(X.drop(columns="a")), "'a'"),
        (lambda: monitor.update(X[:5], decision=model.decide(X)), "decision is for"),
        (lambda: monitor.save(tmp_path / "model"), "would be replaced"),
        (lambda: stale.update(X), "has changed"),
        (lambda: Monitor.load(path, other), "another model"),
        (lambda: Monitor.load(tmp_path / "model", model), "not a monitor's file"),
        (lambda: Monitor.load(tmp_path / "odd", model), "damaged"),
        (lambda: twisard.load(path), "monitor's file"),
        (lambda: Monitor(model, 1), "false_alarm_chance"),
        (lambda: Monitor(WiSARD()), "not a WiSARD"),
        (lambda: Monitor(OpenSetClassifier().fit(np.eye(5), range(5))), "too few rows"),
    ]:
        with pytest.raises(ValueError, match=words):
            action()
    assert monitor.summary()["rows"] == 300


def test_loading_builds_one_monitor(model, tmp_path, monkeypatch):
    Monitor(model, 0.05).save(path := tmp_path / "monitor")
    built, against = [], Bets.against
    monkeypatch.setattr(Bets, "against", lambda known, chance: built.append(chance) or against(known, chance))
    Monitor.load(path, model)
    assert built == [0.05]
    with pytest.raises(ValueError, match=r"^a monitor needs"):
        Monitor.load(path, WiSARD())


def test_with_a_decision_text_is_embedded_only_if_a_row_is_unfamiliar():
    embedded = []

    def embed(texts):
        embedded.extend(texts)
        seeds = [zlib.crc32(text.encode()) for text in texts]
        noise = np.array([np.random.default_rng(seed).normal(size=8) for seed in seeds])
        return noise + [[-5 if "odd" in text else 5] for text in texts]

    def notes(word, size):
        return pd.DataFrame({"note": [f"{word} note number {number}" for number in range(size)]})

    model = NoveltyDetector(text=["note"], embedder=embed).fit(notes("old", 300))
    usual, odd = notes("new", 60), notes("odd", 60)
    usual = usual[model.p_values(usual) > 0.3]
    on_usual, on_odd = model.decide(usual), model.decide(odd)
    embedded.clear()
    monitor = Monitor(model).update(usual, decision=on_usual)
    assert not embedded and monitor.summary()["rows"] == len(usual) > 0
    assert monitor.update(odd, decision=on_odd).columns == ["note"] and embedded
    assert monitor.summary() == Monitor(model).update(usual).update(odd).summary()


def loose_and_tight(size, seed, shares=None):
    """Class 3 is so loose, and overlaps class 2 so much, that it has most of the low p-values."""
    random = np.random.default_rng(seed)
    y = random.choice(4, size, p=shares)
    centres = np.array([[9, 0, 0], [0, 9, 0], [0, 0, 9], [0, 0, 12]])
    return centres[y] + random.standard_t(3, (size, 3)) * np.array([0.3, 0.5, 1, 2.5])[y, None], y


@pytest.mark.parametrize("seed", range(4))
def test_the_order_and_the_mix_of_classes_are_no_drift_and_a_shift_still_is(seed):
    model, (X, y) = OpenSetClassifier().fit(*loose_and_tight(2000, seed)), loose_and_tight(8000, 10 + seed)
    found = Monitor(model).update(X[np.argsort(y, kind="stable")]).summary()
    assert not found["drifted"] and not found["mix_changed"]
    assert sum(found["class_rows"].values()) == model.decide(X).accepted.sum()
    monitor = Monitor(model).update(loose_and_tight(4000, 20 + seed, (0.1, 0.1, 0.2, 0.6))[0])
    assert not monitor.drifted and monitor.summary()["mix_changed"]
    assert any("mix of classes has changed" in sentence for sentence in findings(monitor))
    assert Monitor(model).update(X[np.argsort(y, kind="stable")][:300] + np.array([0, 3, 0])).drifted


@pytest.mark.parametrize("column", ["b", "site"])
@pytest.mark.parametrize("share", [1, 0.4])
def test_a_column_that_goes_empty_raises_the_alarm(model, column, share):
    X = table(2000, 1)[0]
    X.loc[(X.index >= 1000) & (np.random.default_rng(0).random(2000) < share), column] = None
    monitor = Monitor(model)
    for rows in np.split(np.arange(2000), [990, 1003, 1004]):
        monitor.update(X.iloc[rows])
    found = monitor.summary()
    assert (found["cause"], monitor.columns) == ("empty columns", [column])
    assert 1000 < found["alarm_row"] < 1150 and abs(found["began_row"] - 1001) < 20
    assert found == Monitor(model).update(X).summary() | {"evidence": found["evidence"]}


@pytest.mark.parametrize(("trained", "streamed"), [(0, 0.02), (0.3, 0.3), (0.8, 0.8)])
def test_the_usual_gaps_and_a_few_blanks_raise_no_alarm(trained, streamed):
    def with_gaps(X, share):
        return X.assign(d=X.d.mask(np.random.default_rng(len(X)).random(len(X)) < share))

    X, y = table(2400, 0)
    model = OpenSetClassifier().fit(with_gaps(X, trained), y)
    assert not Monitor(model).update(with_gaps(table(20_000, 1)[0], streamed)).drifted


def test_a_frozen_feed_raises_the_alarm_across_a_save(model, tmp_path):
    X = table(500, 1)[0]
    frozen = X.iloc[[model.score_samples(X).argmax()] * 30]
    Monitor(model).update(X).update(frozen).save(tmp_path / "monitor")
    monitor = Monitor.load(tmp_path / "monitor", model)
    assert not monitor.drifted
    found = monitor.update(frozen).summary()
    assert (found["cause"], found["began_row"], found["alarm_row"]) == ("frozen feed", 501, 550)


def test_rows_that_repeat_as_they_did_in_training_are_no_frozen_feed():
    random = np.random.default_rng(0)
    idle = np.where(random.random((23_000, 1)) < 0.9, 0, random.integers(1, 4, (23_000, 2)))
    assert not Monitor(NoveltyDetector().fit(idle[:3000])).update(idle[3000:]).drifted
