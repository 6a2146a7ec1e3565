"""twisard evaluate --model"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import twisard


def figures(run, command):
    return json.loads(run(f"evaluate {command} --json").out)


@pytest.mark.parametrize("method", ["open-set", "twisard", "wisard", "latent"])
def test_the_counts_are_those_of_the_models_own_answers(run, model, method):
    table = pd.read_csv("new.csv")
    table.loc[:4, "kind"], table.loc[115:, "kind"] = "dog", "Unknown"
    table.to_csv("new.csv", index=False)
    run(f"fit train.csv --label kind --method {method} -o m")
    decision, is_known = twisard.load("m").decide(table), table["kind"].isin(["cat", "dog"])
    right, rejected = decision.label == table["kind"], ~decision.accepted
    (found,) = figures(run, "new.csv --model m -o wrong.csv")["models"]
    assert found["known"] == {
        "rows": 80,
        "right": right.sum(),
        "wrong": (is_known & ~right & ~rejected).sum(),
        "rejected": (is_known & rejected).sum(),
        "doubtful": 0,
    }
    caught = (~is_known & rejected).sum()
    assert found["unseen"] == {"rows": 40, "caught": caught, "missed": 40 - caught}
    assert found["accuracy"] == (right.sum() + caught) / 120
    assert len(pd.read_csv("wrong.csv")) == 120 - right.sum() - caught
    assert next(each for each in found["classes"] if each["label"] == "dog")["taken_for"] == "cat"


def test_two_models_are_compared_row_by_row(run, model, animals):
    animals("cat dog emu", seed=2).to_csv("more.csv", index=False)
    run("fit more.csv --label kind -o m2")
    table = pd.read_csv("new.csv")
    old, new = (twisard.load(path).predict(table) for path in ("m", "m2"))
    better, worse = (
        np.sum((old != new) & (new == table["kind"])),
        np.sum((old != new) & (old == table["kind"])),
    )
    found = figures(run, "new.csv --model m --model m2 -o changed.csv")["comparison"]
    assert (found["different"], found["better"], found["worse"]) == (np.sum(old != new), better, worse)
    assert found["p_value"] == pytest.approx(2 * binom.cdf(worse, better + worse, 0.5), abs=0)
    changed = pd.read_csv("changed.csv")
    assert changed["weight"].tolist() == table["weight"][old != new].tolist()
    assert changed["new_answer"].tolist() == new[old != new].tolist()
    shown = " ".join(run("evaluate new.csv --model m2 --model m").out.split())
    assert "more than chance (p < 0.001): m2 is better" in shown and "These are the first 10" in shown
    assert "the same answer for every row" in run("evaluate new.csv --model m --model m").out


def test_a_table_of_many_chunks_counts_as_its_parts_do(run, model):
    Path("parts").mkdir()
    for part in range(3):
        pd.read_csv("new.csv").assign(part=part).to_csv(f"parts/{part}.csv", index=False)
    one, three = (figures(run, f"{table} --model m")["models"][0] for table in ("new.csv", "parts"))
    assert three["known"] == {outcome: 3 * n_rows for outcome, n_rows in one["known"].items()}


def test_learned_and_unlabelled_rows_are_told_of(run, model):
    table = pd.concat([pd.read_csv("train.csv")[:30], pd.read_csv("new.csv")[80:]], ignore_index=True)
    table.loc[60:, "kind"] = None
    table.to_csv("mixed.csv", index=False)
    notes = run("evaluate mixed.csv --model m").err
    assert "m has learned 30 of the 60 rows" in notes and "Skipped 10 rows with no label" in notes
    Path("m.state").unlink()
    assert figures(run, "mixed.csv --model m")["models"][0]["learned_rows"] is None


def test_the_rates_apply(run, model):
    usual, strict = (
        figures(run, f"new.csv --model m {option}")["models"][0]["known"]["rejected"]
        for option in ("", "--false-reject-rate 0.5")
    )
    assert usual < 15 and strict > 25


def test_a_detector_is_told_which_labels_are_normal(run, model):
    run("fit train.csv --ignore kind -o detector")
    run("evaluate new.csv --model detector", fails="needs a column of labels")
    run("evaluate new.csv --model detector --label kind", fails="with --known LABEL")
    run("evaluate new.csv --model detector --label kind --known cow", fails="no row is labelled 'cow'")
    detector, classifier = figures(run, "new.csv --model detector --model m --known cat --known dog")[
        "models"
    ]
    assert detector["unseen"] == classifier["unseen"] == {"rows": 40, "caught": 40, "missed": 0}
    assert detector["known"]["right"] == np.sum(twisard.load("detector").predict(pd.read_csv("new.csv")) == 1)


def test_classes_that_are_numbers_match_their_text(run, model):
    numbers, train, new = {"cat": 1, "dog": 2}, pd.read_csv("train.csv"), pd.read_csv("new.csv")
    twisard.OpenSetClassifier().fit(train.drop(columns="kind"), train["kind"].map(numbers)).save("numbers")
    new.replace({"cat": "1.0", "dog": "2"}).to_csv("numbers.csv", index=False)
    (found,) = figures(run, "numbers.csv --model numbers --label kind")["models"]
    assert found["known"]["right"] > 65 and found["unseen"]["caught"] == 40


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model m --compare", "--compare cannot be combined with --model"),
        ("--model m --seed 0", "--seed cannot be combined"),
        ("--model m --ignore colour", "--ignore cannot be combined"),
        ("--model m --model m --model m", "not 3 times"),
        ("--model m --label colour", "one of the model's inputs"),
        ("--model m --known cat", "is for a novelty detector"),
        ("--model m -o new.csv", "new.csv"),
        ("--label kind -o out.csv", "--output needs --model"),
    ],
)
def test_bad_options_are_refused(run, model, options, message):
    run(f"evaluate new.csv {options}", fails=message)
