"""The commands on logs and on folders of sounds."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

from tests.signals.making import KNOWN, TONES, hum, log, windows
from twisard import OpenSetClassifier, load
from twisard.io import delimited
from twisard.streaming import fitting, logs


def write_log(path, *arguments, **options):
    X, y = log(*arguments, **options)
    X.assign(state=y).to_csv(path, index=False)
    return X, y


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 9000)


@pytest.fixture
def pump(run):
    write_log("pump.csv", each=3000)
    fitted = run("fit pump.csv --label state --window 200 -o pump")
    assert "channels of the log are 'x', 'y'" in fitted.err and "75 windows of 200 samples" in fitted.err
    return load("pump")


def test_a_log_gets_pythons_answers_however_it_is_read(run, pump, small_chunks):
    X, _ = log(list(TONES), 1130, seed=1)
    X.loc[2000:, "time"] += 60
    X.loc[2030:, "time"] += 60
    X.to_csv("today.csv", index=False)
    expected = OpenSetClassifier(window=200).fit(*log(each=3000)).decide(X)
    answers = run("predict pump today.csv --false-discovery-rate 0.1").table
    np.testing.assert_array_equal(answers["p_value"].astype(float), expected.p_value)
    assert answers["alarm"].eq("true").tolist() == pump.alarms(X).tolist()
    assert set(answers["prediction"][2000:2030]) == {"unknown"} and len(answers) == len(X)
    X.rename(columns=str.upper).to_csv("german.csv", index=False, sep=";", decimal=",")
    assert run("predict pump german.csv").table["p_value"].equals(answers["p_value"])


def test_a_log_larger_than_memory_is_learned_in_passes(run, pump, small_chunks, monkeypatch):
    monkeypatch.setattr(logs, "_HEAD_CELLS", 2000)
    monkeypatch.setattr(fitting, "IN_MEMORY_CELLS", 25_000)
    monkeypatch.setattr(fitting, "BATCH_CELLS", 10_000)
    run("fit pump.csv --label state --window 200 -o streamed")
    streamed, (X, y) = load("streamed"), log(list(TONES), seed=1)
    assert streamed.examples()["id"].tolist() == pump.examples()["id"].tolist()
    assert np.mean(streamed.predict(X) == np.where(y == "new", "unknown", y)) > 0.9


def test_no_window_spans_two_files(run):
    random = np.random.default_rng(0)
    for number in range(6):
        Path(folder := f"logs/{'ab'[number % 2]}").mkdir(parents=True, exist_ok=True)
        pd.DataFrame({"v": 100 * number + random.random(170)}).to_csv(f"{folder}/{number}.csv", index=False)
    run("fit logs --label-from-files --window 64 -o m")
    assert max(map(np.ptp, load("m").examples()["window"])) < 1
    for command in ("predict m logs", "explain m logs -o -"):
        p_values = run(command).table["p_value"].astype(float).to_numpy()
        alone = [load("m").decide(pd.read_csv(path)).p_value for path in sorted(Path("logs").glob("*/*"))]
        np.testing.assert_array_equal(p_values, np.concatenate(alone))


def test_the_loop_on_a_log(run, pump):
    write_log("today.csv", ["low", "new"], 4000, seed=1)
    assert "rows 4001 to 4200: unknown" in (explained := run("explain pump today.csv").out)
    assert "y: level from 3" in explained and run("explain pump today.csv --row 7").out.startswith("row 7: ")
    assert "Found 1 group" in run("discover pump today.csv -o groups.csv").err
    groups = pd.read_csv("groups.csv", dtype=str)
    groups.loc[groups["group"].first_valid_index(), "name"] = "whine"
    groups.to_csv("groups.csv", index=False)
    assert "windows by the names in 'name'" in run("learn pump groups.csv -o more").err
    write_log("later.csv", ["new"], seed=2)
    assert run("predict more later.csv").table["prediction"].eq("whine").mean() > 0.8
    run("forget more groups.csv -o less")
    assert run("predict less today.csv").out == run("predict pump today.csv").out
    run("examples more -o examples.csv")
    assert "4 classes" in run("fit examples.csv --label label -o again").err
    assert run("predict more examples.csv").table.eval("prediction == label").all()
    run("evaluate today.csv --model pump")
    assert "twisard_recognize_signal" in run("export pump -o pump.h").err
    write_log("recent.csv", seed=3)
    run("recalibrate pump recent.csv -o moved")
    assert load("moved").summary()["recalibrated"] and "rows" in run("monitor moved recent.csv").out


def test_a_logs_faults_name_their_line(run, pump):
    write_log("slow.csv", rate=500)
    run("predict pump slow.csv", fails="slow.csv, line 2, column 'time': the sample rate is not the model's")
    write_log("short.csv", ["low"], 50)
    run("predict pump short.csv", fails="windows of 200 samples")
    X, y = log(each=2000)
    X.assign(state=np.where(np.arange(len(y)) % 2000 < 1000, y, "")).to_csv("pauses.csv", index=False)
    assert "from 15 windows" in run("fit pauses.csv --label state --window 200 -o m").err
    assert "--window N" in run("fit pump.csv --label state --ignore x --ignore time -o m").err


def test_a_folder_of_sounds(run):
    random = np.random.default_rng(0)
    for folder, states in (("known", KNOWN), ("heard", TONES)):
        for state in states:
            Path(folder, state).mkdir(parents=True)
            for number, suffix in enumerate(["wav", "FLAC"] * 6):
                soundfile.write(f"{folder}/{state}/{number}.{suffix}", hum(state, 1500, random)[0] / 9, 8000)
    Path("known/notes.txt").write_text("recorded in May")
    assert "which are not sounds" in run("fit known -o m").err
    Path("heard/low/0.wav").write_bytes(b"RIFF")
    result = run("predict m heard")
    right = result.table["prediction"] == result.table["label"].replace("new", "unknown")
    assert right.mean() > 0.85 and "heard/low/0.wav is damaged" in result.err
    assert "Hz is" in run("explain m heard/new/1.FLAC").out
    assert "180 windows of 500 samples" in run("fit known --window 500 -o cut").err
    assert run("predict cut heard/new").table["prediction"].eq("unknown").all()


def test_a_column_of_signals_in_parquet_beside_another(run):
    X, y = windows(each=8)
    pd.DataFrame({"load": np.arange(24) % 5 / 2, "wave": X[:, 0].tolist(), "state": y}).to_parquet(
        "t.parquet"
    )
    assert "--signals COLUMN" in run("fit t.parquet --label state -o m").err
    run("fit t.parquet --label state --signals wave -o m")
    run("predict m t.parquet -o answers.csv")
    assert run("predict m answers.csv").table["prediction_2"].tolist() == y.tolist()


def test_a_log_with_no_labels_gets_a_first_model(run):
    log(["low", "high", "low"], 3000)[0].drop(columns="time").to_csv("new.csv", index=False)
    assert "--window 100 -o MODEL" in run("discover new.csv --window 100 -o groups.csv").err
    groups = pd.read_csv("groups.csv", dtype=str)
    groups.loc[[0, 4000, 7000], "name"] = ["low", "high", "low"]
    groups.loc[1000:1049, "group"] = None
    groups.to_csv("groups.csv", index=False)
    run("fit groups.csv --window 100 -o m")
    assert load("m").class_counts_.tolist() == [55, 19 + 38 + 59]


def test_a_column_of_short_lists_is_named(run):
    pd.DataFrame({"tags": [[1], [2]] * 10, "a": np.arange(20) % 7, "y": ["p", "q"] * 10}).to_parquet(
        "t.parquet"
    )
    assert "Left out 'tags' (signals)" in run("fit t.parquet --label y -o m").err
    run(
        "fit t.parquet --label y --ignore a -o m",
        fails="If column 'tags' holds no signals, leave it out with --ignore",
    )
