"""Loading an embedder from a name, a folder or a function, and checking that it is the one fitted with."""

import os
import re
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import scipy

from twisard.embedding import text, vision
from twisard.embedding.embedder import Embedder, Identity, Load, Model, Reader, files_revision, probe_revision
from twisard.embedding.flaws import MULTILINGUAL, Flaw
from twisard.embedding.libraries import failing_as, require
from twisard.embedding.preparation import INT8, VERSION, Preparation, split_settings
from twisard.embedding.pretrained import Fitted, Layout, ModelFiles, from_folder, from_hub
from twisard.limits import MAX_COLUMNS, check_limit
from twisard.parameters import option_name

Medium: TypeAlias = Literal["text", "image"]
Source: TypeAlias = str | os.PathLike[str] | Callable[[list[Any]], Any] | None

_MAX_OPEN = 4
"""Embedders kept loaded for each kind of source. A pretrained model holds 100 MB or more."""

_PROBE_TEXTS = (
    "Where is my order?",
    "I would like to change the address on my account, and to know what that will cost.",
    "The 3 quick brown foxes jumped",
)
_PROBE_SIDE = 224
"""The side of the probe photos in pixels, which is the input size of most vision networks."""
_TEXTS_PER_CALL = 64
_PHOTOS_PER_CALL = 8
"""A callable gets few photos at once: they are decoded at full size, some 50 MB each from a phone."""
_PIXELS_PER_CALL = 50_000_000
"""It gets fewer, once they have this many pixels in all."""

_E5 = re.compile(r"(^|[/_-])e5-(small|base|large)(-v2|-unsupervised)?$")
_E5_PREFIX = "query: "
"""The E5 models were trained with this before every text. Only their model cards say so."""

_opening = threading.RLock()  # A callable may itself open an embedder.


class _Pretrained(NamedTuple):
    """A medium's model class, files and default model."""

    model: type[text.SentenceModel] | type[vision.VisionModel]
    layout: Layout
    default: str
    commit: str
    """The models that are chosen for users are pinned, so that all users get the same."""


