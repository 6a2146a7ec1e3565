"""Build the manual into a searchable site, with references that are made from the docstrings and the commands.

    python docs/make_site.py [FOLDER]

The pages stay plain Markdown. So they are copied, and the copies get what only the site has: a table of
contents from the README's list of pages, and the two references. Any warning fails the build.
"""

import importlib
import inspect
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import typer
from sphinx.cmd.build import build_main

from twisard.cli.app import app

ROOT = Path(__file__).parent.parent
SETTINGS = {
    "project": "twisard",
    "release": version("twisard"),
    "root_doc": "README",
    "extensions": ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"],
    "html_theme": "furo",
    "html_title": "twisard",
    "html_show_copyright": False,
    "myst_heading_anchors": 4,
    "default_role": "literal",
    "autodoc_typehints": "none",
    "napoleon_use_ivar": True,
    "napoleon_use_rtype": False,
}
REFERENCE_PART = "Reference"
"""The row of the README's list of pages to which the two references are added."""


def public_names() -> dict[str, list[str]]:
    """The names that docs/api.md promises to keep, by module."""
    page, listed = (ROOT / "docs" / "api.md").read_text(encoding="utf-8"), {}
    for module, names in re.findall(r"^\| `(twisard[\w.]*)` \|(.*?)\|", page, re.MULTILINE):
        listed.setdefault(module, []).extend(re.findall(r"`(\w+)`", names))
    return listed


def api_pages() -> Iterator[tuple[str, str]]:
    """A page for each public name, and one that lists them."""
    index = "Classes and functions\n=====================\n\nThese pages are made from the docstrings.\n"
    for module, names in public_names().items():
        index += f"\n{module}\n{'-' * len(module)}\n\n.. toctree::\n   :maxdepth: 1\n\n"
        for name in names:
            path, thing = f"{module}.{name}", getattr(importlib.import_module(module), name)
            index += f"   {path}\n"
            yield path, f"{name}\n{'=' * len(name)}\n\n.. currentmodule:: {module}\n\n{_entry(name, thing)}\n"
    yield "index", index


def _entry(name: str, thing: object) -> str:
    if inspect.isfunction(thing):
        return f".. autofunction:: {name}"
    if not inspect.isclass(thing):
        return f".. py:data:: {name}\n\n   A dict with the keys {', '.join(f'``{key}``' for key in thing)}."
    methods = [
        each
        for each, method in inspect.getmembers(thing, inspect.isroutine)
        if each[0] != "_" and str(getattr(method, "__module__", "")).startswith("twisard")
    ]
    return f".. autoclass:: {name}" + f"\n   :members: {', '.join(methods)}" * bool(methods)


def commands_page() -> str:
    """Each command with its help, its arguments and its options."""
    root, page = typer.main.get_command(app), "# Commands and options\n\nThis page is made from the commands.\n"
    for name, command in root.commands.items():
        context = command.make_context(f"twisard {name}", [], resilient_parsing=True)
        usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
        page += f"\n## {name}\n\n```text\n{usage}\n```\n\n{_escaped(inspect.cleandoc(command.help))}\n"
        records = [record for each in command.params if (record := each.get_help_record(context))]
        page += "\n| argument or option | meaning |\n|---|---|\n" * bool(records)
        for form, meaning in records:
            page += "| `{}` | {} |\n".format(*(cell.replace("|", r"\|") for cell in (form, _escaped(meaning))))
    return page


def _escaped(text: str) -> str:
    return re.sub(r"([<*\[])(?=[^`]*(?:`[^`]*`[^`]*)*$)", r"\\\1", text)


def contents(readme: str) -> str:
    """A table of contents with a part for each row of the README's list of pages."""
    trees = ""
    for part, cells in re.findall(r"^\| (\w[^|]*) \|(.*\.md\).*)\|$", readme.partition("## Manual")[2], re.M):
        pages = re.findall(r"\]\(([^)#]+)\.md\)", cells)
        pages += ["reference/index", "commands"] * (part == REFERENCE_PART)
        trees += "\n```{toctree}\n:hidden:\n:caption: " + part + "\n\n" + "\n".join(pages) + "\n```\n"
    return trees


def build(site: Path) -> int:
    """Write the site, and return Sphinx's exit status."""
    with tempfile.TemporaryDirectory() as folder:
        source, readme = Path(folder, "source"), (ROOT / "README.md").read_text(encoding="utf-8")
        shutil.copytree(ROOT / "docs", source / "docs")
        shutil.copy(ROOT / "CHANGELOG.md", source)
        (source / "reference").mkdir()
        pages = {f"reference/{name}.rst": text for name, text in api_pages()}
        pages |= {"README.md": readme + contents(readme), "commands.md": commands_page()}
        pages["conf.py"] = "".join(f"{name} = {value!r}\n" for name, value in SETTINGS.items())
        for page in (source / "docs").rglob("*.md"):  # The source code is not part of the site.
            pages[str(page)] = re.sub(r"\[([^\]]+)\]\([^)]+\.py\)", r"\1", page.read_text(encoding="utf-8"))
        for name, text in pages.items():
            (source / name).write_text(text, encoding="utf-8")
        strictly = ["--quiet", "--fail-on-warning", "--doctree-dir", str(Path(folder, "trees"))]
        status = build_main([*strictly, str(source), str(site)])
    if not status:
        shutil.copy(site / "README.html", site / "index.html")
        print(f"The manual is at {site / 'index.html'}")
    return status


if __name__ == "__main__":
    sys.exit(build(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "build" / "manual"))
