"""Signals, sounds and logs over HTTP, in the review queue, and on the page."""

import base64
import gzip
import io
import json

import numpy as np
import pandas as pd
import pytest
import soundfile
from playwright.sync_api import expect

from tests.server.browsing import look, name_it, press, visit
from tests.server.parts import eventually
from twisard import NoveltyDetector, OpenSetClassifier, load
from twisard.io.frames import Roles
from twisard.io.tables import Table
from twisard.server import traffic
from twisard.server.review import arrivals
from twisard.signals import cells
from twisard.storage import queue
from twisard.streaming.beginning import begin_without_labels

RATE, WINDOW = 8000, 128
PITCHES = {"hum": 300, "whine": 1200, "squeal": 3000}
"""No model knows the squeal."""
KNOWN = ["hum", "whine"] * 15


def tone(kind, length=800, seed=0, rate=RATE):
    random = np.random.default_rng([seed, PITCHES[kind]])
    turns = np.arange(length) * PITCHES[kind] / rate + random.random()
    return (0.3 * np.sin(2 * np.pi * turns) + random.normal(0, 0.02, length)).round(4)


def encoded(samples, rate=RATE, format="WAV"):
    soundfile.write(content := io.BytesIO(), samples, rate, format=format)
    return content.getvalue()


def sounds(kind, count):
    return {f"{kind} {seed}.wav": encoded(tone(kind, seed=100 + seed)) for seed in range(count)}


def url(content):
    return f"data:audio/ogg;codecs=vorbis;base64,{base64.b64encode(content).decode()}"


def pump(kind, length, seed=1):
    """A log whose shaft always hums."""
    channels = {"shaft": tone("hum", length, seed + 50), "housing": tone(kind, length, seed)}
    return pd.DataFrame({"time": np.arange(length) / RATE} | channels)


def windows(kind, count):
    return list(pump(kind, count * WINDOW)[["shaft", "housing"]].to_numpy().reshape(count, WINDOW, 2).mT)


@pytest.fixture(scope="module")
def sound_model():
    return OpenSetClassifier().fit([encoded(tone(kind, seed=at)) for at, kind in enumerate(KNOWN)], KNOWN)


@pytest.fixture(scope="module")
def log_model():
    log = pd.concat([pump("hum", 3000, 0), pump("whine", 3000, 7)])
    return OpenSetClassifier(window=WINDOW).fit(log, np.repeat(["hum", "whine"], 3000))


def p_values(answers):
    return pytest.approx([answer["p_value"] for answer in answers], rel=1e-6)


def waiting(client):
    client.ok("/review/groups")
    return [entry.id for entry in client.service.review.queue.waiting()]


def shown(client, ids):
    return client.ok("/review/examples" if isinstance(ids[0], str) else "/review/rows", {"ids": ids})["rows"]


def heard(client, id):
    return soundfile.read(io.BytesIO(client.send("/review/sound", {"id": id, "column": "x0"}).content))


def refused(reply, status, words):
    assert reply.status == status and words in reply.json["error"], reply.text[:300]
    return reply.json


def test_a_sound_gets_the_librarys_answer_in_every_form(serve, sound_model):
    client, files = serve(sound_model), sounds("hum", 1) | sounds("squeal", 1)
    files["fast.flac"] = encoded(tone("whine", 4410, rate=44100), 44100, "FLAC")
    expected = sound_model.decide(contents := list(files.values()))
    assert expected.label[:2].tolist() == ["hum", "unknown"]
    assert expected.p_value == p_values(client.upload(files).json["answers"])
    assert expected.p_value == p_values(client.answers(list(map(url, contents))))
    assert expected.p_value == p_values(
        client.answers([[base64.b64encode(one).decode()] for one in contents])
    )
    samples = soundfile.read(io.BytesIO(contents[0]))[0].tolist()
    forms = [samples, [samples], [[samples]], {"x0": samples}, json.dumps([samples])]
    assert [expected.p_value[0]] * 5 == p_values(client.answers(forms))
    assert client.predictions([None, []]) == ["unknown"] * 2


