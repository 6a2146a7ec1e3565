import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import twisard
from twisard.cli import main


def test_class_rates_reach_fit_predict_inspect_and_evaluate(run, animals):
    animals(n_each=300).to_csv("train.csv", index=False)
    animals(n_each=500, seed=1).to_csv("new.csv", index=False)
    run("fit train.csv --label kind --class-rate Cat=0.4 -o m")
    for option, loose in (("", "cat"), ("--class-rate dog=0.4", "dog")):
        rejected = run(f"predict m new.csv {option}").table.eval("no = prediction == 'unknown'")
        shares = rejected.groupby("kind")["no"].mean()
        assert 0.28 < shares.pop(loose) < 0.52 and shares.item() < 0.15
    assert "40%" in run("inspect m").out
    assert "(of 5%)" in run("evaluate train.csv --label kind --class-rate each").out
    assert "'cat' gets about" in run("predict m new.csv --class-rate cat=0.0001").err
    run("predict m new.csv --class-rate cow=0.1", fails="no class 'cow'")
    run("predict m new.csv --class-rate 0.1", fails="LABEL=RATE")
    run("predict m new.csv --class-rate cat=5", fails="shares from 0")
    run("fit train.csv --class-rate each -o d", fails="does not apply")


def test_predict_adds_alarms_also_from_a_pipe(run, model):
    result = run("predict m - --false-discovery-rate 0.1", stdin=Path("new.csv").read_bytes())
    alarms = result.table["alarm"].str.lower() == "true"
    assert np.array_equal(alarms, twisard.load("m").alarms(pd.read_csv("new.csv")))
    assert alarms[result.table["kind"] == "emu"].all() and "of the rows are new" in result.err
    run("predict m new.csv --false-discovery-rate 10", fails="--false-discovery-rate")


def test_drift_is_found_over_two_runs_and_mended(run, animals, capsys):
    name = "<i>weight</i>"
    for file, seed, gain in (("train", 0, 0), ("calm", 1, 0), ("heavy", 2, 400), ("later", 3, 400)):
        rows = (
            animals(n_each=200, seed=seed).sample(frac=1, random_state=seed).eval(f"weight = weight + {gain}")
        )
        rows.rename(columns={"weight": name}).to_csv(f"{file}.csv", index=False)
    run("fit train.csv --label kind -o m")
    assert "No drift" in run("monitor m calm.csv --state s").out
    assert main(["monitor", "m", "heavy.csv", "--state", "s", "--json", "--report", "r.html"]) == 3
    found = json.loads(capsys.readouterr().out)
    assert found["rows"] == 800 and 400 < found["alarm_row"] < 450 and list(found["columns"]) == [name]
    page = Path("r.html").read_text(encoding="utf-8")
    assert name not in page and "&lt;i&gt;weight" in page
    run("monitor m calm.csv --state s --false-alarm-chance 0.5", fails="--restart")
    run("monitor m calm.csv --state m.state --restart", fails="not a monitor's file")
    assert "400 recent rows" in run("recalibrate m heavy.csv -o m").err
    run("monitor m later.csv --state s", fails="--restart")
    assert "No drift" in run("monitor m later.csv --state s --restart").out
    pd.read_csv("later.csv").drop(columns="kind").to_csv("bare.csv", index=False)
    assert "nearest class" in run("recalibrate m bare.csv --no-learn -o m").err
    run("learn m calm.csv -o m")
    assert "400 recent rows" in run("inspect m").out


def test_two_monitors_on_one_state_lose_nothing(run, animals):
    animals(n_each=300).to_csv("train.csv", index=False)
    run("fit train.csv --label kind -o m")
    for seed in (1, 2):
        animals(n_each=20_000, seed=seed).to_csv(f"{seed}.csv", index=False)
    command = [sys.executable, "-m", "twisard", "monitor", "m", "--state", "s"]
    runs = [subprocess.Popen([*command, f"{seed}.csv"], stdout=subprocess.DEVNULL) for seed in (1, 2)]
    assert {each.wait(300) for each in runs} <= {0, 3}
    assert twisard.Monitor.load("s", twisard.load("m")).summary()["rows"] == 80_000


def test_fit_tells_how_good_the_model_is_as_python_does(run, animals):
    rows = animals(n_each=300).assign(season=lambda rows: 2020 + (rows["kind"] == "dog") + rows.index % 2)
    rows.to_csv("train.csv", index=False)
    said, notes = run("fit train.csv --label kind -o m").err, twisard.load("m").summary()["notes"]
    assert "right for 100.0% of held-out rows" in said and "would catch roughly" in said and len(notes) >= 6
    assert all(note.split(". ")[0] in said for note in notes)
    rows.assign(kind=rows["kind"].sample(frac=1, random_state=0).to_numpy()).to_csv("noise.csv", index=False)
    assert "no better than chance" in run("fit noise.csv --label kind -o m").err


def test_learning_rejected_rows_leaves_the_threshold_to_the_fair_ones(run, animals):
    animals(n_each=300).to_csv("train.csv", index=False)
    run("fit train.csv --label kind -o m")
    new = animals(n_each=1000, seed=1)
    new[~twisard.load("m").decide(new).accepted].to_csv("picked.csv", index=False)
    run("learn m picked.csv -o m")
    assert twisard.load("m").summary()["rows_learned_as_rejected"] == len(pd.read_csv("picked.csv")) > 20
