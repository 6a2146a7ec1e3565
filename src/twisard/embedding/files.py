"""A pretrained model's files, in a folder or from the Hugging Face hub. Only data is fetched, never code."""

import hashlib
import json
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from twisard.embedding.extras import require
from twisard.embedding.failures import failing_as
from twisard.embedding.quiet import quiet

SAFETENSORS = "model.safetensors"


class Layout(NamedTuple):
    """The files that one kind of model is read from."""

    extra: str
    weights: tuple[str, ...]
    """The first of these that the model has is used."""
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()


class ModelFiles(NamedTuple):
    """A folder that has what its layout asks for."""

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
    """A hub model at ``commit``, or as first downloaded. Its folder is named after its commit.

    The network is asked only if the hub's cache lacks one of the files.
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