def test_a_bad_sound_is_named_and_no_path_is_opened(serve, sound_model, tmp_path):
    client, good = serve(sound_model), encoded(tone("hum"))
    (on_disk := tmp_path / "own.wav").write_bytes(good)
    for cell, words in [
        (str(on_disk), "Paths and addresses are not opened"),
        (url(bytes(on_disk)), "damaged"),
        (url(good[:30]), "damaged"),
        (url(cells.write_copy(tone("hum")[None], True)), "damaged"),
        (url(encoded(tone("hum"), 4000)), "4,000 Hz"),
        (url(encoded(tone("hum"), 1500 * RATE)), "too high"),
        (url(encoded(np.zeros((800, 3)))), "3 channels, and the model takes 1"),
        ([[1, 2, 3], [4, 5, 6]], "2 channels, and the model takes 1"),
        ([[1, 2, 3], [4]], "as many in each"),
        ([1, "a" * 1000, {}], "list of numbers"),
        ("[[1, 2", "list of numbers"),
        (1234, "list of samples"),
    ]:
        place = refused(client.send("/recognize", {"rows": [url(good), cell]}), 422, words)
        assert (place["row"], place["column"]) == (1, "x0")
    refused(client.send("/recognize", body=b"a\n1\n", content_type="text/csv"), 415, "multipart")


def test_the_samples_of_a_request_are_bounded_before_they_are_decoded(serve, sound_model, monkeypatch):
    client = serve(sound_model, max_megabytes=1, max_rows=20)
    monkeypatch.setattr(soundfile.SoundFile, "read", None)
    assert len(silence := encoded(np.zeros(300_000), format="FLAC")) < 2000
    assert refused(client.upload({"a": silence, "b": silence}), 413, "500,000 samples")["row"] == 1
    refused(client.upload({str(n): encoded([0.0], RATE + n) for n in range(9)}), 413, "8 sample rates")
    for cell in ([[0] * 70_000], json.dumps([[0] * 70_000])):
        refused(client.send("/recognize", {"rows": [cell]}), 413, "62,500 values")
    assert len(client.answers([[0] * 60_000])) == 1


def test_each_row_of_a_log_gets_the_answer_of_its_window(serve, log_model):
    client = serve(log_model, review=True, check_share=0, max_rows=10)
    log = pd.concat([pump("hum", 300), pump("squeal", 256), pump("whine", 10)], ignore_index=True)
    log.loc[5, "shaft"] = np.nan
    expected, records = log_model.decide(log), json.loads(log.to_json(orient="records"))
    answers = client.answers(records, "?explain=2")
    assert [each["prediction"] for each in answers] == expected.label.tolist()
    assert expected.p_value == p_values(answers)
    reason = answers[400]["reasons"][0]
    assert reason["channel"] == "housing" and reason["feature"] in reason["text"]
    bands = [each["band"] for each in client.answers(records[300:428], "?explain=5")[0]["reasons"]]
    assert any(band and band[0] < PITCHES["squeal"] < band[1] for band in bands)
    assert client.metrics()["twisard_rows_total"] == 3 + 2 + 1 + 1
    assert client.ok("/review/overview")["drift"]["rows"] <= 7
    starts = [dict(row["all"])["first row"] for row in shown(client, waiting(client))]
    assert starts[-3:] == ["300", "428", "556"]

    assert expected.p_value == p_values(client.answers([list(each.values()) for each in records]))
    european = log[["housing", "time", "shaft"]].to_csv(index=False, sep=";", decimal=",").encode("utf-16")
    assert expected.p_value == p_values(client.upload({"today.csv": european}).json["answers"])
    plain = client.send("/recognize", body=log.to_csv(index=False), content_type="text/csv")
    assert expected.p_value == p_values(plain.json["answers"])
    untimed = log.drop(columns="time")
    assert log_model.decide(untimed).p_value == p_values(
        client.upload({"a": untimed.to_csv().encode()}).json["answers"]
    )
    window = log[["shaft", "housing"]][300:428].to_numpy().T.tolist()
    assert [expected.p_value[300]] * 2 == p_values(client.answers([window, {"window": window}]))
    assert client.predictions([{"window": None}]) == ["unknown"]


