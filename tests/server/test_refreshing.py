"""Acknowledging a change without calibrating for it."""

import threading

import numpy as np
import pytest

from tests.server.parts import eventually, records
from twisard import load
from twisard.model.default.scorer import PValueScorer
from twisard.server.review import changes
from twisard.storage.pair import updating

TODAY = records(bolt=40, nut=40, washer=30)
ODD = TODAY[0] | {"length": 40.0, "width": 9.0, "weight": 13.3}


@pytest.fixture
def refreshes(monkeypatch):
    """A list that grows at each calibration. A refresh is put off however small the model, and for good."""
    calibrate, calls = PValueScorer.calibrate, []
    monkeypatch.setattr(PValueScorer, "calibrate", lambda *given: calls.append(1) or calibrate(*given))
    monkeypatch.setattr(changes, "_FEWEST_TO_PUT_OFF", 0)
    monkeypatch.setattr(changes, "_QUIET_SECONDS", 1e6)
    monkeypatch.setattr(changes, "_MOST_SECONDS_BEHIND", 1e6)
    return calls


def p_values(client):
    return [answer["p_value"] for answer in client.answers(TODAY)]


def correct(client):
    return client.ok("/feedback", {"rows": [ODD], "labels": ["bolt"]})


def test_a_previewed_change_is_saved_as_it_was_previewed(serve, path, refreshes):
    client = serve(review=True, check_share=0, false_reject_rate=0.2)
    client.answers(TODAY[80:])
    ids = client.ok("/review/groups")["groups"][0]["ids"]
    client.change("learn", ids[:20], "washer")
    assert len(refreshes) == 1 and load(path).false_reject_rate == 0.05
    assert p_values(client) == load(path, state=False).decide(TODAY).p_value.tolist()
    # Another change than the one that was last previewed is made as it is asked for.
    proposal = {"action": "learn", "ids": ids[20:22], "name": "shim"}
    version = client.ok("/review/preview", proposal)["version"]
    client.ok("/review/changes", proposal | {"ids": ids[22:25], "version": version})
    assert load(path).summary()["classes"]["shim"] == 3


def test_a_correction_is_saved_and_served_before_its_refresh(serve, path, refreshes):
    client = serve(review=True)
    assert client.predictions([ODD]) == ["unknown"]
    done = correct(client)
    assert client.predictions([ODD]) == ["bolt"] and client.ok("/review/overview")["n_waiting"] == 0
    shipped = load(path, state=False)
    assert p_values(client) == shipped.decide(TODAY).p_value.tolist() and not refreshes
    assert (shipped.summary()["rows_since_refresh"], shipped.summary()["rows"]) == (1, 401)

    # These are the files that a kill would leave. With its state, the model refreshes itself.
    expected = load(path).decide(TODAY).p_value.tolist()
    assert len(refreshes) == 1 and expected != p_values(client)
    client.service.review.refresh(at_once=True)
    assert p_values(client) == expected == load(path, state=False).decide(TODAY).p_value.tolist()
    assert client.ok("/health")["model"] != done["model"] == client.ok("/review/status")["version"]
    client.undo(client.ok("/review/changes")["changes"][0]["id"])
    assert client.predictions([ODD]) == ["unknown"]


def test_the_refresh_comes_when_the_changes_pause_and_when_the_server_stops(
    serve, path, refreshes, monkeypatch
):
    correct(serve(review=True))
    client = serve(review=True)
    assert load(path, state=False).summary()["rows_since_refresh"] == 0
    monkeypatch.setattr(changes, "_QUIET_SECONDS", 0)
    done = client.ok("/feedback", {"rows": TODAY[:1], "labels": ["bolt"]})
    eventually(lambda: client.service.file.served.refreshes)
    assert client.service.file.served.refreshes == done["model"]
    assert load(path, state=False).summary()["rows_since_refresh"] == 0


def test_a_refresh_does_not_thwart_a_command_and_another_correction_does(serve, path, refreshes):
    client = serve(review=True)
    correct(client)
    with updating(path, path):
        model = load(path).partial_fit(TODAY[:1], ["bolt"])
        (thread := threading.Thread(target=client.service.review.refresh, args=(True,))).start()
        thread.join()
        assert load(path, state=False).summary()["rows_since_refresh"] == 0
        model.save(path)
    client.ok("/feedback", {"rows": TODAY[1:2], "labels": ["bolt"]})
    with updating(path, path), pytest.raises(ValueError, match="changed by another"):
        model = load(path)
        client.ok("/feedback", {"rows": TODAY[2:3], "labels": ["bolt"]})
        model.save(path)
    assert np.array_equal(load(path).class_counts_, [204, 200])


def test_a_new_class_is_calibrated_before_it_is_acknowledged(serve, path, refreshes):
    serve(review=True).ok("/feedback", {"rows": TODAY[80:85], "labels": ["washer"] * 5})
    assert len(refreshes) == 1 and load(path, state=False).predict(TODAY[80:85]).tolist() == ["washer"] * 5
