import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from tests.server.parts import records
from twisard import NoveltyDetector, OpenSetClassifier, TWiSARD, WiSARD, load
from twisard.estimators import examples as examples_module
from twisard.io.tables import Table
from twisard.server.service import Service
from twisard.server.traffic import queue_table
from twisard.storage import queue as queue_module
from twisard.storage.queue import Queue

TODAY = records(bolt=100, nut=100, washer=60, spring=40)
WASHERS, SPRINGS = TODAY[200:260], TODAY[260:]


def groups(client):
    return client.ok("/review/groups")["groups"]


def sizes(client):
    return [len(group["ids"]) for group in groups(client)]


def learn_first(client, seen):
    proposal = {"action": "learn", "name": "washer", "ids": seen["groups"][0]["ids"]}
    return client.send("/review/changes", proposal | {"version": seen["version"]})


@pytest.fixture
def client(serve):
    client = serve(review=True)
    client.answers(TODAY)
    return client


def test_the_groups_are_those_of_discover_and_survive_a_restart(client, serve, model, path):
    found = model.discover(TODAY)
    assert sizes(client) == np.bincount(found[found >= 0]).tolist() == [60, 40]
    before = client.ok("/review/groups")
    assert len(before["loners"]) == (model.predict(TODAY) == "unknown").sum() - 100
    assert {file.stat().st_mode & 0o777 for file in path.parent.glob("*.review*")} == {0o600}
    client = serve(review=True)
    assert client.ok("/review/groups") == before
    row = client.ok("/review/rows", {"ids": before["groups"][0]["ids"][:1]})["rows"][0]
    assert row["nearest"] == "nut" and {"length", "width"} <= {each["column"] for each in row["odd"]}
    assert client.ok("/review/overview")["bars"][0]["n_rows"] == len(TODAY)


def test_false_rejections_alone_make_no_group(serve):
    client = serve(review=True)
    for seed in range(5, 9):
        client.answers(records(seed, bolt=500, nut=500))
    found = client.ok("/review/groups")
    assert found["groups"] == [] and len(found["loners"]) > 100


def test_learning_is_partial_fit_and_a_preview_changes_nothing(client, path, model):
    ids, untouched = sorted(groups(client)[0]["ids"]), path.read_bytes()
    preview = client.ok("/review/preview", {"action": "learn", "name": " washer ", "ids": ids[:50]})
    assert (preview["label"], preview["new"][0]["label"], path.read_bytes()) == (
        "washer",
        "washer",
        untouched,
    )
    assert {each["verdict"] for each in preview["classes"]} == {"no worse"}

    before = client.answers(TODAY)
    change = client.change("learn", ids[:50], "washer")["change"]
    expected = model.partial_fit(WASHERS[:50], ["washer"] * 50).recognize(TODAY)
    assert [each["p_value"] for each in client.answers(TODAY)] == expected.p_value.tolist()
    assert load(path).predict(TODAY).tolist() == expected.label.tolist()
    taken = {each["label"]: each["ids"] for each in preview["recognised"]}["washer"]
    assert taken == np.array(ids[50:])[expected.label[250:260] == "washer"].tolist() != []
    shown = {each["label"]: each["ids"] for each in client.ok("/review/groups")["recognised"]}
    assert sorted(shown["washer"]) == taken
    client.undo(change)
    assert client.answers(TODAY) == before and sizes(client) == [60, 40]


def test_the_preview_names_a_class_that_gets_worse(serve, model):
    client = serve(model.set_params(false_reject_rate=0.5), review=True)
    client.answers(records(nut=1000))
    found = client.ok("/review/groups")
    ids = found["loners"] + [id for group in found["groups"] for id in group["ids"]]
    preview = client.ok("/review/preview", {"action": "learn", "name": "twin", "ids": ids})
    assert [each["label"] for each in preview["classes"] if each["verdict"] == "worse"] == ["nut"]


def test_rows_join_a_known_class_and_names_are_checked(client, path):
    ids = groups(client)[0]["ids"]
    for name, words in [
        ("Nut", "spell them alike"),
        (" ", "a name"),
        ("a\nb", "one line"),
        ("Unknown", "rejected"),
        ("\u200d\u3164\u2800", "only invisible"),
    ]:
        reply = client.send("/review/preview", {"action": "learn", "name": name, "ids": ids})
        assert reply.status == 422 and words in reply.json["error"]
    for name, alike, has_invisible in [
        ("nuts", ["nut"], False),
        ("b\u043elt", ["bolt"], False),
        ("bo\u200blt", ["bolt"], True),
        ("washer", [], False),
    ]:
        new = client.ok("/review/preview", {"action": "learn", "name": name, "ids": ids})["new"]
        assert new == [{"label": name, "alike": alike, "has_invisible": has_invisible}]
    assert client.send("/review/preview", {"action": "learn", "name": "a", "ids": []}).status == 422
    client.change("learn", ids, "nut")
    assert load(path).summary()["classes"] == {"bolt": 200, "nut": 260}


