"""A pretrained model's files, in a folder or from the Hugging Face hub, and its network in PyTorch."""

import hashlib
import json
import os
import warnings
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from twisard.embedding.embedder import DIGEST_DIGITS
from twisard.embedding.libraries import failing_as, quiet, require
from twisard.embedding.onnx_files import data_files, holds_weights
from twisard.native.threads import in_threads

SAFETENSORS = "model.safetensors"

# Through these settings a config.json could have transformers fetch code, or read another file of weights.
_UNSAFE_SETTINGS = ("_implementation", "auto_map", "quantization_config", "transformers_weights")

_CACHED_FILES = 16
"""How many models' digests and checks are remembered, as each reads all the weights."""
_CLIP_TYPES = ("clip", "siglip")

Piece = TypeVar("Piece")


class Layout(NamedTuple):
    """The files that one kind of model is read from."""

    extra: str
    weights: tuple[str, ...]
    """The possible files of weights. The first that the model has is used, unless it is stale."""
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()


class Fitted(NamedTuple):
    """The digest of the files that a model was fitted with, and whether it covers ONNX data files."""

    digest: str | None
    with_data: bool

    def matches(self, files: "ModelFiles") -> bool:
        return files.digest(self.with_data) == self.digest


class ModelFiles(NamedTuple):
    """A model's folder, which has been checked to hold the files of its layout, and one file of weights."""

    folder: Path
    weights: Path
    layout: Layout
    modified: tuple[int, ...]
    """When the files were last changed, so that a cache tells a changed model from the one that it has."""

    @classmethod
    def find(cls, folder: Path, layout: Layout, name: str) -> list["ModelFiles"]:
        """The model in ``folder`` with each of its files of weights. A ValueError says what it lacks."""
        _refuse_other_libraries(folder, name)
        weights = [folder / file for file in layout.weights if (folder / file).is_file()]
        absent = [file for file in layout.required if not (folder / file).is_file()]
        if absent or not weights:
            lacking = absent[0] if absent else " or ".join(layout.weights)
            raise ValueError(f"{name} is not a model for {layout.extra}: it has no {lacking}")
        settings, found = [folder / file for file in layout.required + layout.optional], []
        for path in weights:
            paths = [path, *_data_files(path), *settings]
            found.append(
                cls(folder, path, layout, tuple(each.stat().st_mtime_ns for each in paths if each.is_file()))
            )
        return found

    def settings(self, file: str) -> Any:
        """The content of a JSON file, and an empty dict if the model has no such file."""
        path = self.folder / file
        return json.loads(path.read_bytes()) if path.is_file() else {}

    def digest(self, with_data: bool) -> str:
        """A SHA-256 of every file that decides the vectors, so that a copy anywhere is recognised.

        The models of file format 2 took it without the data files of an ONNX network.
        """
        return _digest(self, tuple(_data_files(self.weights)) if with_data else ())


def from_folder(folder: Path, layout: Layout, name: str, fitted: Fitted | None = None) -> ModelFiles:
    """The model in a folder, with the weights that were ``fitted`` with, or else with its current ones."""
    first, *others = choices = ModelFiles.find(folder, layout, name)
    if fitted:
        return next(filter(fitted.matches, choices), first)
    if others and others[-1].weights.name == SAFETENSORS and _is_stale(first, others[-1], name):
        stale = f"{first.weights.name} of {name} does not hold the weights of its {SAFETENSORS}"
        require_pytorch(
            f"{stale}. Export it again, or delete the one that is out of date. Running the latter"
        )
        warnings.warn(f"{stale}, so it may be out of date, and is not used.", stacklevel=2)
        return others[-1]
    return first


def from_hub(name: str, commit: str | None, layout: Layout, fitted: Fitted | None = None) -> ModelFiles:
    """Fetch a hub model at ``commit``, or with None at the commit that was first downloaded.

    The folder is named after the commit. The network is used only if the hub's cache lacks one of the files.
    If it is down, the weights that another library left in a cache will do.
    """
    hub = require("huggingface_hub", layout.extra)
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    def fetch(offline: bool) -> Path:
        download = partial(hub.snapshot_download, name, local_files_only=offline)
        folder = Path(download(revision=commit, allow_patterns=[*layout.required, *layout.optional]))
        # The listing chooses the weights, since another library may have left other ones in the cache.
        listed = {file.path for file in hub.get_cached_repo_tree(name, revision=folder.name)}
        if not listed.issuperset(layout.required) or _other_library(folder):
            return folder
        for file in (file for file in layout.weights if file in listed):
            download(revision=folder.name, allow_patterns=file)
            if data := [path.relative_to(folder).as_posix() for path in _data_files(folder / file)]:
                download(revision=folder.name, allow_patterns=data)
            # A pinned commit is known to be sound. Any other needs all its weights, to be compared.
            if fitted.matches(from_folder(folder, layout, name, fitted)) if fitted else commit:
                break
        return folder

    def choose(folder: Path) -> ModelFiles:
        if commit and not fitted:
            return ModelFiles.find(folder, layout, name)[0]
        return from_folder(folder, layout, name, fitted)

    cached = _in_caches(name, commit, layout)
    if fitted and (found := next(filter(fitted.matches, cached), None)):
        return found
    folder = None
    with suppress(OSError, ValueError, CachedRepoTreeNotFoundError):
        folder = fetch(offline=True)
    failed = f"the embedder {name} is not a folder, and could not be downloaded from the Hugging Face hub"
    try:
        with failing_as(failed), quiet("huggingface_hub"):
            folder = folder or fetch(offline=False)
    except ValueError:
        if not cached:
            raise
    return choose(folder or cached[0].folder)


