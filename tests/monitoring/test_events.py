import datetime
import warnings
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from benchmarks import events as benchmark
from tests.logs import COLUMNS, STORY, classifier, detector, log_of, restless
from twisard import EventStream, LatentClassifier, Monitor, NoveltyDetector, TWiSARD, WiSARD, events, load
from twisard.estimators.ram_model import fitted_model
from twisard.storage.container import read_model, write_model

FAULT = [("ok", 300), ("new", 50), ("ok", 100)]


def spans(found):
    return [(event.label, event.start, event.end) for event in found]


def assert_near(found, expected, slack=3):
    assert [event.label for event in found] == [label for label, *_ in expected]
    assert (
        np.abs(np.array([each[1:] for each in spans(found)]) - [each[1:] for each in expected]).max() <= slack
    )


def test_a_fault_is_one_event_with_its_rows_times_and_column():
    log = log_of(FAULT)
    [event] = events(detector(), log, time="stamp")
    assert event == ("unknown", 300, 350, 302, False, ("noise",), *log["stamp"][[300, 349, 302]])
    [event] = events(detector(), log[:320])
    assert event == ("unknown", 300, 320, 302, True, ("noise",), None, None, None)
    assert events(detector(), log).to_frame()["end"].tolist() == [350]


def test_classes_begin_and_end_where_they_do():
    log, edges = log_of(STORY), np.cumsum([0, *(size for _, size in STORY)])
    truth = [(state.replace("new", "unknown"), *edges[at : at + 2]) for at, (state, _) in enumerate(STORY)]
    assert_near(found := events(classifier(), log), truth)
    assert [event.ongoing for event in found] == [False] * 6 + [True]
    assert_near(found := events(classifier(), log, normal="ok"), [each for each in truth if each[0] != "ok"])
    assert [event.columns[0] for event in found] == ["flow", "noise", "heat", "noise"]
    assert [event.label for event in events(classifier(), log, classes=["hot"])] == [
        "unknown",
        "hot",
        "unknown",
    ]
    assert [event.label for event in events(classifier(), log, classes=[])] == ["unknown"] * 2


def test_stray_answers_and_a_fault_that_comes_and_goes_do_not_flicker():
    story = [
        ("ok", 50),
        *[("leak", 12), ("ok", 1)] * 10,
        ("ok", 50),
        *[("new", 4), ("ok", 6)] * 10,
        ("ok", 50),
    ]
    assert_near(events(classifier(), log_of(story), normal="ok"), [("leak", 50, 179), ("unknown", 230, 324)])


def test_wild_rows_and_short_dropouts_are_no_events_and_a_dead_feed_is():
    quiet = [("ok", 50), ("new", 1), ("ok", 50), ("new", 2), ("ok", 50), ("off", 12), ("ok", 50)]
    assert events(detector(), log_of(quiet)) == []
    assert spans(events(classifier(), log_of(quiet))) == [("ok", 0, 215)]
    assert spans(events(detector(), log_of([("ok", 50), ("off", 40), ("ok", 50)]))) == [("unknown", 50, 90)]
    assert spans(events(detector(), log_of([("new", 20), ("off", 40), ("new", 20)]))) == [("unknown", 0, 80)]


@pytest.mark.parametrize(("correlation", "slowest"), [(0, 4), (0.7, 5), (0.95, 12)])
def test_false_events_are_as_rare_as_asked_and_faults_are_found(correlation, slowest):
    random = np.random.default_rng(0)
    model = NoveltyDetector().fit(benchmark.series(random, 3000, correlation, 4))
    log = benchmark.series(random, 60_000, correlation, 4)
    assert np.count_nonzero(np.diff(model.predict(log)) < 0) > 100
    assert len(events(model, log)) <= 6 and len(events(model, log, 10**7)) <= 1
    log = log[:5000] + np.outer(np.arange(5000) % 1000 >= 900, [0, 12, 0, 0])
    delays = [event.raised % 1000 - 899 for event in events(model, log) if event.columns[0] == "x1"]
    assert len(delays) == 5 and 0 < np.median(delays) <= slowest


