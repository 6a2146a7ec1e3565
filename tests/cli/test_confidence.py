"""Confidence, the bound on wrong answers, and a detector's suspect rows, on the command line."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from twisard import NoveltyDetector, load
from twisard.evaluation import evaluate

OLD = Path(__file__).parents[1] / "estimators" / "format_2"
BOUND = "--max-error-rate 0.05"


def table(seed, **counts):
    """Cats and lynxes overlap, and the others stand apart."""
    kinds = np.repeat(list(counts), list(counts.values()))
    centres = pd.Series(kinds).map({"cat": 0, "lynx": 0.7, "dog": 10, "emu": 40}).to_numpy()
    rows = centres[:, None] + np.random.default_rng(seed).normal(size=(len(kinds), 3))
    return pd.DataFrame(rows.round(3), columns=[*"abc"]).assign(kind=kinds)


@pytest.fixture
def bounded(run):
    """The model m, which has no bound, and the library's decision on new.csv under one."""
    table(0, cat=400, lynx=400, dog=400).to_csv("train.csv", index=False)
    (new := table(1, cat=300, lynx=300, dog=300, emu=20)).to_csv("new.csv", index=False)
    run("fit train.csv --label kind -o m")
    decision = load("m").set_params(max_error_rate=0.05).decide(new[[*"abc"]])
    assert decision.doubtful.mean() > 0.25
    return decision


def flags(column):
    return (column.str.lower() == "true").tolist()


def test_predict_writes_confidence_last_and_counts_doubtful_rows_apart(run, bounded):
    plain = run("predict m new.csv").table
    assert list(plain)[4:] == ["prediction", "nearest", "p_value", "confidence"]
    best = load("m").predict_proba(pd.read_csv("new.csv")[[*"abc"]]).max(axis=1)
    assert plain["confidence"].map(float).tolist() == pytest.approx(best)
    said, written = run(f"predict m new.csv {BOUND} -o out.csv").err, pd.read_csv("out.csv")
    assert written["prediction"].tolist() == bounded.label.tolist()
    assert written["doubtful"].tolist() == bounded.doubtful.tolist()
    n_unknown = (plain["prediction"] == "unknown").sum()
    assert said.startswith(
        f"{n_unknown} of 920 rows are of no known class. Another {bounded.doubtful.sum()} "
    )
    named = written.query("prediction != 'unknown' and kind != 'emu'")
    assert (named["prediction"] != named["kind"]).mean() < 0.08
    assert run(f"predict m - {BOUND}", stdin=b"a,b,c\n").out.endswith("p_value,confidence,doubtful\n")
    assert "920 rows" in run("learn m out.csv -o more").err


def test_the_alarm_keeps_its_place(run, bounded):
    written = run(f"predict m new.csv {BOUND} --false-discovery-rate 0.1").table
    assert list(written)[4:] == ["prediction", "nearest", "p_value", "alarm", "confidence", "doubtful"]
    assert flags(written["alarm"]) == load("m").alarms(pd.read_csv("new.csv")[[*"abc"]]).tolist()
    assert flags(written["doubtful"]) == bounded.doubtful.tolist()


def test_a_bound_does_not_make_predict_import_scikit_learn(run, bounded):
    words = f"predict m new.csv {BOUND} -o out.csv".split()
    code = f"import sys, twisard.cli; print(twisard.cli.main({words}), 'sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "0 False\n"


def test_fit_and_inspect_tell_what_a_bound_costs(run, bounded):
    said = run(f"fit train.csv --label kind {BOUND} -o b").err
    share = re.search(r"About ([\d.]+)% of known rows will fall short", said)
    assert float(share[1]) / 100 == pytest.approx(bounded.doubtful[:900].mean(), abs=0.06)
    assert share[0] in run("inspect b").out and "doubtful" not in run("inspect m").out
    assert run("predict b new.csv").table["prediction"].tolist() == bounded.label.tolist()
    assert "costs nothing" in run("fit train.csv --like m --max-error-rate 0.5 -o c").err
    assert load("c").max_error_rate == 0.5


