"""Corrections, spot checks, and the agreement of the page with the commands."""

import numpy as np
import pandas as pd

from tests.estimators.test_examples import more_words, sentences, words
from tests.server.parts import belt, records
from tests.traces import traces
from twisard import NoveltyDetector, OpenSetClassifier, load
from twisard.cli import main
from twisard.estimators.ram_model import fitted_state
from twisard.model import examples as examples_module

TODAY = records(bolt=100, nut=100, washer=60, spring=40)
JOB = "Are you hiring engineers at the moment?"
LISTS = ("loners", "doubtful", "unreadable", "unfit")


def all_listed(found):
    return sorted(
        [id for each in found["groups"] + found["recognised"] for id in each["ids"]]
        + [id for name in LISTS for id in found[name]]
    )


def test_feedback_teaches_replaces_and_counts_a_repeat_once(serve, path, known):
    client, trained = serve(review=True), known[0].iloc[0].to_dict()
    client.answers(washers := TODAY[200:205])
    body = {"rows": [*washers, trained, TODAY[-1]], "labels": ["washer"] * 5 + ["nut", "unknown"]}
    first, again = client.ok("/feedback", body), client.ok("/feedback", body)
    assert (first["new_classes"], again["new_classes"], again["ids"]) == (["washer"], [], first["ids"])
    assert load(path).examples().set_index("id").loc[first["ids"], "label"].tolist() == body["labels"]
    assert load(path).summary()["classes"] == {"bolt": 199, "nut": 201, "washer": 5}
    assert client.predictions(washers) == ["washer"] * 5 and client.ok("/review/groups")["n_waiting"] == 0
    for change in client.ok("/review/changes")["changes"]:
        client.undo(change["id"])
    assert load(path).summary()["classes"] == {"bolt": 200, "nut": 200}
    assert (
        set(load(path).examples()["origin"]) == {"learned"} and client.ok("/review/status")["n_waiting"] == 6
    )


def test_bad_feedback_changes_nothing(serve, path):
    client, before, row = serve(review=True, max_rows=3), path.read_bytes(), TODAY[0]
    for body, status, message in [
        ({"rows": [row]}, 422, "labels"),
        ({"rows": [row], "labels": []}, 422, "one label for each row"),
        ({"rows": [row], "labels": [None]}, 422, "a string or a number"),
        ({"rows": [row], "labels": ["Bolt"]}, 422, "spell them alike"),
        ({"rows": [row], "labels": ["\u200b"]}, 422, "a name"),
        ({"rows": [row, row], "labels": ["bolt", "nut"]}, 422, "labelled both"),
        ({"rows": [row, row | {"width": "wide"}], "labels": ["bolt"] * 2}, 422, "width"),
        ({"rows": [row] * 4, "labels": ["bolt"] * 4}, 413, "over 3 rows"),
    ]:
        reply = client.send("/feedback", body)
        assert reply.status == status and message in reply.json["error"], body
    assert client.ok("/feedback", {"rows": [], "labels": []})["ids"] == [] and path.read_bytes() == before
    assert len(client.ok("/feedback", {"rows": [row] * 3, "labels": ["bolt"] * 3})["ids"]) == 3


def test_feedback_speaks_each_models_labels(serve, known, path):
    X, y = known
    client = serve(OpenSetClassifier().fit(X, (y == "nut").astype(int)), review=True)
    assert client.ok("/feedback", {"rows": TODAY[200:203], "labels": [7, "7", -1]})["new_classes"] == [7]
    assert load(path).summary()["non_targeted_rows"] == 1
    path.unlink()
    client = serve(NoveltyDetector().fit(X), review=True)
    client.ok("/feedback", {"rows": [TODAY[200], X.iloc[0].to_dict()], "labels": ["known", "unknown"]})
    assert load(path).examples().query("origin == 'taught'")[["label", "copies"]].to_numpy().tolist() == [
        ["normal", 1],
        ["unknown", 0],
    ]
    assert load(path).class_counts_.tolist() == [400]


def test_spot_checks_are_a_fair_sample_and_show_the_error_rate(serve, confusable, path):
    client, table = serve(confusable, review=True, check_share=0.2), belt(3, bolt=300, nut=300, locknut=300)
    rows = table.drop(columns="part").assign(truth=table["part"]).to_dict("records")
    answers = np.array(client.predictions(rows))
    ids = client.ok("/review/checks")["ids"]
    shown = [
        row
        for start in range(0, len(ids), 100)
        for row in client.ok("/review/rows", {"ids": ids[start : start + 100]})["rows"]
    ]
    assert 140 < len(ids) < 220 and 0 < sum(row["check"]["answer"] is None for row in shown) < 25
    client.change("check", ids, names=[dict(row["all"])["truth"] for row in shown])
    assert len(fitted_state(load(path)).fair.unfair) == 0
    checked, named = client.ok("/review/overview")["checked"], answers != "unknown"
    assert checked["wrong"]["low"] < (answers != table["part"])[named].mean() < checked["wrong"]["high"]
    assert checked["rejected"]["low"] < 1 - named.mean() < checked["rejected"]["high"] < 0.15
    assert client.ok("/review/checks")["ids"] == []
    # A row that a person picked is learned, and doesn't calibrate.
    client.ok("/feedback", {"rows": records(9, bolt=1), "labels": ["bolt"]})
    assert len(fitted_state(load(path)).fair.unfair) == 1


