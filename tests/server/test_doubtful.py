"""A server whose model has a bound on wrong answers."""

import copy
from pathlib import Path

import pandas as pd

from tests.server.parts import records
from twisard import load

TODAY = records(bolt=200, nut=200, locknut=200, washer=40)


def answer_schema(client):
    return client.ok("/openapi.json")["components"]["schemas"]["Answer"]


def test_answers_and_their_description_have_doubtful_only_with_a_bound(serve, confusable, path):
    expected = copy.deepcopy(confusable).set_params(max_error_rate=0.05).decide(TODAY)
    client = serve(confusable, max_error_rate=0.05)
    answers = pd.DataFrame(client.answers(TODAY))
    assert answers["doubtful"].tolist() == expected.doubtful.tolist() and expected.doubtful.any()
    assert answers["confidence"].tolist() == expected.confidence.tolist()
    assert answers["prediction"].tolist() == expected.label.tolist()
    assert answer_schema(client)["required"] == list(answers)
    client = serve()
    assert answer_schema(client)["required"] == list(client.answers(TODAY)[0]) == list(answers)[:-1]
    assert "twisard_doubtful_rows_total" not in client.metrics()


def test_a_model_without_probabilities_has_no_confidence(serve, path):
    old = Path(__file__).parents[1] / "estimators" / "format_2" / "OpenSetClassifier.twisard"
    path.write_bytes(old.read_bytes())
    client, fields = serve(), ["prediction", "nearest", "p_value"]
    assert list(client.answers([dict.fromkeys(load(old).schema_.columns)])[0]) == fields
    assert answer_schema(client)["required"] == fields


def test_a_bound_changes_nothing_that_counts_unknown_rows(serve, confusable, path):
    seen = []
    for bound in (None, 0.05):
        path.with_suffix(".twisard.review").unlink(missing_ok=True)
        client = serve(confusable, review=True, max_error_rate=bound)
        answers = [answer for row in TODAY[::2] for answer in client.answers([row])]
        answers += client.answers(TODAY[1::2])
        metrics, overview, found = (
            client.metrics(),
            client.ok("/review/overview"),
            client.ok("/review/groups"),
        )
        names = "rejected_rows_total", "rejected_share", "waiting_rows", "drift_evidence"
        charted = sum(bar["n_rejected"] for bar in overview["bars"])
        seen.append([*(metrics[f"twisard_{name}"] for name in names), charted, found["groups"]])
        serve()
    assert seen[0] == seen[1] and seen[0][0] == sum(answer["p_value"] <= 0.05 for answer in answers)
    n_doubtful = sum(answer["doubtful"] for answer in answers)
    assert metrics["twisard_doubtful_rows_total"] == overview["doubtful"]["n_rows"] == n_doubtful > 100


def test_waiting_rows_that_become_doubtful_are_in_no_group(serve, confusable, path):
    answers = serve(confusable, review=True, false_reject_rate=0.6).answers(TODAY)
    waits = [answer["prediction"] == "unknown" for answer in answers]
    now = copy.deepcopy(confusable).set_params(max_error_rate=0.05).decide(TODAY)
    client = serve(review=True, max_error_rate=0.05)
    found = client.ok("/review/groups")
    assert len(found["doubtful"]) == now.doubtful[waits].sum() > 20
    n_recognised = sum(len(each["ids"]) for each in found["recognised"])
    shown = len(found["loners"]) + sum(len(group["ids"]) for group in found["groups"])
    assert shown == (now.p_value <= 0.05).sum() == sum(waits) - len(found["doubtful"]) - n_recognised
    client.change("learn", found["groups"][0]["ids"], "washer")
    assert load(path).max_error_rate is None
    assert "doubtful" in client.answers(TODAY[:1])[0]
