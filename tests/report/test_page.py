import base64
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

from twisard.evaluation import Baseline, evaluate
from twisard.report import page

AWKWARD = ["<b>", "$x^$", "{{ 6 * 7 }}", "</td><script>document.title='ran'</script>", '猫 & "dog"']


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.addresses = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text)


def evaluated(labels, size):
    codes = np.repeat(np.arange(len(labels)), size)
    rows = 3 * codes[:, None] + np.random.default_rng(0).normal(size=(len(codes), 2))
    return evaluate(rows, np.array(labels)[codes], model=Baseline())


@pytest.fixture(scope="module")
def result():
    return evaluated(AWKWARD, 50)


@pytest.fixture(scope="module")
def html(result):
    return page.render_report(result, "<i>.csv")


def texts_in(address):
    drawing = ElementTree.fromstring(base64.b64decode(address.partition(",")[2]))
    return [node.text for node in drawing.iterfind(".//{*}text")]


def test_the_answer_comes_before_any_plot_or_table(result, html):
    opening = re.split("<img|<table", html)[0]
    shares = result.at_rate(0.05)
    assert f"{shares['known_recognised']:.1%} of rows of known classes are recognised" in opening
    assert f"{shares['unseen_caught']:.1%} of rows of a class never seen are caught" in opening
    assert "passed most often for a known class" in opening


def test_labels_stay_text_and_nothing_is_fetched(html):
    parsed = Parsed(html)
    assert set(AWKWARD) <= set(parsed.texts)
    assert not parsed.tags & {"b", "i", "script", "link"}
    assert [address.partition(",")[0] for address in parsed.addresses] == ["data:image/svg+xml;base64"] * 3
    assert {"<b>", "$x^$", AWKWARD[-1]} <= set(texts_in(parsed.addresses[-1]))


def test_with_150_classes_all_are_listed_and_few_are_in_view():
    labels = [f"class {index}" for index in range(150)]
    html = page.render_report(evaluated(labels, 8))
    assert set(labels) <= set(Parsed(html).texts)
    assert len(set(labels) & set(Parsed(html.partition("<details>")[0]).texts)) == 15
    assert len(set(labels) & set(texts_in(Parsed(html).addresses[-1]))) == 25


def test_one_class_gets_a_page_that_claims_nothing_about_unseen_rows():
    html = page.render_report(evaluated(["only"], 50))
    assert "not measured" in html
    assert "OSCR" not in html
    assert "unseen caught" not in html


def test_a_failed_write_leaves_the_earlier_report(result, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "report.html"
    path.write_text("earlier")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        page.write_report(result, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.skipif(shutil.which("chromium") is None, reason="Chromium is not installed")
def test_chromium_shows_the_labels_as_text(html, tmp_path):
    path = tmp_path / "report.html"
    path.write_text(html, encoding="utf-8")
    switches = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    switches += " disable-component-update disable-sync dump-dom" + " no-sandbox" * (os.geteuid() == 0)
    command = [
        "chromium",
        *(f"--{name}" for name in switches.split()),
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    run = subprocess.run([*command, path.as_uri()], capture_output=True, encoding="utf-8", timeout=120)
    if "No usable sandbox" in run.stderr:
        pytest.skip("Chromium cannot start its sandbox on this machine")
    parsed = Parsed(run.stdout)
    assert {*AWKWARD, "twisard on <i>.csv"} <= set(parsed.texts), run.stderr
    assert not parsed.tags & {"b", "i", "script"}