def test_a_model_of_recordings_tells_a_sound_from_its_samples(serve):
    recordings = [encoded(tone(kind, seed=at)) for at, kind in enumerate(KNOWN)]
    client, sound = serve(model := OpenSetClassifier(window=256).fit(recordings, KNOWN)), encoded(tone("hum"))
    whole, text = model.decide([sound]).p_value, base64.b64encode(sound).decode()
    for row in (text, [text], {"x0": text}):
        assert whole == p_values(client.answers([row]))
    assert whole == p_values(client.upload({"blob": sound}).json["answers"])
    for rows in (samples := tone("hum").tolist(), [{"x0": each} for each in samples]):
        assert model.decide(tone("hum")[:, None]).p_value == p_values(client.answers(rows))


def test_the_gaps_that_a_logs_rows_leave_out_count_as_values(serve):
    log = pd.DataFrame({f"sensor {at}": tone("hum", 500, at) for at in range(8)})
    client = serve(NoveltyDetector(window=16).fit(log), max_megabytes=1, max_rows=5)
    refused(client.send("/recognize", {"rows": [log.iloc[0].to_dict(), *[{}] * 9000]}), 413, "62,500 values")


def test_a_bad_or_long_log_is_refused(serve, log_model):
    client = serve(log_model, max_rows=5, max_megabytes=1)
    records = (log := pump("hum", 200)).to_dict("records")

    def post(rows, options=""):
        return client.send(f"/recognize{options}", {"rows": rows})

    refused(post(records[:63]), 422, "at most 63 rows")
    refused(post(log.drop(columns="shaft").to_dict("records")), 422, "shaft")
    refused(post(log.assign(time=log["time"] * 2).to_dict("records")), 422, "sample rate")
    for cell in ("loud", [1]):
        assert refused(post([*records, records[0] | {"shaft": cell}]), 422, "shaft")["row"] == 200
    assert refused(post([*records, [1, 2]]), 422, "list of 3 values")["row"] == 200
    refused(post(records * 3), 413, "5 windows")
    refused(post([windows("hum", 1)[0].tolist()] * 6), 413, "5 rows")
    refused(post([[0, 0, 0]] * 10_001), 413, "10,000 rows")
    refused(post(records, "?explain=33"), 413, "100 rows of a log")
    text = log.to_csv(index=False).encode()
    refused(client.upload({"a.csv": text + b"1,2,loud\n"}), 422, "a.csv, line 202")
    refused(client.upload({"a.csv": b""}), 422, "a.csv")
    refused(client.upload({"a.csv": b"window,take\nown.wav,1\n"}), 422, "must be a log")
    for content in (gzip.compress(text), log.to_parquet(), json.dumps(records).encode()):
        refused(client.upload({"a.csv": content}), 415, "plain CSV")


def test_feedback_teaches_the_windows_of_a_log_and_uploaded_files(serve, log_model, path):
    client, log = serve(log_model, review=True), pump("squeal", 20 * WINDOW)
    labels = ["squeal"] * 2000 + ["unknown"] * 550 + ["hum"] * 10
    taught = client.ok("/feedback", {"rows": log.to_dict("records"), "labels": labels})
    ids = taught["ids"]
    assert taught["new_classes"] == ["squeal"] and len(ids) == len(log) and ids[-10:] == [None] * 10
    assert len({*ids[:128]}) == 1 and {*ids[:2000]}.isdisjoint(ids[2000:])
    assert load(path).summary()["classes"]["squeal"] == 16
    files = {f"{kind}.csv": pump(kind, WINDOW, 9).to_csv(index=False).encode() for kind in ("hum", "squeal")}
    refused(client.upload(files, "/feedback"), 422, '"labels"')
    ids = client.upload(files, "/feedback", ["hum", "squeal"]).json["ids"]
    rows = [(row["source"], row["labels"]) for row in shown(client, ids[::WINDOW])]
    assert rows == [("hum.csv", ["hum"]), ("squeal.csv", ["squeal"])]