def test_marking_discarding_and_undoing_in_any_order(client, path):
    before, (washers, springs) = client.answers(TODAY), groups(client)
    marked = client.change("reject", washers["ids"])["change"]
    discarded = client.change("discard", springs["ids"])["change"]
    assert load(path).summary()["non_targeted_rows"] == 60 and sizes(client) == []
    assert set(client.predictions(records(2, washer=30, spring=10))) == {"unknown"}
    assert [(len(each["ids"]), each["is_marked"]) for each in groups(client)] == [(10, False), (30, True)]
    client.undo(marked)
    client.undo(discarded)
    assert client.answers(TODAY) == before and sizes(client) == [90, 50]
    version = client.ok("/health")["model"]
    assert client.send(f"/review/changes/{marked}/undo", {"version": version}).status == 409


def test_two_reviewers_cannot_overwrite_each_other(client, path):
    seen = client.ok("/review/groups")
    washers, springs = (group["ids"] for group in seen["groups"])

    def learn(name, ids, version=seen["version"]):
        return client.send(
            "/review/changes", {"action": "learn", "name": name, "ids": ids, "version": version}
        )

    with ThreadPoolExecutor() as pool:
        assert sorted(reply.status for reply in pool.map(learn, "ab", [washers] * 2)) == [200, 409]
    assert "model has changed" in learn("c", springs).json["error"]
    assert "no longer wait" in learn("c", springs + washers[:1], client.ok("/health")["model"]).json["error"]
    assert len(load(path).classes_) == 3 and sizes(client) == [40]


def test_a_commands_update_is_not_saved_over(client, path, monkeypatch):
    seen, teach = client.ok("/review/groups"), examples_module.ExampleModel._teach

    def overtaken(self, *rows):
        with ThreadPoolExecutor() as elsewhere:
            elsewhere.submit(lambda: load(path).partial_fit(SPRINGS, ["spring"] * 40).save(path)).result()
        return teach(self, *rows)

    monkeypatch.setattr(OpenSetClassifier, "_teach", overtaken)
    assert learn_first(client, seen).status == 409
    assert load(path).classes_.tolist() == ["bolt", "nut", "spring"] and sizes(client) == [60]


