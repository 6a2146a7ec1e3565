import copy
import io
import shutil
import threading
from contextlib import ExitStack, contextmanager
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw
from playwright.sync_api import sync_playwright

from tests.server.parts import Client, belt
from twisard import OpenSetClassifier
from twisard.server.app import create_app, listen, make_server
from twisard.server.service import Service
from twisard.server.settings import TOKEN_VARIABLE, Settings

LOOPBACK = ("http://127.0.0.1:", "http://localhost:")


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)


@pytest.fixture(scope="session")
def known():
    table = belt(bolt=200, nut=200)
    return table.drop(columns="part"), table["part"]


@pytest.fixture(scope="session")
def fitted(known):
    return OpenSetClassifier().fit(*known)


@pytest.fixture(scope="session")
def confusable():
    """A model with two classes that overlap."""
    table = belt(bolt=300, nut=300, locknut=300)
    return OpenSetClassifier().fit(table.drop(columns="part"), table["part"])


@pytest.fixture
def model(fitted):
    return copy.deepcopy(fitted)


@pytest.fixture
def path(fitted, tmp_path):
    """The model's file."""
    fitted.save(tmp_path / "parts.twisard")
    return tmp_path / "parts.twisard"


@contextmanager
def running(settings, warm):
    with listen("127.0.0.1", 0) as listener, Service(settings) as service:
        server = make_server(create_app(service))
        thread = threading.Thread(target=server.run, args=([listener],))
        client = Client(listener.getsockname()[1], service, None if settings.token else settings.review_token)
        if warm:
            service.start()
        thread.start()
        try:
            yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def serve(path):
    """Starts a server on a thread, in place of the one before. A ``model`` is saved to the file first."""
    with ExitStack() as stack:

        def serve(model=None, review=False, warm=True, **options):
            stack.close()
            if model is not None:
                model.save(path)
            queue = path.with_suffix(".twisard.review") if review else None
            return stack.enter_context(running(Settings(path, queue=queue, jobs=1, **options), warm))

        yield serve


@pytest.fixture(scope="session")
def messages():
    """The demo's sentences. Those about jobs and opening hours are only in its test part."""
    return pd.read_csv(files("twisard") / "demo_messages.csv")


@pytest.fixture(scope="session")
def text_model(messages):
    train = messages[messages["split"] == "train"]
    return OpenSetClassifier().fit(train[["text"]], train["intent"])


@pytest.fixture(scope="session")
def draw():
    """Makes a PNG file of dots, stripes or a ring. No two are the same."""
    random = np.random.default_rng(0)

    def draw(kind):
        picture = Image.new("RGB", (224, 224), tuple(random.integers(215, 256, 3).tolist()))
        pen, ink, step = (
            ImageDraw.Draw(picture),
            tuple(random.integers(0, 120, 3).tolist()),
            random.integers(24, 36),
        )
        x, y = random.integers(0, 24, 2)
        for across in range(-step, 224, step):
            if kind == "stripes":
                pen.line([(across + x, 0), (across + y, 224)], ink, 10)
            for down in range(-step, 224, step) if kind == "dots" else ():
                pen.circle((across + x, down + y), 7, ink)
        if kind == "ring":
            pen.circle((100 + x, 100 + y), 45 + step, outline=ink, width=16)
        picture.save(content := io.BytesIO(), "PNG")
        return content.getvalue()

    return draw


@pytest.fixture(scope="session")
def photo_model(draw, tmp_path_factory):
    folder, kinds = tmp_path_factory.mktemp("photos"), ["dots", "stripes"] * 10
    for number, kind in enumerate(kinds):
        (folder / f"{number}.png").write_bytes(draw(kind))
    return OpenSetClassifier().fit(
        pd.DataFrame({"path": [f"{folder}/{n}.png" for n in range(len(kinds))]}), kinds
    )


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