def test_every_waiting_row_is_in_one_list_whatever_the_model_becomes(serve, path):
    client = serve(review=True, check_share=0)
    client.answers(TODAY)
    found = client.ok("/review/groups")
    ids, washers = all_listed(found), found["groups"][0]["ids"]
    client.change("learn", washers[:30], "washer")
    found = client.ok("/review/groups")
    assert all_listed(found) == sorted({*ids} - {*washers[:30]}) and found["n_waiting"] == len(ids) - 30
    taken = next(each["ids"] for each in found["recognised"] if each["label"] == "washer")
    client.change("learn", taken, "shim")
    assert load(path).summary()["classes"]["shim"] == len(taken) > 20


def test_a_discarded_row_that_comes_again_waits_again(serve):
    client = serve(review=True)
    client.answers(TODAY[200:203])
    client.change("discard", all_listed(client.ok("/review/groups")))
    client.answers(TODAY[200:201])
    [change] = client.ok("/review/changes")["changes"]
    assert (client.ok("/review/groups")["n_waiting"], change["n_rows"], change["n_left"]) == (1, 3, 2)


def test_junk_stays_junk_and_history_says_what_it_no_longer_lists(serve, monkeypatch):
    monkeypatch.setattr(examples_module, "MAX_CHANGES", 2)
    client = serve(review=True, queue_rows=60)
    client.answers(TODAY[200:260])
    client.change("reject", all_listed(client.ok("/review/groups")))
    for seed in (5, 6):
        client.answers(records(seed, spring=50))
        client.change("learn", all_listed(client.ok("/review/groups")), "spring")
    history = client.ok("/review/changes")
    assert (len(history["changes"]), history["n_older"]) == (2, 1)
    client.answers(TODAY[200:260] + records(7, washer=20))
    assert [(len(each["ids"]), each["is_marked"]) for each in client.ok("/review/groups")["groups"]] == [
        (20, True)
    ]


def test_a_fall_in_a_small_class_is_never_called_harmless(serve):
    table = belt(bolt=10, nut=10)
    client = serve(OpenSetClassifier(0.3).fit(table.drop(columns="part"), table["part"]), review=True)
    client.answers(records(4, locknut=30))
    proposal = {"action": "learn", "name": "twin", "ids": all_listed(client.ok("/review/groups"))}
    for each in client.ok("/review/preview", proposal)["classes"]:
        assert each["verdict"] in (
            ("worse", "may be worse") if each["after"] < each["before"] else ("too few rows",)
        )


def test_drift_is_not_forgotten_at_a_change_or_a_restart(serve):
    def seen(client):
        found = client.ok("/review/overview")
        return found["drift"]["verdict"], found["earlier_drift"] is not None

    client = serve(review=True)
    client.answers(records(washer=100))
    assert seen(client) == ("drift", False)
    client.change("learn", client.ok("/review/groups")["groups"][0]["ids"], "washer")
    client = serve(review=True)
    client.answers(records(2, bolt=20))
    assert seen(client) == ("too few rows", True)
    client.answers(records(3, bolt=150, nut=150, washer=50))
    assert seen(client) == ("none", False)
    client = serve(review=True)
    client.answers(records(2, bolt=6, spring=3))
    assert seen(client)[0] in ("signs", "drift")


def test_unreadable_text_is_not_reported_as_learned(serve, text_model, path):
    client, texts = serve(text_model, review=True), ["\U0001f4a9\U0001f4a9", "", JOB]
    client.answers(texts)
    found = client.ok("/review/groups")
    proposal = {"action": "learn", "name": "odd", "ids": all_listed(found)}
    assert len(found["unreadable"]) == client.ok("/review/preview", proposal)["n_skipped"] == 2
    assert client.change(**proposal)["n_rows"] == 1
    assert (
        "can be marked as junk"
        in client.send("/review/preview", proposal | {"ids": found["unreadable"]}).json["error"]
    )
    client.change("reject", found["unreadable"])
    client.answers(texts)
    assert client.ok("/review/groups")["n_waiting"] == 0 == load(path).summary()["non_targeted_rows"]
    assert (
        client.ok("/feedback", {"rows": [texts[0], "more cheese"], "labels": ["odd"] * 2})["ids"][0] is None
    )


