"""The review page in Chromium."""

import shutil
import subprocess

import pytest
from playwright.sync_api import expect

from benchmarks.serving import started
from tests.server.browsing import look, name_it, press, undo, visit
from tests.server.parts import Client, belt, eventually, records
from twisard import NoveltyDetector, OpenSetClassifier, load
from twisard.server.app import listen

TODAY = records(bolt=100, nut=100, washer=60, spring=40)
MARKUP = "<img src=x onerror=alert(1)> &amp; \u732b"


def undo_after_restart(page, client, path, predict, name):
    """A new server knows the class, until that is undone on its page."""
    assert predict(client).count(name) > len(predict(client)) / 2
    visit(page, client, "#history")
    expect(page.get_by_role("listitem")).to_contain_text(name)
    look(page, "history")
    undo(page)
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
        expect(page.get_by_role("region", name="The rows").locator("mark").first).to_be_visible()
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
        expect(page.get_by_role("dialog")).to_contain_text("No known class gets worse")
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
        press(page, "Open row 1")
        assert page.get_by_role("dialog").get_by_role("img").bounding_box()["width"] > 400
        look(page, "photo")
        press(page, "Close")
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
    for view in ("Classes", "Overview", "History", "API"):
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
    press(page, "Mark as junk…")
    press(page, "Mark as junk")
    expect(page.get_by_text("Marked 60 rows")).to_be_visible()
    look(page, "detector")
    press(page, "Learn as normal…")
    press(page, "Learn and save")
    expect(page.get_by_text("Learned 40 rows as normal")).to_be_visible()
    undo(page)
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
    page.goto(f"http://127.0.0.1:{client.port}/elsewhere")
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


def test_ticks_and_names_outlast_other_views_a_reload_and_a_conflict(page, serve, path):
    client = serve(review=True)
    client.answers(TODAY)
    visit(page, client)
    page.get_by_label("Choose row 2", exact=True).uncheck()
    page.get_by_label("Name a new class").fill("washer")
    page.get_by_role("link", name="Overview").click()
    expect(page.get_by_text("rows answered")).to_be_visible()
    page.reload()
    page.get_by_role("link", name="Unknowns").click()
    press(page, "Learn…")
    expect(page.get_by_role("dialog")).to_contain_text("Learn 59 rows as the new class washer?")
    page.get_by_text("1 other waiting row would be taken for washer").click()
    expect(page.get_by_role("dialog").get_by_role("region", name="The rows")).to_be_visible()
    look(page, "preview-rows")
    client.ok("/feedback", {"rows": TODAY[:1], "labels": ["bolt"]})
    press(page, "Learn and save")
    press(page, "Preview again")
    press(page, "Learn and save")
    expect(page.get_by_text("Learned 59 rows as washer. Saved.")).to_be_visible()
    page.get_by_role("button", name="Now taken for washer").click()
    expect(page.get_by_label("Choose row 1", exact=True)).not_to_be_checked()
    look(page, "recognised")
    press(page, "Choose all")
    name_it(page, "washers")
    expect(page.get_by_role("dialog")).to_contain_text("washers is nearly the name of a known class")
    expect(page.get_by_role("button", name="Cancel")).to_be_focused()
    look(page, "near-name")
    press(page, "Use washer")
    expect(page.get_by_role("dialog")).to_contain_text("Add 1 row to the known class washer?")


def test_a_lost_reply_is_not_called_a_failure_and_a_double_click_undoes_one_change(page, serve, path):
    client = serve(review=True)
    client.answers(TODAY)
    visit(page, client)
    name_it(page, "washer")
    page.route("**/review/changes", lambda route: (route.fetch(), route.abort()), times=1)
    press(page, "Learn and save")
    expect(page.get_by_role("dialog")).to_contain_text("Not sure that it was saved")
    look(page, "lost-reply")
    press(page, "Ask again")
    expect(page.get_by_text("Learned 60 rows as washer. Saved.")).to_be_visible()
    while page.locator("#n_waiting").inner_text() != "0":
        press(page, "Choose all")
        press(page, "Discard…")
        with page.expect_response("**/review/groups"):
            press(page, "Discard")
        expect(page.locator(".busy")).to_have_count(0)
    expect(page.get_by_text("Nothing to review")).to_be_visible()
    page.get_by_role("link", name="History").click()
    n_changes = len(client.ok("/review/changes")["changes"])
    page.get_by_text("Its rows").last.click()
    expect(page.get_by_role("region", name="The rows")).to_contain_text("washer")
    look(page, "history-rows")
    page.get_by_role("button", name="Undo…").first.dblclick()
    page.get_by_role("button", name="Undo", exact=True).dblclick()
    expect(page.locator("#notice")).to_contain_text("Undone.")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert len(client.ok("/review/changes")["changes"]) == n_changes - 1 >= 1
    assert load(path).summary()["classes"]["washer"] == 60


@pytest.mark.parametrize(
    "settings", ["", "proxy_set_header Host $host; proxy_set_header X-Real-IP $remote_addr;"]
)
def test_behind_nginx_the_page_works_with_its_token_and_only_so(page, serve, tmp_path, settings):
    if (program := shutil.which("nginx")) is None:
        pytest.skip("nginx is not installed")
    server = serve(review=True)
    server.answers(TODAY)
    with listen("127.0.0.1", 0) as free:
        proxy = Client(free.getsockname()[1])
    folders = "".join(
        f"{kind}_temp_path {tmp_path};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (configuration := tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {tmp_path}/pid; events {{}} http {{ access_log off; {folders} "
        f"server {{ listen 127.0.0.1:{proxy.port}; "
        f"location /desk/ {{ proxy_pass http://127.0.0.1:{server.port}/; {settings} }} }} }}"
    )
    with subprocess.Popen([program, "-c", configuration, "-e", tmp_path / "errors"]) as nginx:
        try:
            eventually((tmp_path / "pid").exists)
            outside = {"host": "desk.example"}
            assert proxy.send("/desk/review/groups", **outside).status == 401
            assert proxy.send("/desk/feedback", {"rows": TODAY[:1], "labels": ["x"]}, **outside).status == 401
            # This is what a browser sends to a site that is neither HTTPS nor loopback.
            signed = outside | {
                "authorization": f"Bearer {server.token}",
                "origin": "http://desk.example:8080",
            }
            assert proxy.send("/desk/review/rows", {"ids": [1]}, **signed).status == 200
            page.goto(f"http://127.0.0.1:{proxy.port}/desk/?token={server.token}")
            name_it(page, "washer")
            press(page, "Learn and save")
            expect(page.get_by_text("Learned 60 rows as washer. Saved.")).to_be_visible()
            assert server.token not in page.url
        finally:
            nginx.terminate()
