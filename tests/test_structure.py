"""The direction of imports, and the public names, are as the docs say."""

import ast
import importlib
import re
from pathlib import Path

import pytest

import twisard

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "src" / "twisard"
ARCHITECTURE = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
LAYERS = re.findall(r"`(\w+)(?:/|\.py)`", " ".join(re.findall(r"^\|(.*?)\|", ARCHITECTURE, re.MULTILINE)))


def imported_layers(code):
    modules = []
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "a relative import would hide its direction"
            modules += [f"{node.module}.{alias.name}" for alias in node.names]
    names = {module.split(".")[1] for module in modules if module.startswith("twisard.")}
    return {"estimators" if name in twisard.__all__ else name for name in names}


def test_the_docs_list_every_layer():
    assert sorted(LAYERS) == sorted(path.stem for path in SOURCE.glob("[a-z]*") if path.suffix in ("", ".py"))


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_above_it(layer):
    allowed = set(LAYERS[: LAYERS.index(layer) + 1])
    for path in [*SOURCE.glob(f"{layer}.py"), *SOURCE.glob(f"{layer}/**/*.py")]:
        assert imported_layers(path.read_text(encoding="utf-8")) <= allowed, path


def test_imports_are_found_wherever_they_stand():
    code = "import twisard.io.tables\ndef f():\n    from twisard import cli, load"
    assert imported_layers(code) == {"io", "cli", "estimators"}


def test_the_public_names_are_those_listed():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    listed = {}
    for module, names in re.findall(r"^\| `(twisard[\w.]*)` \|(.*?)\|", page, re.MULTILINE):
        listed.setdefault(module, set()).update(re.findall(r"`(\w+)`", names))
    assert {"twisard", "twisard.evaluation", "twisard.streaming", "twisard.io.tables"} <= listed.keys()
    for name, names in listed.items():
        module = importlib.import_module(name)
        assert all(hasattr(module, each) for each in names), name
        assert names == set(getattr(module, "__all__", names)), name