_PRETRAINED = {
    "text": _Pretrained(
        text.SentenceModel,
        text.LAYOUT,
        "sentence-transformers/all-MiniLM-L6-v2",
        "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    ),
    "image": _Pretrained(
        vision.VisionModel, vision.LAYOUT, "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"
    ),
}
_COMMITS = {
    "Xenova/all-MiniLM-L6-v2": "751bff37182d3f1213fa05d7196b954e230abad9",
    _PRETRAINED["image"].default: _PRETRAINED["image"].commit,
    MULTILINGUAL: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
}
"""These are pinned also where a user names them."""


def open_embedder(medium: Medium, source: Source = None, expected: Identity | None = None) -> Embedder:
    """The embedder for ``medium``, loaded once in a process. Every failure is a ValueError of one line.

    Parameters
    ----------
    medium : "text" or "image"
    source : hub name, folder or callable, optional
        By default the one that ``expected`` names, or else the medium's default model. A callable takes a
        list of strings, or of upright RGB PIL images, and returns a vector for each. A text model's name
        or folder may end in settings, as in ``NAME?prefix=query: &truncate_dim=128``.
    expected : Identity, optional
        What a model was fitted with. Any other embedder is refused. A copy of the same files, under any name,
        is accepted, and takes on this identity and its preparation.
    """
    if medium not in _PRETRAINED:
        raise ValueError(f"medium must be 'text' or 'image', got {medium!r}")
    with _opening:
        embedder = _open(medium, source, expected)
    if expected is None:
        return embedder
    if not expected.matches(embedder.identity):
        found = embedder.identity
        other = "which now gives" if str(found) == str(expected) else f"and {found} gives"
        raise ValueError(f"the model was fitted with {expected}, {other} other vectors")
    return replace(embedder, identity=expected)


def _open(medium: Medium, source: Source, expected: Identity | None) -> Embedder:
    preparation = Preparation.parse(expected.preparation) if expected else Preparation(VERSION)
    if callable(source):
        function = _Function(source if isinstance(source, Hashable) else id(source), source)
        called = _from_callable(medium, function)
        identity = called.identity._replace(preparation=str(preparation))
        return Embedder(identity, _reader(medium, preparation, is_full_size=True), called)
    if not isinstance(source, str | os.PathLike | None) or source == "":
        raise ValueError(
            f"{option_name('embedder')} must be a hub name, a folder or a callable, got {source!r}"
        )
    if expected and expected.is_callable:
        raise ValueError(f"the model was fitted with {expected}: pass that as its embedder, from Python")
    settings: dict[str, Any] = {}
    if isinstance(source, str) and "?" in source and not Path(source).is_dir():
        if medium != "text":
            raise ValueError(f"only an embedder of text takes settings, got {source!r}")
        source, settings = split_settings(source)
        source = source or None
    if medium == "text" and source in (None, _PRETRAINED[medium].default) and not expected:
        preparation = preparation._replace(precision=INT8)
    preparation = preparation._replace(**settings)
    layout = text.INT8_LAYOUT if preparation.precision == INT8 else _PRETRAINED[medium].layout
    fitted = Fitted(expected.digest, preparation.reads_all) if expected else None
    files, name, commit = _locate(medium, layout, source, expected, fitted)
    if not expected and preparation.prefix is None and _E5.search(name):
        preparation = preparation._replace(prefix=_E5_PREFIX)
    model = _load(medium, files, name, preparation._replace(boilerplate=""))
    revision = files_revision(files.digest(preparation.reads_all), commit)
    return Embedder(
        Identity(name, revision, model.width, str(preparation)), _reader(medium, preparation), model
    )


def _locate(
    medium: Medium,
    layout: Layout,
    source: str | os.PathLike[str] | None,
    expected: Identity | None,
    fitted: Fitted | None,
) -> tuple[ModelFiles, str, str | None]:
    """A pretrained model's files, its name, and its commit if it is from the hub."""
    pretrained = _PRETRAINED[medium]
    is_folder = source is not None and Path(source).is_dir()
    if expected and expected.commit and source in (None, expected.name) and not is_folder:
        return _from_hub(medium, layout, expected.name, expected.commit, fitted)
    if expected and source is None:
        if not Path(expected.name).is_dir():
            raise ValueError(
                f"the model was fitted with the embedder in {expected.name}, which is not there: "
                f"name a copy of that folder with {option_name('embedder')}"
            )
        source = expected.name
    if source is not None and Path(source).is_dir():
        files = from_folder(Path(source).resolve(), layout, os.fspath(source), fitted)
        return files, str(files.folder), None
    if source is None:
        return _from_hub(medium, layout, pretrained.default, pretrained.commit, fitted)
    if not isinstance(source, str) or source.startswith((".", "~")) or Path(source).is_absolute():
        raise ValueError(f"the embedder {os.fspath(source)} is not a folder")
    return _from_hub(medium, layout, source, _COMMITS.get(source), fitted)


@dataclass(frozen=True)
class _Function:
    """A callable as a key of the cache, even if it has no hash."""

    key: Hashable
    call: Callable[[list[Any]], Any] = field(compare=False)


@lru_cache(_MAX_OPEN)
def _from_callable(medium: Medium, function: _Function) -> "_CallableModel":
    return _CallableModel(function.call, medium == "text")


@lru_cache(2 * _MAX_OPEN)  # A model is asked for with and without the digest that it was fitted with.
def _from_hub(
    medium: Medium, layout: Layout, name: str, commit: str | None, fitted: Fitted | None
) -> tuple[ModelFiles, str, str]:
    _PRETRAINED[medium].model.require_libraries()
    files = from_hub(name, commit, layout, fitted)
    return files, name, files.folder.name


@lru_cache(_MAX_OPEN)
def _load(medium: Medium, files: ModelFiles, name: str, preparation: Preparation) -> Model:
    _PRETRAINED[medium].model.require_libraries()
    return _PRETRAINED[medium].model(files, name, preparation)


def _reader(medium: Medium, preparation: Preparation, is_full_size: bool = False) -> Reader:
    if medium == "text":
        return text.TextReader(preparation)
    from twisard.embedding.photos import PhotoReader

    return PhotoReader(preparation, is_full_size)


class _CallableModel:
    """Wraps a user's function from a list of strings or RGB images to vectors. It runs in the caller's
    thread.

    The function is first tried on fixed probes. Their vectors give the width and the revision, and show
    whether an item's vector depends on its batch. If it does, items are passed one at a time.
    """

    def __init__(self, function: Callable[[list[Any]], Any], is_text: bool) -> None:
        self._function = function
        named = function if hasattr(function, "__qualname__") else type(function)
        self._name = f"{named.__module__}.{named.__qualname__}"
        probes = list(_PROBE_TEXTS) if is_text else _probe_photos()
        together = self._call(probes)
        self.width = together.shape[1]
        check_limit(f"the width of the vectors of {self._name}", self.width, MAX_COLUMNS)
        if not np.isfinite(together).all():
            raise ValueError(f"the embedder {self._name} gave NaN or infinity for a trial item")
        alone = np.concatenate([self._checked([probe]) for probe in probes])
        self.step = (
            (_TEXTS_PER_CALL if is_text else _PHOTOS_PER_CALL) if np.array_equal(together, alone) else 1
        )
        self.identity = Identity(self._name, probe_revision(alone), self.width)

    def run(self, loads: Sequence[Load], threads: int) -> tuple[np.ndarray, list[Flaw]]:
        parts, items, n_pixels = [], [], 0
        for number, load in enumerate(loads, 1):
            items.append(load())
            n_pixels += 0 if isinstance(items[-1], str) else items[-1].width * items[-1].height
            if len(items) == self.step or n_pixels >= _PIXELS_PER_CALL or number == len(loads):
                parts.append(self._checked(items))
                items, n_pixels = [], 0
        return np.concatenate(parts), [Flaw.NONE] * len(loads)

    def _checked(self, items: list[Any]) -> np.ndarray:
        vectors = self._call(items)
        if vectors.shape[1] != self.width:
            widths = f"{self.width:,} numbers and then of {vectors.shape[1]:,}"
            raise ValueError(f"the embedder {self._name} gave vectors of {widths}")
        return vectors

    def _call(self, items: list[Any]) -> np.ndarray:
        with failing_as(f"the embedder {self._name} failed"):
            output = self._function(list(items))
        with failing_as(f"the embedder {self._name} must return numbers"), np.errstate(over="ignore"):
            vectors = np.asarray(output.toarray() if scipy.sparse.issparse(output) else output).astype(
                np.float32
            )
        if vectors.ndim != 2 or len(vectors) != len(items) or not vectors.size:
            raise ValueError(
                f"the embedder {self._name} must return a vector for each item, but for a list of "
                f"{len(items)} it returned the shape {vectors.shape}"
            )
        return vectors


def _probe_photos() -> list[Any]:
    """Three fixed patterns of colour."""
    pillow = require("PIL.Image", "images")
    down, across, channel = np.indices((_PROBE_SIDE, _PROBE_SIDE, 3))
    patterns = (down + 40 * channel, across * (channel + 1), (down ^ across) * (3 - channel))
    return [pillow.fromarray((pattern % 256).astype(np.uint8)) for pattern in patterns]
