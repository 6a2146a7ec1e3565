import asyncio
import base64
import json
import math

import numpy as np
import pandas as pd
import pytest

from tests.server.parts import belt, records
from twisard import LatentClassifier, NoveltyDetector, OpenSetClassifier, TWiSARD, WiSARD
from twisard.server.answers import Extras
from twisard.server.protocol import RequestRows

ROWS = records(bolt=5, nut=5, washer=3, spring=3)


def as_answers(model, rows):
    names = "prediction", "nearest", "p_value", "confidence"
    columns = (each.tolist() for each in (*model.recognize(rows), model.decide(rows).confidence))
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def test_answers_are_the_librarys_to_the_last_bit(serve, model):
    odd = [{"length": None}, {"width": math.nan}, {"weight": math.inf}, {"finish": None}, {"finish": " ZINC"}]
    rows, client = ROWS + [ROWS[0] | change for change in odd], serve()
    expected = as_answers(model, pd.DataFrame(rows))
    assert {"bolt", "nut", "unknown"} == {answer["prediction"] for answer in expected}
    assert client.answers(rows) == expected
    assert [client.answers([row])[0] for row in rows] == expected
    assert client.answers(rows * 40) == expected * 40  # too many to be batched
    assert client.answers([list(row.values()) for row in rows]) == expected
    loose = [{name.upper(): str(cell) for name, cell in row.items()} | {"id": [1]} for row in ROWS]
    assert client.answers(loose) == expected[: len(ROWS)]
    assert client.answers([]) == []


def test_explanations_and_candidates_come_on_request(serve, model):
    answers = serve().answers(ROWS, "?explain=2&candidates=2")
    classes, p_values = model.candidates(ROWS, 2)
    assert [[each["class"] for each in answer["candidates"]] for answer in answers] == classes.tolist()
    assert [[each["p_value"] for each in answer["candidates"]] for answer in answers] == p_values.tolist()
    for answer, explanation in zip(answers, model.explain(ROWS, 2), strict=True):
        assert [
            (each["column"], each["value"], each["score"], each["text"]) for each in answer["reasons"]
        ] == [(reason.column, reason.value, reason.score, str(reason)) for reason in explanation.reasons]


@pytest.mark.parametrize("kind", [OpenSetClassifier, NoveltyDetector, TWiSARD, WiSARD, LatentClassifier])
def test_every_kind_of_model_is_served_from_arrays(serve, known, kind):
    model = kind().fit(known[0].iloc[:, :3].to_numpy(), (known[1] == "nut").to_numpy(int))
    rows, client = pd.DataFrame(ROWS).iloc[:, :3].to_numpy(), serve(model)
    expected = model.predict(rows).tolist()
    if kind is NoveltyDetector:
        expected = [{1: "known", -1: "unknown"}[label] for label in expected]
    assert client.predictions(rows.tolist()) == expected
    described = client.ok("/openapi.json")["components"]["schemas"]
    assert described["Row"]["required"] == ["x0", "x1", "x2"]
    assert described["Answer"]["required"] == list(client.answers(rows[:1].tolist())[0])
    reply = client.send("/recognize?candidates=2", {"rows": rows.tolist()})
    assert reply.status == (200 if kind is OpenSetClassifier else 422)


def test_times_and_numeric_categories_mean_the_same_in_any_company(serve):
    random = np.random.default_rng(0)
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 10**6, 200), "s")
    table = pd.DataFrame({"at": times, "gate": random.integers(1, 3, 200), "size": random.normal(size=200)})
    model = OpenSetClassifier(keep=["at"], categorical=["gate"]).fit(table, table["gate"].astype(str))
    rows = [
        {
            "at": at.timestamp() if number % 2 else str(at),
            "gate": (gate, f"{gate}", gate / 1)[number % 3],
            "size": size,
        }
        for number, (at, gate, size) in enumerate(table[:12].itertuples(index=False))
    ]
    client = serve(model)
    assert client.answers(rows) == as_answers(model, table[:12])
    assert client.send("/recognize", {"rows": [rows[0] | {"at": "noon"}]}).json["column"] == "at"


def test_a_bad_row_is_named_with_its_column(serve):
    client, good = serve(), ROWS[0]
    misspelt = {name.replace("width", "widht"): cell for name, cell in good.items()}
    for bad, column, words in [
        (good | {"width": "wide"}, "width", "'wide' is not a number"),
        (good | {"weight": [1]}, "weight", "one number or string"),
        (good | {"weight": 10**400}, "weight", "too large"),
        (good | {"finish": {}}, "finish", "one number or string"),
        (misspelt, "width", "did you mean 'widht'"),
        ([1, 2], None, "a list of 4 values"),
        ("bolt", None, "an object with 'length'"),
    ]:
        reply = client.send("/recognize", {"rows": [good, good, bad]})
        assert (reply.status, reply.json["row"], reply.json.get("column")) == (422, 2, column)
        assert words in reply.json["error"] and "row 2" in reply.json["error"]