def _in_caches(name: str, commit: str | None, layout: Layout) -> list[ModelFiles]:
    """The whole copies of a model in the hub's cache, and in that of sentence-transformers if it has one."""
    from huggingface_hub import try_to_load_from_cache

    found = []
    for cache in dict.fromkeys([None, os.environ.get("SENTENCE_TRANSFORMERS_HOME")]):
        look_up = partial(try_to_load_from_cache, name, cache_dir=cache, revision=commit)
        with suppress(OSError, ValueError):
            # transformers never asks for modules.json, so its copy of a sentence model lacks the pooling.
            is_whole = "modules.json" not in layout.optional or look_up("modules.json") is not None
            if is_whole and isinstance(config := look_up("config.json"), str):
                choices = ModelFiles.find(Path(config).parent, layout, name)
                found += [each for each in choices if all(map(Path.is_file, _data_files(each.weights)))]
    return found


def _other_library(folder: Path) -> str | None:
    """The family of the model, if it is one that only its own library can run."""
    config, steps = (
        path.read_text("utf-8", "replace") if path.is_file() else ""
        for path in (folder / "config.json", folder / "modules.json")
    )
    if '"pretrained_cfg"' in config:
        return "timm"
    is_clip = "CLIP" in steps or any(f'"{kind}"' in config for kind in _CLIP_TYPES)
    return "CLIP" if is_clip else None


def _refuse_other_libraries(folder: Path, name: str) -> None:
    if family := _other_library(folder):
        raise ValueError(
            f"{name} is a {family} model, which twisard does not run itself. In Python, pass as the "
            f"embedder a function that runs it: the page on text and photos has one for {family}"
        )


def _data_files(weights: Path) -> list[Path]:
    return _listed_data_files(weights, weights.stat().st_mtime_ns) if weights.suffix == ".onnx" else []


@lru_cache(_CACHED_FILES)
def _listed_data_files(weights: Path, modified: int) -> list[Path]:
    return data_files(weights)


@lru_cache(_CACHED_FILES)
def _is_stale(exported: ModelFiles, trained: ModelFiles, name: str) -> bool:
    with failing_as(f"the embedder {name} cannot be used"):
        return not holds_weights([exported.weights, *_data_files(exported.weights)], trained.weights)


@lru_cache(_CACHED_FILES)
def _digest(files: ModelFiles, data: tuple[Path, ...]) -> str:
    whole, settings = hashlib.sha256(), files.layout.required + files.layout.optional
    for path in (files.weights, *data, *(files.folder / file for file in settings)):
        if path.is_file():
            with path.open("rb") as stream:
                whole.update(hashlib.file_digest(stream, "sha256").digest())
    return whole.hexdigest()[:DIGEST_DIGITS]


def require_pytorch(purpose: str | None = None) -> None:
    """Raise a ValueError that says what to install, unless PyTorch and transformers are there."""
    for module in ("torch", "transformers"):
        require(module, "images", purpose)


def load_network(files: ModelFiles, architectures: Collection[str]) -> Any:
    """The network, without its task's head. Only transformers' own code for ``architectures`` is run."""
    import torch
    import transformers
    from transformers.utils import logging

    settings = {
        key: value
        for key, value in files.settings("config.json").items()
        if not key.startswith("_") and not key.endswith(_UNSAFE_SETTINGS)
    }
    if (architecture := settings.pop("model_type", None)) not in architectures:
        raise ValueError(f"its type is {architecture!r}, not {', '.join(architectures)}. Use a callable")
    with quiet("transformers"):
        had_bars = logging.is_progress_bar_enabled()
        logging.disable_progress_bar()
        try:
            network, report = transformers.AutoModel.from_pretrained(
                files.folder,
                config=transformers.AutoConfig.for_model(architecture, **settings),
                dtype=torch.float32,
                use_safetensors=True,
                trust_remote_code=False,
                local_files_only=True,
                output_loading_info=True,
            )
        finally:
            if had_bars:
                logging.enable_progress_bar()
    # transformers fills absent weights at random. Only the pooler's may be absent, as it is unused.
    if absent := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise ValueError(f"{files.weights.name} lacks the weights {absent[0]}")
    return network.eval()


def one_thread_each(
    work: Callable[[Piece], np.ndarray], pieces: Sequence[Piece], threads: int
) -> list[np.ndarray]:
    """Like ``in_threads``, with one PyTorch thread for each piece, since more would change the rounding."""
    import torch

    def alone(piece: Piece) -> np.ndarray:
        torch.set_num_threads(1)
        with torch.inference_mode():
            return work(piece)

    before = torch.get_num_threads()
    try:
        return in_threads(alone, pieces, threads)
    finally:
        torch.set_num_threads(before)
