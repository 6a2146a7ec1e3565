"""The imports, the public names and their docstrings are as the docs say."""

import ast
import dataclasses
import doctest
import graphlib
import importlib
import inspect
import re
from functools import cached_property
from pathlib import Path

import pytest

import twisard

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "src" / "twisard"
ARCHITECTURE = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
LAYERS = re.findall(r"`(\w+)(?:/|\.py)`", " ".join(re.findall(r"^\|(.*?)\|", ARCHITECTURE, re.MULTILINE)))


MODULES = {
    ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_bytes()
    )
    for path in SOURCE.rglob("*.py")
}


def imported_names(tree):
    """Wherever the imports stand: in functions and under ``TYPE_CHECKING`` too."""
    modules = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "a relative import would hide its direction"
            modules += [f"{node.module}.{alias.name}" for alias in node.names]
    return [module for module in modules if module.split(".")[0] == "twisard"]


def imported_layers(code):
    names = {module.split(".")[1] for module in imported_names(ast.parse(code)) if "." in module}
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


def check_for_circles(modules):
    imports = {
        module: {name if name in modules else name.rpartition(".")[0] for name in imported_names(tree)}
        for module, tree in modules.items()
    }
    graphlib.TopologicalSorter(imports).prepare()


def test_no_modules_import_each_other_in_a_circle():
    check_for_circles(MODULES)
    for_types = "if TYPE_CHECKING:\n    from twisard.a import A"
    with pytest.raises(graphlib.CycleError):
        check_for_circles(
            {"twisard.a": ast.parse("from twisard import b"), "twisard.b": ast.parse(for_types)}
        )


def foreign_private_names(tree):
    """The private names that a module imports, or uses without defining them. A class may use its bases'."""
    nodes, defined, used = list(ast.walk(tree)), {"_asdict", "_fields", "_make", "_replace"}, set()
    for node in nodes:
        match node:
            case ast.FunctionDef(name) | ast.AnnAssign(ast.Name(name)) | ast.Assign([ast.Name(name)]):
                defined.add(name)
            case ast.Attribute(ast.Name("self" | "cls") | ast.Call(ast.Name("super")), name, context):
                defined |= {name} if isinstance(context, ast.Store) else set()
            case ast.Attribute(_, name) | ast.Call(
                ast.Name("getattr" | "setattr"), [_, ast.Constant(name), *_]
            ):
                used.add(name)
    imported = {name.rpartition(".")[2] for name in imported_names(tree)}
    return {name for name in used - defined | imported if re.match("_[^_]", name)}


def test_no_module_touches_the_private_names_of_another():
    found = {module: names for module, tree in MODULES.items() if (names := foreign_private_names(tree))}
    # Dask documents ``_meta``, and Numba has no public way to give a kernel its cache.
    of_numba = {"_cache", "_rebuild", "_reduce"}
    assert found == {"twisard.distributed.collections": {"_meta"}, "twisard.native.jit": of_numba}
    code = "from twisard.a import _b\ndef _own(model): model._state, getattr(model, '_plan'), model._own"
    assert foreign_private_names(ast.parse(code)) == {"_b", "_state", "_plan"}


def listed_names():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    listed = {}
    for module, names in re.findall(r"^\| `(twisard[\w.]*)` \|(.*?)\|", page, re.MULTILINE):
        listed.setdefault(module, set()).update(re.findall(r"`(\w+)`", names))
    return listed


def test_the_public_names_are_those_listed():
    listed = listed_names()
    assert {"twisard", "twisard.evaluation", "twisard.streaming", "twisard.io.tables"} <= listed.keys()
    for name, names in listed.items():
        module = importlib.import_module(name)
        assert all(hasattr(module, each) for each in names), name
        assert names == set(getattr(module, "__all__", names)), name


def sections(thing):
    """The numpydoc sections of a docstring, each as the names of the entries that have a description."""
    parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(thing) or "", flags=re.MULTILINE)
    return {
        title: {
            name.lstrip("*")
            for names in re.findall(r"^([\w*, ]+) : .*\n +\S", text, re.MULTILINE)
            for name in names.split(", ")
        }
        for title, text in zip(parts[1::2], parts[2::2], strict=True)
    }


def gaps_in_function(function, owner=None):
    """What a function's docstring leaves out. A constructor is documented by its class, the ``owner``."""
    signature, found = inspect.signature(function), sections(owner or function)
    parameters = signature.parameters.keys() - {"self", "cls"}
    gaps = sorted(parameters ^ found.get("Parameters", set()))
    if (
        not owner
        and signature.return_annotation not in (None, "None")
        and not {"Returns", "Yields"} & {*found}
    ):
        gaps.append("Returns")
    return gaps if inspect.getdoc(owner or function) else ["a docstring"]


def gaps_in_class(kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("twisard")]
    members = {
        name: inspect.getattr_static(kind, name) for base in ours for name in vars(base) if name[0] != "_"
    }
    found, gaps = sections(kind), []
    fields = (
        [field.name for field in dataclasses.fields(kind)]
        if dataclasses.is_dataclass(kind)
        else getattr(kind, "_fields", ())
    )
    if fields:
        gaps += sorted(
            {name for name in fields if name[0] != "_"}
            - found.get("Attributes", set())
            - found.get("Parameters", set())
        )
    elif any("__init__" in vars(base) for base in ours):
        gaps += gaps_in_function(kind.__init__, kind)
    if hasattr(kind, "fit"):
        fitted = {*members, *(name for base in ours for name in inspect.get_annotations(base))}
        gaps += sorted(
            {name for name in fitted if re.fullmatch("[a-z].*_", name)} - found.get("Attributes", set())
        )
    for name, member in members.items():
        if inspect.isfunction(member) or isinstance(member, classmethod | staticmethod):
            gaps += [f"{name}: {gap}" for gap in gaps_in_function(getattr(kind, name))]
        elif isinstance(member, property | cached_property) and not member.__doc__:
            gaps.append(f"{name}: a docstring")
    return gaps if kind.__doc__ else ["a docstring"]


@pytest.mark.parametrize(
    "path", sorted(f"{module}.{name}" for module, names in listed_names().items() for name in names)
)
def test_a_public_name_documents_its_parameters_results_and_attributes(path):
    module, _, name = path.rpartition(".")
    thing = getattr(importlib.import_module(module), name)
    if inspect.isclass(thing):
        assert gaps_in_class(thing) == []
    elif callable(thing):
        assert gaps_in_function(thing) == []


def test_gaps_in_a_docstring_are_found():
    def add(a, b) -> int:
        """Add.

        Parameters
        ----------
        a : int
            A number.
        b : int
        """

    assert gaps_in_function(add) == ["b", "Returns"]


@pytest.mark.parametrize(
    "name", ["OpenSetClassifier", "NoveltyDetector", "WiSARD", "TWiSARD", "LatentClassifier"]
)
def test_an_estimator_has_only_the_methods_that_the_manual_names(name):
    manual = " ".join(path.read_text(encoding="utf-8") for path in (ROOT / "docs").glob("*.md"))
    ours = [base for base in getattr(twisard, name).__mro__ if base.__module__.startswith("twisard")]
    methods = {each for base in ours for each, member in vars(base).items() if inspect.isfunction(member)}
    assert {each for each in methods if each[0] != "_" and not re.search(rf"[`.]{each}[`(]", manual)} == set()


@pytest.mark.parametrize("module", [name for name, tree in MODULES.items() if ">>>" in ast.unparse(tree)])
def test_the_examples_in_docstrings_run(module):
    failed, attempted = doctest.testmod(importlib.import_module(module))
    assert attempted and not failed
