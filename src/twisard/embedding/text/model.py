"""A pretrained sentence model: tokens, network and pooling."""

import os
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from twisard.embedding.embedder import Load, unit_length
from twisard.embedding.extras import require
from twisard.embedding.failures import failing_as
from twisard.embedding.files import SAFETENSORS, ModelFiles
from twisard.embedding.notes import Flaw
from twisard.embedding.pytorch import require_pytorch
from twisard.embedding.scattering import scattered
from twisard.embedding.text.networks import OnnxNetwork, TorchNetwork
from twisard.embedding.text.settings import read_settings
from twisard.embedding.text.tokens import Tokenizer


class SentenceModel:
    """Embeds texts in batches of equal length. Padding would cost time, and change a vector's last bits."""

    step = 1024
    """Enough for most lengths to fill a batch, at a few seconds between reports of progress."""

    @staticmethod
    def require_libraries() -> None:
        """Raise a ValueError that says what to install, before anything is downloaded."""
        # ONNX Runtime reports its use to Microsoft over the network, unless this is set when it is imported.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        for module in ("onnxruntime", "tokenizers"):
            require(module, "text")

    def __init__(self, files: ModelFiles, name: str) -> None:
        if needs_pytorch := files.weights.name == SAFETENSORS:
            require_pytorch(f"{name} has no ONNX file, so it")
        with failing_as(f"the embedder {name} cannot be used"):
            self._settings = read_settings(files)
            self._tokenizer = Tokenizer(files, self._settings)
            self._network = TorchNetwork(files) if needs_pytorch else OnnxNetwork(files)
            [probe] = self._network.run([np.array([self._tokenizer.read("a")[0]])], self._pool, 1)
        self.width, self._name = probe.shape[1], name

    def run(self, loads: Sequence[Load], threads: int) -> tuple[np.ndarray, list[Flaw]]:
        vectors = np.empty((len(loads), self.width), np.float32)
        tokens, flaws, by_length = [], [], defaultdict(list)
        for row, load in enumerate(loads):
            numbers, flaw = self._tokenizer.read(text := load())
            tokens.append(numbers)
            flaws.append(flaw)
            if flaw == Flaw.UNREADABLE:
                vectors[row] = scattered(text, self.width)
            else:
                by_length[len(numbers)].append(row)
        groups = [
            group
            for length, rows in sorted(by_length.items(), reverse=True)  # Threads finish on the short ones.
            for group in np.array_split(rows, -(-len(rows) // max(1, self._network.batch_tokens // length)))
        ]
        batches = [np.array([tokens[row] for row in group], np.int64) for group in groups]
        with failing_as(f"the embedder {self._name} failed"):
            for group, pooled in zip(groups, self._network.run(batches, self._pool, threads), strict=True):
                vectors[group] = pooled
        return vectors, flaws

    def _pool(self, states: np.ndarray) -> np.ndarray:
        return np.array([unit_length(self._settings.pool(text)) for text in states])
