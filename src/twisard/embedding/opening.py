"""From a name, a folder or a callable to an embedder, checked against the one a model was fitted with."""

import os
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from twisard.embedding.callables import CallableModel
from twisard.embedding.embedder import Embedder, Reader
from twisard.embedding.files import Layout, ModelFiles, from_hub
from twisard.embedding.identity import Identity, files_revision
from twisard.embedding.photos import model as vision
from twisard.embedding.text import settings
from twisard.embedding.text.model import SentenceModel
from twisard.embedding.text.reader import TextReader
from twisard.parameters import spelled

Medium: TypeAlias = Literal["text", "image"]
Source: TypeAlias = str | os.PathLike[str] | Callable[[list[Any]], Any] | None


class Pretrained(NamedTuple):
    """A medium's kind of model, and its default. That is held to a commit, so all users get the same."""

    model: type[SentenceModel] | type[vision.VisionModel]
    layout: Layout
    default: str
    commit: str


PRETRAINED = {
    "text": Pretrained(
        SentenceModel, settings.LAYOUT, "Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9"
    ),
    "image": Pretrained(
        vision.VisionModel, vision.LAYOUT, "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"
    ),
}
MOST_OPEN = 4
"""Of each kind of source. A pretrained model holds 100 MB or more."""

_opening = threading.RLock()  # A callable may itself open an embedder.


def open_embedder(medium: Medium, source: Source = None, expected: Identity | None = None) -> Embedder:
    """The embedder for ``medium``, loaded once in a process. Every failure is a ValueError of one line.

    Parameters
    ----------
    medium : "text" or "image"
    source : hub name, folder or callable, optional
        By default the one that ``expected`` names, or else the medium's default model. A callable takes a
        list of strings, or of upright RGB PIL images, and returns a vector for each.
    expected : Identity, optional
        What a model was fitted with. Any other embedder is refused. A copy of the same files, under any name,
        is accepted, and takes on this identity.
    """
    if medium not in PRETRAINED:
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
    pretrained = PRETRAINED[medium]
    if callable(source):
        return _from_callable(
            medium, _Function(source if isinstance(source, Hashable) else id(source), source)
        )
    if not isinstance(source, str | os.PathLike | None) or source == "":
        raise ValueError(f"{spelled('embedder')} must be a hub name, a folder or a callable, got {source!r}")
    if expected and expected.is_callable:
        raise ValueError(f"the model was fitted with {expected}: pass that as its embedder, from Python")
    is_folder = source is not None and Path(source).is_dir()
    if expected and expected.commit and source in (None, expected.name) and not is_folder:
        return _from_hub(medium, expected.name, expected.commit)
    if expected and source is None:
        if not Path(expected.name).is_dir():
            raise ValueError(
                f"the model was fitted with the embedder in {expected.name}, which is not there: "
                f"name a copy of that folder with {spelled('embedder')}"
            )
        source = expected.name
    if source is not None and Path(source).is_dir():
        files = ModelFiles.find(Path(source).resolve(), pretrained.layout, os.fspath(source))
        return _from_folder(medium, files, files.weights.stat().st_mtime_ns)
    name = pretrained.default if source is None else source
    if not isinstance(name, str) or name.startswith((".", "~")) or Path(name).is_absolute():
        raise ValueError(f"the embedder {os.fspath(name)} is not a folder")
    return _from_hub(medium, name, pretrained.commit if name == pretrained.default else None)


@dataclass(frozen=True)
class _Function:
    """A callable as a key of the cache, even if it has no hash."""

    key: Hashable
    call: Callable[[list[Any]], Any] = field(compare=False)


@lru_cache(MOST_OPEN)
def _from_callable(medium: Medium, function: _Function) -> Embedder:
    reader = _reader(medium)
    model = CallableModel(function.call, medium == "text")
    return Embedder(model.identity, reader, model)


@lru_cache(MOST_OPEN)
def _from_hub(medium: Medium, name: str, commit: str | None) -> Embedder:
    PRETRAINED[medium].model.require_libraries()
    files = from_hub(name, commit, PRETRAINED[medium].layout)
    return _from_files(medium, files, name, files.folder.name)


@lru_cache(MOST_OPEN)
def _from_folder(medium: Medium, files: ModelFiles, modified: int) -> Embedder:
    """``modified`` is only for the cache: a model that is trained further and saved again is read again."""
    PRETRAINED[medium].model.require_libraries()
    return _from_files(medium, files, str(files.folder), None)


def _from_files(medium: Medium, files: ModelFiles, name: str, commit: str | None) -> Embedder:
    model = PRETRAINED[medium].model(files, name)
    return Embedder(
        Identity(name, files_revision(files.digest(), commit), model.width), _reader(medium), model
    )


def _reader(medium: Medium) -> Reader:
    if medium == "text":
        return TextReader()
    from twisard.embedding.photos.reader import PhotoReader

    return PhotoReader()