def test_rows_in_their_order_teach_a_shuffled_model_how_long_scores_last(tmp_path):
    rows = benchmark.series(np.random.default_rng(0), 4000, 0.9, 4)
    model = NoveltyDetector().fit(np.random.default_rng(0).permutation(rows[:2000]))
    assert fitted_model(model).calibration.persistence is None
    model.save(tmp_path / "m")
    for each, learn in ((model, True), (load(tmp_path / "m", state=False), False)):
        each.recalibrate(rows[2000:], learn=learn).save(tmp_path / f"m{learn}")
        share, length = fitted_model(load(tmp_path / f"m{learn}", state=False)).calibration.persistence
        assert share > 0.6 and 2 < length < 10


def test_a_series_that_is_too_short_is_warned_of():
    with warnings.catch_warnings(action="ignore"):
        model = NoveltyDetector().fit(benchmark.series(np.random.default_rng(0), 500, 0.99))
    with pytest.warns(UserWarning, match="too short to show how far a healthy log wanders"):
        EventStream(model)


@pytest.mark.parametrize("settings", [{}, {"normal": "ok", "time_per_false_event": "30 days"}])
def test_any_cuts_and_restarts_give_the_same_events(settings, tmp_path):
    log, random = restless(1200), np.random.default_rng(0)
    log["stamp"] += pd.to_timedelta(np.cumsum(random.random(len(log)) < 0.005), "h")
    log.loc[random.random(len(log)) < 0.05, "stamp"] = pd.NaT
    whole = events(classifier(), log, time="stamp", **settings)
    assert len(whole) > 15 and {"unknown", "leak"} <= {event.label for event in whole}
    stream, told = EventStream(classifier(), **settings), []
    cuts = [0, 0, *range(1, 12), *np.sort(random.integers(12, len(log), 70)), len(log)]
    for turn, (start, stop) in enumerate(pairwise(cuts)):
        told += stream.update(log[start:stop], "stamp")
        if turn % 4 == 0:
            stream.save(tmp_path / "state")
            stream = EventStream.load(tmp_path / "state", classifier())
    assert [*(event for event in told if not event.ongoing), *filter(None, [stream.current])] == whole
    assert len({(event.start, event.ongoing) for event in told}) == len(told)


def test_a_break_in_time_ends_an_event_and_forgets_the_evidence():
    log = log_of([("ok", 100), ("new", 40), ("ok", 58), ("new", 4), ("ok", 50)])
    log.loc[120:, "stamp"] += pd.Timedelta("9h")
    log.loc[200:, "stamp"] -= pd.Timedelta("1h")
    found = events(detector(), log, time="stamp")
    assert spans(found) == [("unknown", 100, 120), ("unknown", 120, 140)]
    assert found[0].end_time == log["stamp"][119] and len(events(detector(), log)) == 2