def test_export_takes_the_bound(run, bounded):
    run(f"export m {BOUND} -o command.h")
    run("export m -o plain.h")
    load("m").set_params(max_error_rate=0.05).export("library.h")
    assert Path("command.h").read_text() == Path("library.h").read_text() != Path("plain.h").read_text()


def test_explain_and_discover_take_no_doubtful_row_for_unknown(run, bounded):
    plain, strict = run("explain m new.csv"), run(f"explain m new.csv {BOUND}")
    assert strict.out == plain.out and f"Another {bounded.doubtful.sum()} are doubtful" in strict.err
    row = bounded.doubtful.argmax() + 1
    assert run(f"explain m new.csv {BOUND} --row {row}").out.startswith(f"row {row}: doubtful: familiar")
    written = run(f"explain m new.csv {BOUND} -o -").table
    assert flags(written["doubtful"]) == bounded.doubtful.tolist()
    assert set(written["why_1"][bounded.doubtful]) == {""}
    load("m").set_params(max_error_rate=0.05).save("b")
    assert run("discover b new.csv").out == run("discover m new.csv").out


def test_evaluate_shows_the_bounds_and_takes_its_own(run, bounded):
    rows = pd.read_csv("train.csv")
    result = evaluate(rows[[*"abc"]], rows["kind"], max_error_rate=0.03)
    command = "evaluate train.csv --label kind --max-error-rate 0.03"
    assert json.loads(run(f"{command} --json").out) == result.to_json()
    out = run(f"{command} --report r.html").out
    answered = f"{result.error_bounds()[3]['known_answered']:.1%}"
    assert re.search(rf"^3% \(chosen\) +{answered}", out, re.MULTILINE)
    assert f"3% (chosen)</td><td>{answered}" in Path("r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (f"fit train.csv {BOUND} -o x", "needs --label"),
        (f"fit train.csv --label kind --method twisard {BOUND} -o x", "needs --method open-set"),
        (f"evaluate train.csv {BOUND}", "--max-error-rate needs labels"),
        ("fit train.csv --label kind --max-error-rate 0 -o x", "--max-error-rate must be a share"),
        ("predict m new.csv --max-error-rate 2", "--max-error-rate must be a share"),
    ],
)
def test_a_bound_that_makes_no_sense_is_refused(run, model, command, cause):
    run(command, fails=cause)


@pytest.mark.parametrize("command", ["predict", "explain", "export", "serve"])
@pytest.mark.parametrize(
    ("kind", "cause"),
    [("NoveltyDetector", "has no --max-error-rate"), ("TWiSARD", "TWiSARD"), ("OpenSetClassifier", "refit")],
)
def test_models_without_probabilities_refuse_a_bound(run, command, kind, cause):
    rest = {"export": ["-o", "m.h"], "serve": ["--check"]}.get(command, [OLD / "new_trees.csv"])
    assert run(f"{command} {BOUND}", OLD / f"{kind}.twisard", *rest, fails=cause).out == ""


def test_an_old_model_writes_the_columns_that_it_always_did(run):
    written = run("predict", OLD / "OpenSetClassifier.twisard", OLD / "new_trees.csv").table
    assert list(written)[-3:] == ["prediction", "nearest", "p_value"]


def test_fit_and_inspect_tell_of_suspect_rows_and_their_advice_works(run):
    dirty = table(0, cat=1000, dog=15).drop(columns="kind")
    dirty.to_csv("dirty.csv", index=False)
    words = f"Found {NoveltyDetector().fit(dirty).summary()['suspect_rows']} suspect training row"
    assert words in run("fit dirty.csv -o d").err and words in run("inspect d").out
    assert set(run("predict d dirty.csv").table["prediction"][1000:]) == {"unknown"}
    table(1, dog=100).drop(columns="kind").to_csv("more.csv", index=False)
    run("learn d more.csv -o d")
    assert (run("predict d dirty.csv").table["prediction"][1000:] == "known").mean() > 0.6
    dirty[:1000].to_csv("clean.csv", index=False)
    assert "suspect" not in run("fit clean.csv -o d").err
