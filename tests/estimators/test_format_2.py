"""Files that version 0.2.0 saved open whole, and give the answers that they gave then.

The files in ``format_2`` were written once, by that version. They must never be written again. For each
model, ``answers.json`` names the tables that it learned and the table that its answers are for.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.server.conftest import running
from twisard import Monitor, load
from twisard.server.settings import TOKEN_VARIABLE, Settings

FIXTURES = Path(__file__).parent / "format_2"


def recorded(name):
    return json.loads((FIXTURES / f"{name}.json").read_text())


ANSWERS = recorded("answers")
every_model = pytest.mark.parametrize("name", ANSWERS)
models_with_a_state = pytest.mark.parametrize(
    "name", [name for name in ANSWERS if name != "LatentClassifier"]
)


def table(name):
    return pd.read_csv(FIXTURES / f"{name}.csv")


def features(name):
    return table(name).drop(columns=["label", "plot"], errors="ignore")


def check_answers(model, name):
    record = ANSWERS[name]
    new = features(record["new"])
    decision = model.decide(new)
    # An embedder's last bits differ between processors, which can move a row's address in a few RAMs.
    tolerance = 0.05 if name == "text" else 0
    for field, values in record["decision"].items():
        if field in ("score", "p_value"):
            np.testing.assert_allclose(getattr(decision, field), np.array(values, float), 1e-12, tolerance)
        else:
            assert getattr(decision, field).tolist() == values, field
    if "matching" in record:
        np.testing.assert_allclose(model.matching(new), record["matching"], 0, tolerance)
    if "candidates" in record:
        candidates = model.candidates(new, 2)
        np.testing.assert_allclose(candidates.p_values, record["candidates"]["p_values"], 1e-12, tolerance)
        assert tolerance or candidates.classes.tolist() == record["candidates"]["classes"]


@every_model
@pytest.mark.parametrize("state", [True, False], ids=["with its state", "alone"])
def test_a_model_gives_the_answers_of_its_release(name, state, tmp_path):
    model = load(FIXTURES / f"{name}.twisard", state=state)
    check_answers(model, name)
    model.save(tmp_path / "again")
    check_answers(load(tmp_path / "again"), name)


@every_model
def test_a_model_describes_itself_and_explains_as_in_its_release(name):
    model, record = load(FIXTURES / f"{name}.twisard"), ANSWERS[name]
    summary = model.summary()
    assert {key: summary[key] for key in record["summary"]} == record["summary"]
    if "explained" in record:
        assert [list(each.columns) for each in model.explain(features(record["new"]), 1)] == record[
            "explained"
        ]


@models_with_a_state
@pytest.mark.filterwarnings("ignore:The change ends the recalibration")
def test_a_model_goes_on_learning_and_can_forget_all_its_rows(name):
    model, record = load(FIXTURES / f"{name}.twisard"), ANSWERS[name]
    extra, labels = features(record["new"])[:4], ["ash"] * 4
    model.partial_fit(extra, labels)
    assert (model.matching(extra)[:, 0] == 1).all() and len(model.predict(extra)) == 4
    model.forget(extra, labels)
    for learned in record["learned"]:
        groups = {"groups": table(learned)["plot"]} if name == "groups" else {}
        model.forget(features(learned), table(learned).get("label"), **groups)
    assert model.summary()["rows"] == 0


@pytest.mark.parametrize("state", [True, False], ids=["with its state", "alone"])
def test_a_monitor_resumes(state):
    model, record = load(FIXTURES / "OpenSetClassifier.twisard", state=state), recorded("monitor")
    monitor = Monitor.load(FIXTURES / "OpenSetClassifier.monitor", model)
    assert monitor.history() == {name: pytest.approx(values) for name, values in record["history"].items()}
    # The saved evidence is exact. Further rows add to it by today's bets, which allow for their classes.
    for found, expected, tolerance in (
        (monitor.summary(), record["summary"], 1e-6),
        (monitor.update(features("new_trees")).summary(), record["resumed"], 0.2),
    ):
        assert {key: found[key] for key in expected} == expected | {
            "evidence": pytest.approx(expected["evidence"], tolerance)
        }


def test_a_review_queue_opens_with_its_rows_and_its_history_can_be_undone(tmp_path, monkeypatch):
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)
    for path in FIXTURES.glob("reviewed.*"):
        shutil.copy(path, tmp_path)
    record, path = recorded("review"), tmp_path / "reviewed.twisard"
    assert load(path).predict(record["today"]).tolist() == record["answers"]
    with running(Settings(path, queue=tmp_path / "reviewed.twisard.review", jobs=1), warm=True) as client:
        history = client.ok("/review/changes")
        assert history["classes"] == record["classes"]
        for change, old in zip(history["changes"], record["changes"], strict=True):
            assert all(change[name] == old[name] for name in ("id", "action", "label", "time", "n_rows"))
            assert len(client.ok(f"/review/changes/{old['id']}")["ids"]) == old["n_rows"]
        ids = [row["id"] for row in record["waiting"]]
        shown = client.ok("/review/rows", {"ids": ids})["rows"]
        assert [{name: row[name] for name in record["waiting"][0]} for row in shown] == record["waiting"]
        assert client.ok("/review/overview")["bars"] == record["bars"]
        for change in record["changes"]:
            client.undo(change["id"])
        n_taken = sum(change["n_rows"] for change in record["changes"])
        assert client.ok("/review/status")["n_waiting"] == len(ids) + n_taken
    summary = load(path).summary()
    assert (summary["classes"], summary["non_targeted_rows"]) == ({"bolt": 80, "nut": 80}, 0)