def test_a_full_disk_loses_nothing(client, path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    seen, untouched = client.ok("/review/groups"), path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in learn_first(client, seen).json["error"]
    assert path.read_bytes() == untouched and client.ok("/review/groups") == seen
    monkeypatch.setattr(Queue, "add", full)
    assert set(client.predictions(WASHERS * 10)) == {"unknown"}
    assert client.metrics()["twisard_recording_failures_total"] == 1


def test_an_older_model_is_put_back_only_on_purpose(client, path, model):
    client.change("learn", groups(client)[0]["ids"], "washer")
    with pytest.raises(ValueError, match="holds 60 taught examples"):
        model.save(path)
    model.save(path, drop_taught=True)
    assert sizes(client) == [40] and client.ok("/review/changes")["changes"] == []


def test_the_servers_own_rate_is_not_saved(serve, path):
    client = serve(review=True, false_reject_rate=0.3)
    assert client.predictions(TODAY)[:200].count("unknown") > 30
    client.change("learn", groups(client)[0]["ids"], "washer")
    assert (load(path).false_reject_rate, client.ok("/review/overview")["rate"]) == (0.05, 0.3)


@pytest.mark.parametrize("kind", ["detector", "twisard", "numbers", "grouped", "growing"])
def test_other_models_learn_and_undo(serve, known, kind):
    X, y = known
    model, name, answer = {
        "detector": lambda: (NoveltyDetector().fit(X), "", "known"),
        "twisard": lambda: (TWiSARD().fit(X, y), "washer", "washer"),
        "numbers": lambda: (OpenSetClassifier().fit(X, (y == "nut").astype(int)), "7", 7),
        "grouped": lambda: (OpenSetClassifier().fit(X, y, groups=np.arange(400) % 9), "washer", "washer"),
        "growing": lambda: (OpenSetClassifier().partial_fit(X, y), "washer", "washer"),
    }[kind]()
    client = serve(model, review=True)
    before = client.predictions(WASHERS + SPRINGS)
    washers, springs = groups(client)
    changes = client.change("learn", washers["ids"], name), client.change("reject", springs["ids"])
    assert client.predictions(WASHERS + SPRINGS) == [answer] * 60 + before[60:]
    for change in changes:
        client.undo(change["change"])
    assert client.predictions(WASHERS + SPRINGS) == before


def test_without_its_state_a_model_shows_groups_and_refuses_to_learn(serve, path, known):
    path.with_name("parts.twisard.state").unlink()
    client = serve(review=True)
    client.answers(TODAY)
    found = client.ok("/review/groups")
    assert "parts.twisard.state is not there" in found["cannot_learn"]
    proposal = {"action": "learn", "name": "a", "ids": found["groups"][0]["ids"], "version": found["version"]}
    assert "state" in client.send("/review/changes", proposal).json["error"] and sizes(client) == [60, 40]
    client.change("discard", proposal["ids"])
    assert sizes(client) == [40]
    with pytest.raises(ValueError, match="no unknown rows to review"):
        serve(WiSARD().fit(*known), review=True)


def test_text_beside_numbers_is_learned_from_its_kept_vectors(serve, messages, path):
    table = messages.assign(size=np.random.default_rng(0).normal(size=len(messages)).round(2))
    train, jobs = table[table["split"] == "train"], table[table["intent"] == "job_application"]
    model = OpenSetClassifier(text=["text"]).fit(train[["text", "size"]], train["intent"])
    client, rows = serve(model, review=True), jobs[["text", "size"]].to_dict("records")
    rejected = [row for row, label in zip(rows, client.predictions(rows), strict=True) if label == "unknown"]
    found = client.ok("/review/groups")
    ids = found["loners"] + [id for group in found["groups"] for id in group["ids"]]
    shown = client.ok("/review/rows", {"ids": ids})["rows"]
    assert {row["cells"][0] for row in shown} == {row["text"] for row in rejected}
    client.change("learn", ids, "job")
    expected = model.partial_fit(rejected, ["job"] * len(rejected)).recognize(table[["text", "size"]])
    assert load(path).recognize(table[["text", "size"]]).p_value.tolist() == expected.p_value.tolist()


def test_a_file_with_times_photos_and_gaps_is_reviewed(serve, draw, path):
    random = np.random.default_rng(0)

    def table(kind, day):
        photos = [path.with_name(f"{kind}{number}.png") for number in range(12)]
        for photo in photos:
            photo.write_bytes(draw(kind))
        times = pd.Timestamp(day) + pd.to_timedelta(random.integers(0, 10**5, 12), "s")
        return pd.DataFrame({"at": times, "size": random.normal(size=12), "photo": list(map(str, photos))})

    model = OpenSetClassifier(keep=["at"], images=["photo"]).fit(table("dots", "2024-01-01"), ["dots"] * 12)
    new = table("ring", "2030-01-01")[:3]
    new.loc[1, "size"], new.loc[2, "photo"] = np.nan, None
    new.to_csv(file := path.with_name("new.csv"), index=False)
    service = (client := serve(model, review=True)).service
    queue_table(Table(file), service.file.served, service.traffic, service.review.queue)
    at, size, photo = zip(
        *(row["cells"] for row in client.ok("/review/rows", {"ids": [1, 2, 3]})["rows"]), strict=True
    )
    assert list(at) == list(map(str, new["at"])) and size[1] is photo[2] is None
    assert photo[0].startswith("data:image/jpeg;base64,")
    client.change("learn", [1, 2, 3], "ring")
    assert load(path).forget(new, ["ring"] * 3).classes_.tolist() == ["dots"]  # so they are the very rows


def test_the_queue_and_the_history_are_bounded(serve, monkeypatch):
    client = serve(review=True, queue_rows=50, check_share=0)
    client.answers(WASHERS + SPRINGS + SPRINGS[-1:] * 500)
    assert sizes(client) == [40, 10] and client.metrics()["twisard_waiting_rows"] == 50
    monkeypatch.setattr(queue_module, "MAX_CHANGES", 2)
    changes = [client.change("discard", [id])["change"] for id in groups(client)[0]["ids"][:3]]
    assert [each["id"] for each in client.ok("/review/changes")["changes"]] == changes[:0:-1]
    assert (
        client.service.review.queue.taken(changes[0]) == [] and client.ok("/review/changes")["n_older"] == 1
    )
    monkeypatch.setattr(queue_module, "_MAX_BYTES", 25_000)
    client.answers([row | {"finish": "x" * 10_000} for row in records(3, nut=5)])
    assert client.metrics()["twisard_waiting_rows"] == 2


def test_a_queue_is_not_shared_and_no_other_file_is_taken_for_one(client, path):
    with pytest.raises(ValueError, match="another server is using the queue"):
        Service(client.service.settings)
    with closing(sqlite3.connect(other := path.with_name("orders.db"))) as database:
        pd.DataFrame(TODAY).to_sql("orders", database)
    for file, words in [(other, "some other database"), (path, "not a database")]:
        content = file.read_bytes()
        with pytest.raises(ValueError, match=words):
            Queue(file, 10)
        assert file.read_bytes() == content
