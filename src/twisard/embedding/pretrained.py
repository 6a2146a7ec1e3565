"""A pretrained model's files, in a folder or from the Hugging Face hub, and its network in PyTorch."""

import hashlib
import json
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from twisard.embedding.libraries import failing_as, quiet, require
from twisard.native.threads import in_threads

SAFETENSORS = "model.safetensors"

# Through these settings a config.json could have transformers fetch code, or read another file of weights.
_UNSAFE_SETTINGS = ("_implementation", "auto_map", "quantization_config", "transformers_weights")

Piece = TypeVar("Piece")


class Layout(NamedTuple):
    """The files that one kind of model is read from."""

    extra: str
    weights: tuple[str, ...]
    """The possible files of weights. The first that the model has is used."""
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()


class ModelFiles(NamedTuple):
    """A model's folder, which has been checked to hold the files of its layout."""

    folder: Path
    weights: Path
    layout: Layout

    @classmethod
    def find(cls, folder: Path, layout: Layout, name: str) -> "ModelFiles":
        """The model in ``folder``, or a ValueError that says what it lacks."""
        weights = [folder / file for file in layout.weights if (folder / file).is_file()]
        absent = [file for file in layout.required if not (folder / file).is_file()]
        if absent or not weights:
            lacking = absent[0] if absent else " or ".join(layout.weights)
            raise ValueError(f"{name} is not a model for {layout.extra}: it has no {lacking}")
        return cls(folder, weights[0], layout)

    def settings(self, file: str) -> Any:
        """The content of a JSON file, and an empty dict if the model has no such file."""
        path = self.folder / file
        return json.loads(path.read_bytes()) if path.is_file() else {}

    def digest(self) -> str:
        """A SHA-256 of every file that decides the vectors, so that a copy anywhere is recognised."""
        whole = hashlib.sha256()
        for path in (self.weights, *(self.folder / f for f in self.layout.required + self.layout.optional)):
            if path.is_file():
                with path.open("rb") as stream:
                    whole.update(hashlib.file_digest(stream, "sha256").digest())
        return whole.hexdigest()


def from_hub(name: str, commit: str | None, layout: Layout) -> ModelFiles:
    """Fetch a hub model at ``commit``, or with None at the commit that was first downloaded.

    The folder is named after the commit. The network is used only if the hub's cache lacks one of the files.
    """
    hub = require("huggingface_hub", layout.extra)
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    def snapshot(offline: bool) -> Path:
        download = partial(hub.snapshot_download, name, local_files_only=offline)
        folder = Path(download(revision=commit, allow_patterns=[*layout.required, *layout.optional]))
        # The listing chooses the weights, since another library may have left other ones in the cache.
        listed = {file.path for file in hub.get_cached_repo_tree(name, revision=folder.name)}
        weights = [file for file in layout.weights if file in listed]
        if weights and listed.issuperset(layout.required):
            download(revision=folder.name, allow_patterns=weights[0])
        return folder

    with suppress(OSError, ValueError, CachedRepoTreeNotFoundError):
        return ModelFiles.find(snapshot(offline=True), layout, name)
    failed = f"the embedder {name} is not a folder, and could not be downloaded from the Hugging Face hub"
    with failing_as(failed), quiet("huggingface_hub"):
        folder = snapshot(offline=False)
    return ModelFiles.find(folder, layout, name)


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