SPELLINGS = {
    "text": lambda t: t.astype(str),
    "slashes": lambda t: t.dt.strftime("%Y/%m/%d %H:%M:%S"),
    "comma": lambda t: t.dt.strftime("%Y-%m-%d %H:%M:%S,000"),
    "zone": lambda t: t.dt.tz_localize("Asia/Tokyo"),
    "offset": lambda t: t.dt.strftime("%Y-%m-%dT%H:%M:%S-05:00"),
    "category": lambda t: t.astype(str).astype("category"),
    "seconds": lambda t: (t - t[0]).dt.total_seconds(),
    "seconds as text": lambda t: (t - t[0]).dt.total_seconds().add(1900).astype(int).astype(str),
    "duration": lambda t: t - t[0],
    "milliseconds": lambda t: t.astype("datetime64[ms]").astype(np.int64),
    "nanoseconds": lambda t: t.astype("datetime64[ns]").astype(np.int64),
    "coarse": lambda t: t.dt.floor("4s"),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_rarity_in_time_is_rarity_in_rows_however_time_is_spelled(name):
    log = log_of(FAULT)
    times = SPELLINGS[name](log["stamp"])
    [event] = events(detector(), log.assign(stamp=times), time="stamp", time_per_false_event="1000 years")
    [by_rows] = events(detector(), log, 1000 * 365.25 * 86400)
    assert event[:6] == by_rows[:6] and event.raised > 302
    if name in ("zone", "offset", "text", "coarse"):
        assert str(event.start_time) == str(pd.Timestamp(times[300]))
    elif name in ("seconds", "nanoseconds"):
        assert event.start_time == times[300]


def test_times_may_be_an_index_or_a_list_and_the_log_any_table():
    log = log_of(FAULT)
    expected, indexed = events(detector(), log, time="stamp"), log.set_index("stamp")
    assert events(detector(), indexed, time=indexed.index) == expected
    assert events(detector(), indexed.to_numpy(), time=log["stamp"].tolist()) == expected
    assert events(detector(), pl.from_pandas(log), time="stamp") == expected
    day = datetime.timedelta(days=1)
    assert events(detector(), log, time="stamp", time_per_false_event=day)[0].start == 300


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"rows_per_false_event": 0.01}, "rows_per_false_event must be a number from 10"),
        ({"rows_per_false_event": 500, "time_per_false_event": "1d"}, "not both"),
        ({"time_per_false_event": "1d"}, "needs the rows' times"),
        ({"time_per_false_event": "30", "time": "stamp"}, "with its unit"),
        ({"time_per_false_event": "1m", "time": "stamp"}, "with its unit"),
        ({"time_per_false_event": "1d", "time": [5] * 450}, "too few or too alike"),
        ({"time": "stmap"}, "stmap"),
        ({"time": 3}, "the name of a column"),
        ({"time": range(5)}, "time has 5 values"),
        ({"time": np.random.default_rng(0).permutation(450)}, "sort the rows by time"),
        ({"time": range(450, 0, -1)}, "sort the rows by time"),
        ({"time": ["01/02/2024 10:00"] * 450}, "is not a time such as"),
        ({"time": ["10:00:01"] * 450}, "is not a time such as"),
        ({"time": [20240131120000] * 450}, "neither seconds nor a Unix time"),
        ({"normal": "fine"}, "normal has 'fine'"),
    ],
)
def test_bad_settings_and_times_are_named(settings, words):
    with pytest.raises(ValueError, match=words):
        events(classifier(), log_of(FAULT), **settings)


@pytest.mark.parametrize("kind", [WiSARD, TWiSARD, LatentClassifier])
def test_other_models_are_refused(kind):
    with pytest.raises(ValueError, match=f"OpenSetClassifier or a NoveltyDetector, not a {kind.__name__}"):
        events(kind(), np.zeros((5, 2)))


def test_an_update_that_fails_changes_nothing_and_a_changed_model_is_refused():
    log = log_of(FAULT)
    stream = EventStream(model := NoveltyDetector().fit(log[COLUMNS][:300]))
    stream.update(log[:310], "stamp")
    before = stream.current
    for rows, time, words in (
        (log, None, "began with time"),
        (log.assign(heat="x"), "stamp", "not a number"),
    ):
        with pytest.raises(ValueError, match=words):
            stream.update(rows, time)
    assert before and stream.current == before and stream.n_rows == 310
    model.partial_fit(log[COLUMNS][350:])
    with pytest.raises(ValueError, match="has changed"):
        stream.update(log[310:], "stamp")


def test_a_file_of_another_model_or_kind_or_with_damage_is_refused(tmp_path):
    stream, path = EventStream(detector()), tmp_path / "state"
    stream.update(log_of(FAULT)[:320], "stamp")
    stream.save(path)
    with pytest.raises(ValueError, match="another model"):
        EventStream.load(path, classifier())
    with pytest.raises(ValueError, match="not a monitor's file, and would be replaced"):
        Monitor(detector()).save(path)
    contents = read_model(path)
    for name, array in (("track.leads", np.zeros(1, np.int64)), ("track.label", np.array(7))):
        write_model(path, contents.header, contents.arrays | {name: array})
        with pytest.raises(ValueError, match="damaged"):
            EventStream.load(path, detector())


def test_a_series_from_an_older_file_has_events():
    model = load(Path(__file__).parent.parent / "estimators" / "format_2" / "series.twisard", state=False)
    with warnings.catch_warnings(action="ignore"):
        [event] = events(model, np.full((2000, model.n_features_in_), 1e6))
    assert event.start == 0 and event.raised > 2


def test_tennessee_eastman(data_dir):
    result = benchmark.tennessee(data_dir)
    assert result.healthy_rows == 4320 and result.false_events <= 1
    assert len(result.delays) >= 19 and np.median(result.delays) <= 16
