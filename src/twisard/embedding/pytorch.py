"""Networks that come as safetensors, run by transformers and PyTorch."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

import numpy as np

from twisard.embedding.extras import require
from twisard.embedding.files import ModelFiles
from twisard.embedding.quiet import quiet
from twisard.native.threads import in_threads

Piece = TypeVar("Piece")

# Through these settings a config.json could have transformers fetch code, or read another file of weights.
UNSAFE_SETTINGS = ("_implementation", "auto_map", "quantization_config", "transformers_weights")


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
        if not key.startswith("_") and not key.endswith(UNSAFE_SETTINGS)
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
    # transformers fills absent weights at random. No pooler that has weights is used here.
    if absent := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise ValueError(f"{files.weights.name} lacks the weights {absent[0]}")
    return network.eval()


def one_thread_each(
    work: Callable[[Piece], np.ndarray], pieces: Sequence[Piece], threads: int
) -> list[np.ndarray]:
    """Like ``in_threads``, with PyTorch held to one thread for each piece, as more would change its sums."""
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