def test_a_bad_request_says_what_is_wanted(serve):
    client, body = serve(), json.dumps({"rows": ROWS})
    for reply, status, words in [
        (client.send("/recognize", body=body[:-3]), 400, "not JSON"),
        (client.send("/recognize", body="[" * 5000), 400, "not JSON"),
        (client.send("/recognize", body=r'{"rows": ["\ud800"]}'), 400, "not JSON"),
        (client.send("/recognize", ROWS), 422, '{"rows": [...]}'),
        (client.send("/recognize", {"rows": ROWS, "explain": 1}), 422, "options in the address"),
        (client.send("/recognize?explain=yes", body=body), 422, "explain=3"),
        (client.send("/recognize?explian=1", body=body), 422, "no option 'explian'"),
        (client.send("/recognize", body=body, content_type="text/plain"), 415, "application/json"),
        (client.send("/recognize", body=body, content_type="multipart/form-data"), 400, "boundary"),
        (client.upload({"a.png": b"1"}), 415, "send JSON"),
        (client.send("/recognize"), 405, "Method"),
        (client.send("/review/groups"), 404, "Not Found"),
    ]:
        assert reply.status == status and words in reply.json["error"], reply


def test_requests_share_a_call_and_only_the_one_at_fault_fails(serve, model, monkeypatch):
    service, sizes = serve().service, []
    served, decide = service.file.served, service.file.served.model.decide

    def fussy(bound):
        sizes.append(len(bound.rows))
        if (bound.rows.block(0, sizes[-1]) == 666).any():
            raise ValueError("a fault that the checks missed")
        return decide(bound)

    async def together(rows):
        asked = (service.recognizer.answer(served, RequestRows([row]), Extras()) for row in rows)
        return await asyncio.gather(*asked, return_exceptions=True)

    monkeypatch.setattr(served.model, "decide", fussy)
    expected = [[answer] for answer in as_answers(model, ROWS)]
    assert asyncio.run(together(ROWS)) == expected and sizes == [len(ROWS)]
    failed, *others = asyncio.run(together([ROWS[0] | {"width": 666}, *ROWS]))
    assert isinstance(failed, ValueError) and others == expected


def test_the_description_has_the_models_columns_classes_and_limits(serve):
    described = serve(max_rows=7).ok("/openapi.json")
    schemas, operation = described["components"]["schemas"], described["paths"]["/recognize"]["post"]
    types = {name: cell["type"][0] for name, cell in schemas["Row"]["properties"].items()}
    assert types == {"length": "number", "width": "number", "weight": "number", "finish": "string"}
    assert schemas["Answer"]["properties"]["nearest"]["enum"] == ["bolt", "nut"]
    assert (
        operation["requestBody"]["content"]["application/json"]["schema"]["properties"]["rows"]["maxItems"]
        == 7
    )


def test_it_is_ready_only_once_warm(serve):
    client = serve(warm=False)
    assert [client.send("/health").status, client.send("/recognize", {"rows": ROWS}).status] == [503, 503]
    client.service.start()
    assert client.ok("/health")["status"] == "ready" and client.answers(ROWS)


def test_metrics_count_rows_and_requests_and_tell_of_drift(serve):
    client = serve()
    answers = client.predictions(records(bolt=100, nut=100))
    n_rejected = answers.count("unknown")
    client.send("/recognize", {"rows": [1]})
    figures = client.metrics()
    assert (figures["twisard_rows_total"], figures["twisard_rejected_rows_total"]) == (200, n_rejected)
    assert (figures["twisard_rejected_share"], figures["twisard_drifted"]) == (n_rejected / 200, 0)
    assert [figures[f'twisard_request_seconds_count{{status="{status}"}}'] for status in (200, 422)] == [1, 1]
    for name in ("bolt", "nut"):
        assert figures[f'twisard_class_rows_total{{class="{name}"}}'] == answers.count(name) > 0
    wider = belt(2, bolt=100, nut=100).eval("width = width * 1.5")
    client.answers(wider.to_dict("records"))
    figures = client.metrics()
    assert figures["twisard_drifted"] == figures['twisard_drifted_column{column="width"}'] == 1


def test_sentences(serve, text_model, messages):
    client, sentences = serve(text_model), [*messages["text"][-30::3], "", None]
    expected = as_answers(text_model, sentences)
    assert client.answers(sentences) == client.answers([{"text": each} for each in sentences]) == expected
    reason = client.answers(sentences[:1], "?explain=1")[0]["reasons"][0]
    assert reason["words"] == list(text_model.explain(sentences[:1])[0].reasons[0].words) != []
    assert "nearest examples" not in reason["text"]  # Training rows stay in the state, which isn't loaded.


def test_photos_come_as_bytes_and_never_as_paths(serve, photo_model, draw, tmp_path):
    client, photos = serve(photo_model), {"a.png": draw("dots"), "b.png": draw("ring")}
    expected = as_answers(photo_model, list(photos.values()))
    assert client.upload(photos).json["answers"] == expected
    assert client.answers([base64.encodebytes(photos["a.png"]).decode()]) == expected[:1]
    (on_disk := tmp_path / "own.png").write_bytes(photos["a.png"])
    for reply in (
        client.send("/recognize", {"rows": [None, str(on_disk)]}),
        client.send("/recognize", {"rows": [None, base64.b64encode(bytes(on_disk)).decode()]}),
        client.upload({"a.png": photos["a.png"], "cut.png": photos["b.png"][:200]}),
    ):
        assert (reply.status, reply.json["row"], reply.json["column"]) == (422, 1, "path")