def test_the_description_has_an_example_that_works(serve, log_model):
    client = serve(log_model, review=True)
    described = client.ok("/openapi.json")
    schemas = described["components"]["schemas"]
    cell = schemas["Row"]["properties"]["window"]
    assert "'shaft'" in cell["description"] and schemas["Sample"]["required"] == ["shaft", "housing"]
    [answer] = client.answers([{"window": cell["examples"][0]}], "?explain=1")
    assert answer["reasons"][0]["value"] is not None
    assert (
        answer["reasons"][0].keys()
        <= schemas["Answer"]["properties"]["reasons"]["items"]["properties"].keys()
    )
    bodies = [
        described["paths"][each]["post"]["requestBody"]["content"] for each in ("/recognize", "/feedback")
    ]
    assert [[*each] for each in bodies] == [
        ["application/json", "multipart/form-data", "text/csv"],
        ["application/json", "multipart/form-data"],
    ]


def test_a_sound_lasts_through_the_whole_loop_until_it_is_erased(serve, sound_model, path):
    files = sounds("squeal", 12)
    original = soundfile.read(io.BytesIO(files["squeal 0.wav"]))[0]
    serve(sound_model, review=True, check_share=0).upload(files)
    client = serve(review=True, check_share=0)
    group, ids = client.ok("/review/groups")["groups"][0], waiting(client)
    assert group["contrasts"][0]["column"].startswith("the sound: ")
    first = next(row for row in shown(client, ids) if row["source"] == "squeal 0.wav")
    samples, rate = heard(client, first["id"])
    assert rate == RATE and samples == pytest.approx(original, abs=1e-3)
    known = first["cells"][0]["known"]
    pitch = np.abs(np.fft.rfft(heard(client, known["id"])[0])).argmax() * RATE / 800
    assert pitch == PITCHES[known["label"]] and known["label"] == first["nearest"]

    client.undo(client.change("learn", ids, "squeal")["change"])
    assert sorted(row["source"] for row in shown(client, waiting(client))) == sorted(files)
    client.change("learn", waiting(client), "squeal")
    client.change("relabel", name="hum", examples=[id := first["example_id"]])
    assert heard(client, id)[0] == pytest.approx(original, abs=1e-3)
    assert shown(client, [id])[0]["cells"][0]["known"]["id"] != id

    def holders():
        piece = original.astype("<f2").tobytes()
        traces = [piece[:90], *(base64.b64encode(piece[at : at + 90]) for at in range(3))]
        return [
            file.name for file in path.parent.iterdir() if any(each in file.read_bytes() for each in traces)
        ]

    assert holders()
    client.change("erase", examples=[id])
    assert not holders()
    refused(client.send("/review/sound", {"id": id, "column": "x0"}), 409, "gone")


def test_an_outline_has_each_extreme_and_gap_on_the_scale_of_both_signals(serve, log_model):
    client, signal = serve(log_model, review=True), np.array([tone("hum", 2560), tone("squeal", 2560)])
    signal[1, 1234], signal[1, 2000:2020] = 5, np.nan
    client.answers([np.where(np.isnan(signal), None, signal).tolist()])
    [id] = waiting(client)
    sketch = shown(client, [id])[0]["cells"][0]
    assert [each["name"] for each in sketch["channels"]] == ["shaft", "housing"]
    housing = sketch["channels"][1]
    low, high, steps = float(housing["low"]), float(housing["high"]), signal[1].reshape(256, 10)
    own, known = (
        np.array(housing[side], float) / sketch["n_levels"] * (high - low) + low for side in ("own", "known")
    )
    assert high == 5 and housing["is_odd"]
    np.testing.assert_allclose(own, [steps.min(axis=1), steps.max(axis=1)], atol=0.015)
    assert known.shape == (2, 13) and 0.25 < known.max() < 0.4
    detail = client.ok("/review/signal", {"id": id, "column": "window"})
    spectrum = next(each["own"] for each in detail["spectra"] if each["name"] == "housing")
    assert (np.argmax(spectrum) + 1) / len(spectrum) * detail["rate"] / 2 == pytest.approx(PITCHES["squeal"])
    refused(client.send("/review/sound", {"id": id, "column": "window"}), 404, "no sound")


