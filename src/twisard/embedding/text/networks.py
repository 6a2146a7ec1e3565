"""The two ways to run a sentence network: ONNX Runtime where the model has an ONNX file, else PyTorch.

Each takes batches of token numbers, of shape (texts, tokens) and unpadded, to states of shape (texts, tokens,
width). A batch runs on one thread, so the number of threads changes no sum.
"""

from collections.abc import Callable, Sequence

import numpy as np

from twisard.embedding.files import ModelFiles
from twisard.embedding.pytorch import load_network, one_thread_each
from twisard.native.threads import in_threads

Finish = Callable[[np.ndarray], np.ndarray]

BATCH_TOKENS = 256
"""Enough to pay for reading the weights, and few enough for the states to stay in the cache."""
PROBE_SHAPE = (3, 7)
"""Odd, so that a text's tokens fall in other places of the matrix kernels' tiles than when it is alone."""
ARCHITECTURES = ("bert", "distilbert", "mpnet", "roberta", "xlm-roberta")
FATAL_ONLY = 4


class OnnxNetwork:
    """A network in an ONNX file."""

    def __init__(self, files: ModelFiles) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = FATAL_ONLY
        self._session = onnxruntime.InferenceSession(files.weights, options, ["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._output = self._session.get_outputs()[0].name
        probe = np.arange(np.prod(PROBE_SHAPE)).reshape(PROBE_SHAPE)
        together = self._states(probe)
        if together.shape[:-1] != PROBE_SHAPE:
            raise ValueError(f"its first output, {self._output}, is not a state for each token")
        # A quantised network scales a batch as a whole, so its texts must go one at a time.
        alone = np.concatenate([self._states(row[None]) for row in probe])
        self.batch_tokens = BATCH_TOKENS if np.array_equal(together, alone) else 1

    def run(self, batches: Sequence[np.ndarray], finish: Finish, threads: int) -> list[np.ndarray]:
        """``finish`` of each batch's states."""
        return in_threads(lambda batch: finish(self._states(batch)), batches, threads)

    def _states(self, batch: np.ndarray) -> np.ndarray:
        inputs = {
            "input_ids": batch,
            "attention_mask": np.ones_like(batch),
            "token_type_ids": np.zeros_like(batch),
        }
        return self._session.run([self._output], {name: inputs[name] for name in self._inputs})[0]


class TorchNetwork:
    """A network in a safetensors file."""

    batch_tokens = 1
    """PyTorch picks its matrix kernels by size, so texts go one at a time."""

    def __init__(self, files: ModelFiles) -> None:
        self._network = load_network(files, ARCHITECTURES)

    def run(self, batches: Sequence[np.ndarray], finish: Finish, threads: int) -> list[np.ndarray]:
        """``finish`` of each batch's states."""
        import torch

        def work(batch: np.ndarray) -> np.ndarray:
            return finish(self._network(input_ids=torch.from_numpy(batch)).last_hidden_state.numpy())

        return one_thread_each(work, batches, threads)
