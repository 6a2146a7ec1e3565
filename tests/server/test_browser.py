"""The review page in Chromium. With TWISARD_SCREENSHOTS set to a folder, each screen is saved there."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.serving import started
from tests.server.parts import Client, belt, records
from twisard import NoveltyDetector, OpenSetClassifier, load

TODAY = records(bolt=100, nut=100, washer=60, spring=40)
MARKUP = "<img src=x onerror=alert(1)> &amp; \u732b"
LOOPBACK = ("http://127.0.0.1:", "http://localhost:")
NARROW = {"width": 360, "height": 740}

expect.set_options(timeout=120_000)  # Kernels may have to be compiled, beside other tests.


@pytest.fixture(scope="module")
def browser():
    if (program := shutil.which("chromium")) is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser):
    """A tab that must end with no script error, no breach of its policy, and no request off loopback."""
    with browser.new_context(viewport={"width": 1180, "height": 760}) as context:
        context.set_default_timeout(120_000)
        faults = []
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("console", lambda note: "Security Policy" in note.text and faults.append(note.text))
        context.on("request", lambda sent: sent.url.startswith(LOOPBACK) or faults.append(sent.url))
        yield context.new_page()
    assert faults == []


def look(page, name, settled=True):
    """Check that nothing sticks out sideways, on a wide screen and a narrow one."""
    if settled:
        expect(page.locator(".busy")).to_have_count(0)
    for suffix, size in (("-narrow", NARROW), ("", page.viewport_size)):
        page.set_viewport_size(size)
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
        if folder := os.environ.get("TWISARD_SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{name}{suffix}.png"))


def visit(page, server, view=""):
    page.goto(f"http://127.0.0.1:{server.port}/{view}")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def name_it(page, name):
    page.get_by_label("Name a new class").fill(name)
    press(page, "Learn…")
    expect(page.get_by_role("dialog")).to_contain_text("known class")


def undo_after_restart(page, client, path, predict, name):
    """A new server knows the class, until that is undone on its page."""
    assert predict(client).count(name) > len(predict(client)) / 2
    visit(page, client, "#history")
    expect(page.get_by_role("listitem")).to_contain_text(name)
    look(page, "history")
    press(page, "Undo")
    expect(page.get_by_text("No changes yet")).to_be_visible()
    assert name not in predict(client) and name not in load(path).classes_
    page.get_by_role("link", name="Unknowns").click()
    expect(page.get_by_role("heading", name="Group 1")).to_be_visible()


def test_a_table_by_keyboard_alone(page, serve, path):
    belt(1, bolt=100, nut=100, washer=60, spring=40).to_csv(table := path.with_name("today.csv"), index=False)

    def tab_to(locator, key="Tab"):
        for _ in range(20):
            page.keyboard.press(key)
            if locator.evaluate("node => node === document.activeElement"):
                return
        pytest.fail(f"the keyboard does not reach {locator}")

    with started("-m", "twisard", "review", path, table, "--port", 0) as server:
        visit(page, server)
        expect(page.get_by_role("checkbox")).to_have_count(24)
        expect(page.get_by_role("region", name="The group's rows").locator("mark").first).to_be_visible()
        look(page, "table")
        tab_to(page.get_by_role("button", name="60 rows nearest"))
        page.keyboard.press("ArrowDown")
        expect(page.get_by_text("40 of 40 rows chosen")).to_be_visible()
        page.keyboard.press("ArrowUp")
        tab_to(page.get_by_label("Choose row 2", exact=True))
        page.keyboard.press("Space")
        expect(page.get_by_text("59 of 60 rows chosen")).to_be_visible()
        tab_to(page.get_by_label("Name a new class"), "Shift+Tab")
        page.keyboard.type("washer\n")
        expect(page.get_by_role("button", name="Learn and save")).to_be_focused()
        expect(page.get_by_role("dialog")).to_contain_text("No known class gets clearly worse")
        look(page, "preview")
        page.keyboard.press("Enter")
        expect(page.get_by_text("Learned 59 rows as washer. Saved.")).to_be_visible()
        expect(page.get_by_role("heading", name="Group 1 is nearest to bolt")).to_be_focused()
        look(page, "learned")
    assert load(path).summary()["classes"]["washer"] == 59
    undo_after_restart(
        page, serve(review=True), path, lambda client: client.predictions(records(2, washer=20)), "washer"
    )


def test_sentences(page, serve, text_model, messages, path):
    text_model.save(path)
    new = messages[messages["intent"] == "job_application"]["text"].tolist()
    with started("-m", "twisard", "serve", path, "--review", "--port", 0) as server:
        assert Client(server.port).predictions(new).count("unknown") > len(new) / 2
        visit(page, server)
        first = page.get_by_role("listitem").first
        assert first.locator("label").inner_text() in new
        assert first.locator("q").inner_text() in messages[messages["split"] == "train"]["text"].tolist()
        words = page.locator("mark").all_inner_texts()
        assert words and "the" not in words
        look(page, "sentences")
        name_it(page, "jobs")
        press(page, "Learn and save")
        expect(page.get_by_text("as jobs. Saved.")).to_be_visible()
    undo_after_restart(page, serve(review=True), path, lambda client: client.predictions(new), "jobs")


def test_photos(page, serve, photo_model, draw, path):
    photo_model.save(path)
    (folder := path.with_name("today")).mkdir()
    for number in range(10):
        (folder / f"{number}.png").write_bytes(draw("ring"))
    with started("-m", "twisard", "review", path, folder, "--port", 0) as server:
        assert "10 of 10 rows are of no known class" in server.log.read_text()
        visit(page, server)
        pictures = page.get_by_role("listitem").first.get_by_role("img")
        expect(pictures).to_have_count(2)  # The photo, and one of its nearest class.
        for picture in pictures.all():
            expect(picture).to_have_js_property("naturalWidth", 224)
        look(page, "photos")
        name_it(page, "ring")
        press(page, "Learn and save")
        expect(page.get_by_text("as ring. Saved.")).to_be_visible()
    shutil.rmtree(folder)  # Undoing needs only what the queue kept.
    fresh = {f"{number}.png": draw("ring") for number in range(3)}
    undo_after_restart(
        page,
        serve(review=True),
        path,
        lambda client: [each["prediction"] for each in client.upload(fresh).json["answers"]],
        "ring",
    )


def test_empty_busy_and_error_states(page, serve):
    client = serve(review=True, warm=False)
    visit(page, client)
    expect(page.get_by_text("Grouping the unknown rows")).to_be_visible()
    look(page, "busy", settled=False)
    client.service.start()
    expect(page.get_by_text("Nothing to review")).to_be_visible()
    look(page, "empty")
    client.answers(TODAY)
    press(page, "Refresh")
    press(page, "Show more (36 rows left)")
    expect(page.get_by_label("Choose row 25")).to_be_focused()
    press(page, "Choose none")
    expect(page.get_by_role("button", name="Discard…")).to_be_disabled()
    press(page, "Choose all")
    page.get_by_label("Name a new class").fill("NUT")
    press(page, "Learn…")
    expect(page.get_by_role("alert")).to_contain_text("differ only by case")
    look(page, "bad-name")
    press(page, "Close")

    page.route("**/review/overview", lambda route: route.abort(), times=1)
    page.get_by_role("link", name="Overview").click()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    look(page, "error")
    press(page, "Try again")
    expect(page.get_by_text("The rows have drifted")).to_be_visible()
    expect(page.get_by_role("img", name="of 300 rows")).to_be_visible()
    expect(page.get_by_role("region", name="Classes")).to_contain_text("bolt200")
    look(page, "overview")


def test_the_second_reviewer_is_told(page, serve, path):
    client, other = serve(review=True), page.context.new_page()
    client.answers(TODAY)
    for tab, name in ((page, "washer"), (other, "ring")):
        visit(tab, client)
        name_it(tab, name)
    press(other, "Learn and save")
    expect(other.get_by_text("Saved.")).to_be_visible()
    press(page, "Learn and save")
    expect(page.get_by_role("dialog")).to_contain_text("Someone else got there first")
    look(page, "conflict")
    press(page, "Look again")
    expect(page.get_by_text("40 of 40 rows chosen")).to_be_visible()
    assert load(path).classes_.tolist() == ["bolt", "nut", "ring"]


def test_users_text_stays_text(page, serve, known):
    def marked(rows):
        return [{MARKUP: row.pop("width")} | row | {"finish": MARKUP + row["finish"]} for row in rows]

    model = OpenSetClassifier().fit(marked(known[0].to_dict("records")), MARKUP + known[1])
    client = serve(model, review=True)
    client.answers(marked(records(washer=30)))
    visit(page, client)
    expect(page.get_by_role("cell", name=f"{MARKUP}zinc").first).to_be_visible()
    name_it(page, f"</bdi>{MARKUP}" + "long" * 30)
    look(page, "markup")
    press(page, "Learn and save")
    expect(page.get_by_text("Saved.")).to_contain_text(f"</bdi>{MARKUP}")
    for view in ("Overview", "History", "API"):
        page.get_by_role("link", name=view).click()
        expect(page.get_by_role("main")).to_contain_text(MARKUP)
        look(page, f"markup-{view}")
        expect(page.get_by_role("main").locator("img")).to_have_count(0)


def test_a_detector_behind_a_token_and_the_api_page(page, serve, known):
    client = serve(NoveltyDetector().fit(known[0]), review=True, token=(token := "a-token-for-the-tests"))
    client.send("/recognize", {"rows": TODAY}, authorization=f"Bearer {token}")
    visit(page, client)
    page.get_by_label("Token").fill("a-guess")
    press(page, "Continue")
    expect(page.get_by_role("alert")).to_contain_text("not the token")
    look(page, "token", settled=False)
    page.get_by_label("Token").fill(token)
    press(page, "Continue")
    press(page, "Go on rejecting…")
    press(page, "Go on rejecting")
    expect(page.get_by_text("Marked 60 rows")).to_be_visible()
    look(page, "detector")
    press(page, "Learn as normal…")
    press(page, "Learn and save")
    expect(page.get_by_text("Learned 40 rows as normal")).to_be_visible()
    press(page, "Undo")
    expect(page.get_by_text("40 of 40 rows chosen")).to_be_visible()
    page.get_by_role("link", name="API").click()
    press(page, "Send")
    expect(page.locator("pre")).to_contain_text('"prediction": "unknown"')
    look(page, "api")
    assert token not in page.url and page.context.cookies() == []


def test_another_sites_page_gets_nothing(page, serve):
    client = serve(review=True)
    page.route(
        "http://127.0.0.1:*/elsewhere", lambda route: route.fulfill(body="<p>", content_type="text/html")
    )
    visit(page, client, "elsewhere")
    address = f"http://localhost:{client.port}"  # The same server, which for a browser is another site.
    script = "([address, options]) => fetch(address, options).then(() => 'reached', () => 'refused')"
    assert page.evaluate(script, [f"{address}/review/groups", {}]) == "refused"
    page.evaluate(script, [f"{address}/recognize", {"method": "POST", "mode": "no-cors", "body": "{}"}])
    assert not any(name.startswith("twisard_request_seconds") for name in client.metrics())


def test_the_overview_counts_doubtful_rows_apart(page, serve, confusable):
    server = serve(confusable, review=True, max_error_rate=0.05)
    n_doubtful = sum(each["doubtful"] for each in server.answers(records(bolt=100, nut=100, locknut=100)))
    visit(page, server, "#overview")
    expect(page.get_by_role("main")).to_contain_text(f"Doubtful rows{n_doubtful} of 300 rows")
    look(page, "doubtful")
