"""A help desk in Chromium: from messages with no labels to a served router, and through each correction."""

import pandas as pd
from playwright.sync_api import expect

from benchmarks.serving import started
from tests.server.browsing import look, name_it, press, undo, visit
from tests.server.parts import Client
from tests.traces import traces
from twisard import load
from twisard.cli import main

PRIVATE = "My parcel never came.\nI am Wilhelmina Quackenbush, of 5 Elm Road.\n\n" + "Please find it. " * 40
FOREIGN = "\U0001f4a9\U0001f4a9\U0001f4a9"


def go(page, view):
    page.get_by_role("link", name=view).click()
    expect(page.get_by_role("link", name=view)).to_have_attribute("aria-current", "page")
    expect(page.locator(".busy")).to_have_count(0)


def saved(page, button, words):
    press(page, button)
    expect(page.locator("#notice")).to_contain_text(words)
    expect(page.locator(".busy")).to_have_count(0)


def pick(page, name):
    page.get_by_role("toolbar").get_by_role("button", name=name).first.click()
    expect(page.locator(".busy")).to_have_count(0)


def search(page, words):
    page.get_by_label("Search the examples").fill(words)
    with page.expect_response("**/review/search"):
        press(page, "Search")
    expect(page.locator(".busy")).to_have_count(0)


def labels(path):
    frame = load(path).examples()
    return dict(zip(frame["text"], frame["label"], strict=True))


def test_a_desk_from_no_labels_through_each_correction(page, serve, messages, path):
    for file in path.parent.iterdir():
        file.unlink()
    truth = dict(zip(messages["text"], messages["intent"], strict=True))
    texts = [*messages[messages["split"] == "train"]["text"], FOREIGN]
    (inbox := path.parent / "inbox").mkdir()
    pd.DataFrame({"ticket": [f"T-{1000 + n}" for n in range(len(texts))], "text": texts}).to_csv(
        table := inbox / "old.csv", index=False
    )

    # The first day. Each group is named for most of its messages.
    with started("-m", "twisard", "review", "--new", path, table, "--port", 0) as server:
        client = Client(server.port, token=server.token)
        assert client.answers(texts[:1]) == [{"prediction": "unknown", "nearest": None, "p_value": 0}]
        visit(page, server)
        expect(page.get_by_text("The model has no classes yet")).to_be_visible()
        look(page, "desk-new")
        press(page, "Open row 1")
        expect(page.get_by_role("dialog")).to_contain_text("ticketT-10")
        press(page, "Close")
        for _ in range(6):
            if not page.get_by_role("button", name="Group 1").count():
                break
            pick(page, "Group 1")
            shown = page.locator(".sentences label bdi").all_inner_texts()
            name = pd.Series([truth[text] for text in shown]).mode()[0]
            for place, text in enumerate(shown, 1):
                page.get_by_label(f"Choose row {place}", exact=True).set_checked(truth[text] == name)
            name_it(page, name)
            saved(page, "Learn and save", f"as {name}. Saved.")
        pick(page, "Empty or unreadable")
        press(page, "Choose all")
        press(page, "Mark as junk…")
        saved(page, "Mark as junk", "Marked 1 row as junk")
    taught = labels(path)
    assert (
        taught.pop(FOREIGN) == "unknown" and taught.items() <= truth.items() and len({*taught.values()}) >= 4
    )
    first, second, third, *_ = pd.Series(taught).value_counts().index

    # It serves, and a program sends corrections.
    client = serve(review=True, check_share=1)
    new = messages[(messages["split"] == "test") & messages["intent"].isin(taught.values())]
    assert (client.predictions(new["text"].tolist()) == new["intent"]).mean() > 0.6
    reply = client.ok("/feedback", {"rows": [{"text": PRIVATE, "ticket": 77}], "labels": [first]})
    visit(page, client, "#checks")
    look(page, "desk-checks")
    shown = page.locator(".sentences label bdi").all_inner_texts()
    for place, text in enumerate(shown, 1):
        page.get_by_label(f"Class of row {place}", exact=True).fill(
            truth[text] if truth[text] in taught.values() else "unknown"
        )
    page.get_by_role("button", name="labels…").click()
    saved(page, "Save", f"Checked {len(shown)} rows")
    go(page, "Overview")
    expect(page.get_by_role("main")).to_contain_text("got a wrong one")
    look(page, "desk-overview")

    # Renaming, joining and splitting.
    visit(page, serve(review=True), "#classes")
    before = labels(path)
    pick(page, first)
    page.get_by_label(f"Rename {first}").fill("front desk")
    press(page, "Rename…")
    saved(page, "Rename", f"Renamed {first} to front desk")
    pick(page, second)
    look(page, "desk-classes")
    page.get_by_label(f"Rename {second}").fill(third)
    press(page, "Rename…")
    expect(page.get_by_role("dialog")).to_contain_text(f"Join {second} to {third}?")
    look(page, "desk-join")
    saved(page, "Join", "Joined")
    joined = {text: {first: "front desk", second: third}.get(label, label) for text, label in before.items()}
    assert labels(path) == joined

    visit(page, serve(review=True), "#classes")
    pick(page, third)
    press(page, "Split…")
    page.locator(".parts button").first.click()
    look(page, "desk-split")
    page.get_by_label("Move the chosen examples").fill("split off")
    press(page, "Move…")
    saved(page, "Move and save", "to split off. Saved.")
    parted = pd.Series({text: before[text] for text, label in labels(path).items() if label == "split off"})
    assert parted.value_counts(normalize=True).iloc[0] > 0.8 and len(parted) >= 5

    # A command's change shows on the page, and History still undoes the page's own.
    assert main(["rename", str(path), "split off", "parted"]) == 0
    visit(page, serve(review=True), "#history")
    expect(page.get_by_role("listitem").first).to_contain_text("to parted")
    look(page, "desk-history")
    undo(page)
    assert labels(path) == joined

    # Relabelling one message, and erasing it.
    go(page, "Classes")
    pick(page, "All examples")
    search(page, "quackenbush")
    press(page, "Open row 1")
    assert page.get_by_role("dialog").locator("dd").all_inner_texts()[:3] == [PRIVATE, "77", *reply["ids"]]
    look(page, "desk-row")
    press(page, "Close")
    page.get_by_label("Choose row 1", exact=True).check()
    page.get_by_label("Move the chosen examples").fill(third)
    press(page, "Move…")
    saved(page, "Move and save", "Moved 1 example")
    assert labels(path)[PRIVATE] == third and traces(path.parent, "quackenbush")
    page.get_by_label("Choose row 1", exact=True).check()
    press(page, "Erase…")
    expect(page.get_by_role("button", name="Cancel")).to_be_focused()
    look(page, "desk-erase")
    saved(page, "Erase for good", "Erased 1 example")
    assert not traces(path.parent, "quackenbush")
    joined.pop(PRIVATE)
    assert labels(path) == joined and serve().predictions([next(iter(taught))]) == [
        joined[next(iter(taught))]
    ]
