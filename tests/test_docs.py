"""Run the examples of the README and of docs/, and follow their links.

A page's ``python`` blocks run from top to bottom. What one prints must match a ``text`` block right below
it, or else the comments such as ``# [1, 2]`` after its ``print`` calls. On a page that holds
``<!-- runnable -->``, the ``$ twisard`` lines of ``console`` blocks run too, and must print what is shown
below them. In any output, "..." stands for any words.
"""

import re
import shlex
from pathlib import Path
from urllib.parse import unquote

import pytest

from twisard.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
OUTPUT = re.compile(r"\s*```text\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PRINTED = re.compile(r"^\s*print\(.*\)  # ([-\d\[({'\"].*|True|False)$", re.MULTILINE)
COMMAND = re.compile(r"^\$ twisard (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
LINK = re.compile(r"\]\(([^)\s]+)[^)]*\)|(?:src|href)=\"([^\"]+)\"|^\[[^\]]+\]: (\S+)", re.MULTILINE)
WORD = re.compile(r"\.\.\.|-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?%?|\w+|\S")


def name(page):
    return page.relative_to(ROOT).as_posix()


def examples(text):
    languages = ("python", "console") if "<!-- runnable -->" in text else ("python",)
    return [block for block in FENCE.finditer(text) if block[1] in languages]


def is_close(shown, printed):
    """Equal words, or numbers within 2%, or two in the last decimal place: processors round differently."""
    try:
        first, second = (float(word.replace(",", "").rstrip("%")) for word in (shown, printed))
    except ValueError:
        return shown == printed
    decimals = re.search(r"\.(\d+)%?$", shown)
    slack = 2.01 * 10.0 ** -len(decimals[1]) if decimals else 0
    return shown == printed or abs(first - second) <= max(0.02 * abs(first), slack)


def matches(shown, printed):
    """Whether ``printed`` reads as ``shown``, apart from spacing and small differences in numbers."""
    words, reached = WORD.findall(printed), {0}
    for word in WORD.findall(shown):
        if word == "...":
            reached = set(range(min(reached, default=len(words) + 1), len(words) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(words) and is_close(word, words[at])}
    return len(words) in reached


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text(encoding="utf-8")))
    for link in map("".join, LINK.findall(prose)):
        if not re.match(r"\w+:", link):
            path, _, anchor = unquote(link).partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
                yield link


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page.read_text("utf-8"))], ids=name)
def test_examples_run_and_print_what_is_shown(page, request, tmp_path, monkeypatch, capsys):
    text, variables = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    code = "".join(block[2] for block in examples(text))
    if re.search(r"[\"' ]data/|\"data\"", code):
        (tmp_path / "data").symlink_to(request.getfixturevalue("data_dir").absolute())
    if "import dask" in code:
        pytest.importorskip("dask.distributed")
    monkeypatch.chdir(tmp_path)

    for block in examples(text):
        line = text.count("\n", 0, block.start(2))
        where = f"{name(page)}, line {line}"
        if block[1] == "python":
            exec(compile("\n" * line + block[2], str(page), "exec"), variables)
            printed, below = capsys.readouterr().out, OUTPUT.match(text, block.end())
            shown = below[1] if below else " ... ".join(["", *PRINTED.findall(block[2]), ""])
            assert matches(shown, printed), f"{where} prints:\n{printed}"
        else:
            for command, shown in COMMAND.findall(block[2].replace("\\\n", " ")):
                status = main(shlex.split(command, comments=True))
                out, err = capsys.readouterr()
                assert status == 0, f"{where}: {err}"
                agrees = not shown.strip() or matches(shown, err + out) or matches(shown, out + err)
                assert agrees, f"{where}: twisard {command} prints:\n{err}{out}"


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_resolve(page):
    assert list(broken_links(page)) == []


def test_the_checks_notice_wrong_outputs_and_broken_links(tmp_path):
    assert matches("cat  0.50 ... 1,000", "cat 0.51\nof 1,004")
    assert not any(
        matches("cat 0.50", printed) for printed in ("cat 0.55", "dog 0.50", "cat 0.50 more", "cat")
    )
    (tmp_path / "page.md").write_text(
        "# A `b`, c\n[1](#a-b-c) [2](page.md#d) ![3](e.png) [4](https://example.org)"
    )
    assert list(broken_links(tmp_path / "page.md")) == ["page.md#d", "e.png"]