def test_the_queue_bounds_its_bytes_and_keeps_the_beginning_of_a_long_sound(serve, sound_model, monkeypatch):
    client, long = serve(sound_model, review=True, check_share=0), tone("squeal", 2**20 + 1000)
    client.upload({"long.wav": encoded(long)})
    [row] = shown(client, waiting(client))
    assert row["cells"][0]["own"] == {"n_samples": 2**20, "is_cut": True}
    np.testing.assert_allclose(heard(client, row["id"])[0], long[: 2**20], atol=1e-3)
    monkeypatch.setattr(queue, "_MAX_BYTES", 15_000)
    client.upload(sounds("squeal", 6))
    assert [row["source"] for row in shown(client, waiting(client))] == [f"squeal {n}.wav" for n in (3, 4, 5)]


def test_waiting_sounds_are_converted_for_the_next_model_or_set_aside(serve, sound_model, log_model):
    serve(sound_model, review=True, check_share=0).upload(sounds("squeal", 2))
    slow = [encoded(tone(kind, 700, at, 7000), 7000) for at, kind in enumerate(KNOWN)]
    client = serve(OpenSetClassifier().fit(slow, KNOWN), review=True)
    samples, rate = heard(client, waiting(client)[0])
    assert (len(samples), rate) == (700, 7000)
    assert np.abs(np.fft.rfft(samples)).argmax() * 10 == PITCHES["squeal"]
    two_channels = NoveltyDetector().fit(np.array(windows("hum", 30)))
    assert len(serve(two_channels, review=True).ok("/review/groups")["unfit"]) == 2


def fill(client, source):
    service = client.service
    traffic.queue_table(Table(source), service.file.served, service.traffic, service.review.queue)


def test_a_log_or_a_table_of_windows_fills_the_queue(serve, log_model, tmp_path):
    client = serve(log_model, review=True, check_share=0)
    pump("squeal", 300).to_csv(log := tmp_path / "log.csv", index=False)
    cut = pd.DataFrame({"window": [each.tolist() for each in windows("squeal", 3)], "take": [*"abc"]})
    cut.to_parquet(table := tmp_path / "cut.parquet")
    fill(client, log)
    fill(client, table)
    rows = shown(client, waiting(client))
    assert client.metrics()["twisard_rows_total"] == 6
    assert [row["copies"] for row in rows] == [2, 2, 1, 1]  # The two files begin with the same windows.
    assert [row["source"] for row in rows[:3]] == [f"{log}, line {line}" for line in (2, 130, 174)]
    assert [row["all"][1] for row in rows[2:]] == [["time", "0.0215"], ["take", "c"]]
    assert all(row["cells"][0]["own"]["n_samples"] == WINDOW and row["cells"][0]["known"] for row in rows)