def test_a_forgotten_message_is_in_no_file_and_never_returns(serve, text_model, path, tmp_path_factory):
    client, secret = serve(text_model, review=True), f"{JOB} I am Quackenbush."
    client.answers([secret])
    client.change("learn", all_listed(client.ok("/review/groups")), "odd")
    pd.DataFrame({"text": [secret], "label": "odd"}).to_csv(table := tmp_path_factory.mktemp("t") / "t.csv")
    assert main(["forget", str(path), str(table), "--label", "label", "-o", str(path)]) == 0
    assert client.ok("/review/changes")["changes"] == [] and client.ok("/review/groups")["n_waiting"] == 0
    assert not traces(path.parent, "quackenbush")


def test_erasing_in_python_reaches_the_queue_of_a_running_server(serve, text_model, messages, path):
    client, text = serve(text_model, review=True, check_share=1), messages["text"][0]
    client.answers([{"text": text.upper(), "name": "Quackenbush"}])
    assert client.ok("/review/checks")["ids"] and traces(path.parent, "quackenbush")
    model = load(path)
    model.erase(model.examples().query("text == @text")["id"]).save(path)
    assert not traces(path.parent, "quackenbush") and not traces(path.parent, text)


def test_waiting_rows_and_history_survive_another_embedder(serve, path):
    texts, labels = sentences(20)
    client = serve(
        OpenSetClassifier(embedder=words).fit(texts[:40], labels[:40]), review=True, embedder=words
    )
    rejected = np.array(texts[40:])[np.array(client.predictions(texts[40:])) == "unknown"].tolist()
    ids = all_listed(client.ok("/review/groups"))
    change = client.change("learn", ids[:10], "login")["change"]
    serve(embedder=words)
    load(path).refit(embedder=more_words).save(path)
    client = serve(review=True, embedder=more_words)
    found = client.ok("/review/groups")
    assert all_listed(found) == ids[10:] and found["unfit"] == []
    client.undo(change)
    client.change("learn", all_listed(client.ok("/review/groups")), "login")
    assert load(path, embedder=more_words).forget(rejected, ["login"] * len(rejected)).classes_.tolist() == [
        "bill",
        "ship",
    ]


def test_a_join_and_a_rename_are_undone(serve, path, model):
    client = serve(review=True)
    changes = (
        client.change("rename", name="Bolt", old="bolt"),
        client.change("rename", name="Bolt", old="nut"),
    )
    assert load(path).summary()["classes"] == {"Bolt": 400} and changes[1]["action"] == "join"
    for change in changes[::-1]:
        client.undo(change["change"])
    assert np.array_equal(load(path).decide(TODAY).score, model.decide(TODAY).score)
    assert set(load(path).examples()["origin"]) == {"learned"}


def test_photos_are_shown_wherever_the_server_starts(serve, draw, path, monkeypatch):
    monkeypatch.chdir(path.parent)
    names = [f"{number}.png" for number in range(8)]
    for name, kind in zip(names, ["dots", "stripes"] * 4, strict=True):
        path.with_name(name).write_bytes(draw(kind))
    model = OpenSetClassifier().fit(names, ["dots", "stripes"] * 4)
    monkeypatch.chdir("/")
    client = serve(model, review=True)
    client.upload({"ring.png": draw("ring")})
    [row] = client.ok("/review/rows", {"ids": all_listed(client.ok("/review/groups"))})["rows"]
    shown = client.ok("/review/examples", client.ok("/review/search", {"label": row["nearest"]}))["rows"]
    assert len(shown) == 4 and row["example"] in [each["cells"][0] for each in shown] and row["example"]


def test_drift_is_found_although_corrections_keep_coming(serve):
    client = serve(review=True)
    for seed in range(6):
        client.answers(records(seed + 20, bolt=3, washer=2))
        client.ok("/review/overview")
        if client.metrics()["twisard_drifted"]:
            break
        client.ok("/feedback", {"rows": records(seed + 40, nut=1), "labels": ["nut"]})
    assert seed > 0 and client.metrics()["twisard_drifted"]


def test_kinds_that_a_class_has_taken_in_are_listed_apart(serve):
    client = serve(review=True, check_share=0)
    client.answers(TODAY[200:])
    client.ok("/feedback", {"rows": records(7, washer=60, spring=60), "labels": ["other"] * 120})
    first, second, *_ = client.ok("/review/groups")["recognised"]
    assert first["label"] == second["label"] == "other" and max(first["ids"]) <= 60 < min(second["ids"])
