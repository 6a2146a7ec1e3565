"""Events from a model that cuts its log into windows."""

import numpy as np
import pytest
import soundfile

import twisard
from tests.signals.making import hum, log
from twisard import EventStream, NoveltyDetector, OpenSetClassifier

STATES = ["low", "high", "new", "low"]


@pytest.fixture(scope="module")
def model():
    return OpenSetClassifier(window=100).fit(*log())


def test_events_begin_and_end_within_two_windows_of_the_truth(model):
    X, _ = log(STATES, 3030, seed=1)
    found = twisard.events(model, X, time="time", normal="low")
    assert [(event.label, event.columns[0]) for event in found] == [("high", "y"), ("unknown", "y")]
    spans = [(event.start, event.end) for event in found]
    np.testing.assert_allclose(spans, [(3030, 6060), (6060, 9090)], atol=200)
    assert [event.start_time for event in found] == [start / 1000 for start, _ in spans]


def test_a_stream_resumes_within_a_window_and_no_event_spans_a_break(model, tmp_path):
    X, _ = log([*STATES, "low"], 1530, seed=1)  # An unknown event ends only after about 20 familiar windows.
    X.loc[3777:, "time"] += 600
    whole = twisard.events(model, X, time="time")
    assert [event.label for event in whole] == ["low", "high", "unknown", "unknown", "low"]
    assert whole[2].end == whole[3].start == 3777
    stream, found = EventStream(model), []
    cuts = [0, 1, 50, 1234, 1300, 3700, 3777, 3790, 3800, 4444, len(X)]
    for start, stop in zip(cuts, cuts[1:], strict=False):  # noqa: RUF007
        found += [event for event in stream.update(X[start:stop], "time") if not event.ongoing]
        stream.save(tmp_path / "state")
        stream = EventStream.load(tmp_path / "state", model)
    assert [*found, stream.current] == whole and (tmp_path / "state").stat().st_mode & 0o077 == 0


def test_a_long_healthy_log_raises_nothing(model):
    assert twisard.events(model, log(["middle"], 300_000, seed=2)[0], normal="middle") == []


def test_a_sound_is_a_log_with_its_times_in_seconds(run):
    random = np.random.default_rng(0)
    soundfile.write("fan.wav", hum("low", 40_000, random)[0] / 9, 8000)
    tonight = np.hstack([hum(state, 8000, random)[0] for state in ("low", "new", "low")])
    soundfile.write("tonight.flac", tonight / 9, 8000)
    (model := NoveltyDetector(window=200).fit(["fan.wav"])).save("fan")
    [event] = twisard.events(model, "tonight.flac")
    assert (event.start_time, event.end_time) == pytest.approx((1, 2), abs=0.06)
    table = run("events fan tonight.flac -o - --plot night.png").table
    assert table["start_time"].astype(float).tolist() == [event.start_time]


def test_the_command_and_the_demo(run, model):
    model.save("pump")
    X, _ = log(STATES, 1530, seed=1)
    X[:2222].to_csv("today.csv", index=False)
    run("events pump today.csv --time time --normal low --state kept")
    X.to_csv("today.csv", index=False)
    table = run("events pump today.csv --time time --normal low --state kept -o -").table
    expected = twisard.events(model, X, time="time", normal="low")
    assert table["end"].astype(int).tolist() == [event.end for event in expected] and len(table) == 2
    lines = [line.split() for line in run("demo signals").out.splitlines()]
    raised = [
        (round(float(line[0])), round(float(line[1])), line[2])
        for line in lines
        if len(line) == 4 and "." in line[0]
    ]
    assert raised == [(10, 20, "unbalanced"), (30, 40, "unknown")]