def test_a_folder_of_sounds_begins_a_new_model(serve, monkeypatch, tmp_path):
    (folder := tmp_path / "tonight").mkdir()
    for name, content in (sounds("squeal", 3) | {"torn.wav": b"RIFF"}).items():
        (folder / name).write_bytes(content)
    begin_without_labels(model := OpenSetClassifier(), Table(folder), Roles())
    client = serve(model, review=True, check_share=0)
    monkeypatch.setattr(arrivals, "MAX_SIGNAL_BYTES", 1000)
    with pytest.warns(UserWarning, match="torn.wav"):
        fill(client, folder)
    for name in ("squeal 0.wav", "squeal 2.wav"):  # Only the first had room for a copy.
        (folder / name).unlink()
    ids = waiting(client)
    signals = [row["cells"][0] for row in shown(client, ids)]
    assert [bool(each["own"]) for each in signals] == [True, True, False, False]
    assert [each["is_missing"] for each in signals] == [False, False, False, True]
    client.change("learn", ids, "squeal")
    assert client.service.file.served.model.summary()["classes"] == {"squeal": 3}


def test_a_signal_beside_other_columns(serve):
    def rows(kinds):
        return [{"load": at % 3 / 2, "wave": [tone(kind, 200, at).tolist()]} for at, kind in enumerate(kinds)]

    model = OpenSetClassifier(signals=["wave"]).fit(pd.DataFrame(rows(KNOWN)), KNOWN)
    client, new = serve(model, review=True, check_share=0), rows(["squeal"] * 2)
    assert model.decide(pd.DataFrame(new)).p_value == p_values(client.answers([new[0], [*new[1].values()]]))
    load_, wave = shown(client, waiting(client))[1]["cells"]
    assert load_ == "0.5" and wave["channels"][0]["name"] == "wave" and wave["reasons"]
    client.answers([{"load": 99, "wave": None}])
    assert shown(client, waiting(client))[-1]["cells"][1]["is_missing"]
    refused(client.upload(sounds("hum", 1)), 415, "send JSON")


def test_the_page_draws_sounds_and_plays_them_by_keyboard(page, serve, sound_model):
    client = serve(sound_model, review=True, check_share=0)
    client.upload(sounds("squeal", 12))
    n_rows = len(client.ok("/review/groups")["groups"][0]["ids"])
    # The sounds are looped, so that none ends while the test looks at it.
    page.add_init_script("""
        const start = AudioBufferSourceNode.prototype.start;
        AudioBufferSourceNode.prototype.start = function () {
          const samples = this.buffer.getChannelData(0);
          const nRises = samples.filter((each, at) => each > 0 && samples[at - 1] <= 0).length;
          (window.played ??= []).push({ pitch: nRises / this.buffer.duration });
          this.loop = true;
          start.call(this);
        };""")
    visit(page, client)
    figure = page.locator(".signals figure").first
    expect(figure).to_contain_text("the sound: ")
    for whose in ("row 1", "the known one"):
        drawn = figure.get_by_role("img", name=f"the sound of {whose}")
        assert drawn.locator("path").bounding_box()["height"] > drawn.bounding_box()["height"] / 2
    look(page, "sounds")

    page.get_by_label("Open row 1", exact=True).focus()
    for n_played, whose in enumerate(("row 1", "the known sound beside row 1"), 1):
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.get_by_label(f"Stop {whose}", exact=True)).to_be_focused()
        eventually(lambda n_played=n_played: page.evaluate("window.played?.length") == n_played)
    known = PITCHES[figure.locator(".side.known .name").inner_text()]
    assert page.evaluate("played.map(each => each.pitch)") == pytest.approx(
        [PITCHES["squeal"], known], rel=0.1
    )
    page.keyboard.press("Space")
    expect(page.get_by_role("button", name="Stop")).to_have_count(0)

    page.get_by_label("Open row 1", exact=True).click()
    expect(page.get_by_role("img", name="spectrum of the sound, from 0 to 4,000 Hz")).to_be_visible()
    look(page, "sound")
    press(page, "Close")
    name_it(page, "squeal")
    press(page, "Learn and save")
    expect(page.get_by_text(f"Learned {n_rows} rows as squeal")).to_be_visible()
    page.get_by_role("link", name="History").click()
    page.get_by_text("Its rows").click()
    expect(page.get_by_role("img", name="the sound of the known one")).to_have_count(n_rows)
    look(page, "sounds-history")
