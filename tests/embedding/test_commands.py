"""The whole loop on the command line, on sentences and on photos, with the default models."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw

from twisard import load
from twisard.embedding.text import SentenceModel


def test_the_demo(run, sentences):
    out = run("demo text").out
    assert "model-labelled" in out and "unknown " in out and "reset_password " in out


@pytest.mark.parametrize("streamed", [False, True])
def test_the_loop_on_sentences(run, sentences, messages, monkeypatch, streamed):
    messages = messages.assign(ticket=[f"T{n}" for n in range(len(messages))])
    train, new = (messages[messages.split == part].drop(columns="split") for part in ("train", "test"))
    train.to_csv("train.csv", index=False)
    new.drop(columns="intent").to_csv("new.csv", index=False)
    embedded, embed = [], SentenceModel.run
    monkeypatch.setattr(
        SentenceModel, "run", lambda self, loads, n: embedded.extend(loads) or embed(self, loads, n)
    )
    if streamed:
        monkeypatch.setattr("twisard.streaming.fitting.IN_MEMORY_CELLS", 5000)
    assert "all-MiniLM-L6-v2" in run("fit train.csv --label intent -o m").err
    assert len(embedded) == len(train)

    answers, known = run("predict m new.csv").table["prediction"].to_numpy(), new.intent.isin(train.intent)
    assert (answers == new.intent)[known].mean() > 0.9
    assert "nearest examples: " in run("explain m new.csv --row 1").out
    assert "has the words" in run("discover m new.csv -o groups.csv").out
    groups = pd.read_csv("groups.csv")
    groups.assign(name=np.where(groups.group == 0, "other", "")).to_csv("groups.csv", index=False)
    run("learn m groups.csv -o more")
    assert (run("predict more new.csv").table["prediction"][groups.group == 0] == "other").all()
    run("forget more groups.csv -o less")
    assert (run("predict less new.csv").table["prediction"] == answers).all()
    new.to_csv("labelled.csv", index=False)
    run("fit labelled.csv --like m -o second")
    run("merge m second -o both")
    assert load("both").class_counts_.sum() == len(messages)
    assert "are caught as unknown" in run("evaluate train.csv --label intent").out
    run("predict m new.csv --embedder /no/such/folder", fails="is not a folder")


def test_text_beside_a_channel_is_used_and_an_embedder_takes_settings(run, sentences, messages):
    train = messages[messages.split == "train"].drop(columns="split")
    train.assign(channel=np.random.default_rng(0).choice(["mail", "chat"], 60)).to_csv("t.csv", index=False)
    options = f"--label intent --embedder {sentences.identity.name}?truncate_dim=32"
    run(f"fit t.csv {options} -o m")
    assert load("m").schema_.widths == (32,)
    assert "Left out" not in run(f"evaluate t.csv {options}").err


def draw(kind, path, random):
    picture = Image.new("RGB", (96, 96), "white")
    pen, shift = ImageDraw.Draw(picture), random.integers(-8, 9, 4)
    if kind == "ball":
        pen.ellipse((np.array([18, 18, 78, 78]) + shift).tolist(), "red")
    elif kind == "stripes":
        for top in range(shift[0], 96, 14 + shift[1] // 3):
            pen.rectangle([0, top, 96, top + 5], "blue")
    else:
        picture = Image.fromarray(random.integers(256, size=(96, 96, 3), dtype=np.uint8))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    picture.save(path)


def test_the_loop_on_photos(run, vision):
    random = np.random.default_rng(0)
    for number in range(6):
        for kind in ("ball", "stripes"):
            draw(kind, f"photos/{kind}/{number}.jpg", random)
    for number, kind in enumerate(["ball", "stripes", *["noise"] * 8]):
        draw(kind, f"today/{number}.png", random)
    Path("photos/notes.txt").write_text("taken on Monday")
    assert "passed over 'notes.txt'" in run("fit photos -o m").err
    answers = run("predict m today").table
    assert answers["path"].tolist() == [str(Path("today", f"{number}.png")) for number in range(10)]
    assert answers["prediction"].tolist() == ["ball", "stripes", *["unknown"] * 8]

    run("discover m today -o groups.csv")
    with Image.open("groups.csv.png") as sheet:
        assert np.asarray(sheet).std() > 10
    pd.read_csv("groups.csv").assign(name=lambda table: table.group.map({0: "snow"})).to_csv(
        "groups.csv", index=False
    )
    run("learn m groups.csv -o m")
    assert run("predict m today/5.png").table["prediction"].tolist() == ["snow"]

    listed = pd.DataFrame({"photo": [f"{kind}/{n}.jpg" for kind in ("ball", "stripes") for n in range(2)]})
    listed.assign(weight=[1, 2, 8, 9], kind=list("aabb")).to_csv("photos/list.csv", index=False)
    run("fit photos/list.csv --label kind --images photo -o mixed")
    assert load("mixed").schema_.fields == {"photo": "image", "weight": "number"}
    Path("today/2.png").write_bytes(b"not a photo")
    for number in range(4, 10):
        Path(f"today/{number}.png").unlink()
    whole = load("m").predict([f"today/{number}.png" for number in (0, 1, 3)]).tolist()
    for options in ("", "--false-discovery-rate 0.5"):
        done = run(f"predict m today {options}")
        assert done.err.count("2.png cannot be read") == 1
        assert done.table["prediction"].tolist() == [*whole[:2], "unknown", "snow"] and whole[1] == "stripes"
    draw("ball", "photos/loose.jpg", random)
    for stray in ("list.csv", "notes.txt"):
        Path("photos", stray).unlink()
    run("fit photos -o other", fails="loose.jpg")
    Path("photos/loose.jpg").rename("photos/ball/0.jpg").write_bytes(b"not a photo")
    run("learn m photos -o more", fails="0.jpg cannot be read")
