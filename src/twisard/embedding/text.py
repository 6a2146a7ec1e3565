"""Embed texts with a pretrained sentence model: its settings, tokenizer, network and pooling.

The network runs in ONNX Runtime or PyTorch. It takes unpadded batches of token IDs, of shape (texts, tokens),
to states of shape (texts, tokens, width). Each batch runs on one thread, so that the vectors do not depend on
the number of threads.
"""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from twisard.embedding.embedder import Load, unit_length
from twisard.embedding.flaws import Flaw, placeholder_vector
from twisard.embedding.libraries import failing_as, require
from twisard.embedding.pretrained import (
    SAFETENSORS,
    Layout,
    ModelFiles,
    load_network,
    one_thread_each,
    require_pytorch,
)
from twisard.native.threads import in_threads
from twisard.table.cells import cell_text

LAYOUT = Layout(
    extra="text",
    weights=("onnx/model.onnx", "model.onnx", SAFETENSORS),
    required=("config.json", "tokenizer.json"),
    optional=(
        "tokenizer_config.json",
        "modules.json",
        "sentence_bert_config.json",
        "config_sentence_transformers.json",
        "1_Pooling/config.json",
    ),
)
_DEFAULT_TOKENS = 256
"""The length limit for a model that states none. The default model's authors state this one."""
_MAX_TOKENS = 8192
"""Attention's memory grows with the square of the length, so no model is given more."""

_POOLINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mean": lambda states: states.mean(axis=0, dtype=np.float64),
    "cls": lambda states: states[0],
    "max": lambda states: states.max(axis=0),
    "lasttoken": lambda states: states[-1],
}
_SUPPORTED_STEPS = {"Transformer", "Pooling", "Normalize"}

_CHARACTERS_PER_TOKEN = 32
"""A text is cut to this many characters per token to bound the tokenizer's time. Prose has about 5."""
_MAX_LOST_SHARE = 0.5
"""A text is unreadable if the vocabulary lacks more than this share of its letters."""
# A WordPiece vocabulary lists single letters of scripts that its model never learned, so that Russian is
# spelt out and not unknown, yet all of it gets much the same vector. A script that the model did learn has
# many longer pieces or, like Chinese, thousands of characters.
_MIN_SCRIPT_PIECES = 100
_MIN_SCRIPT_CHARACTERS = 1000

_BATCH_TOKENS = 256
"""Tokens in a batch: enough to amortise reading the weights, and few enough to stay in the CPU cache."""
_PROBE_SHAPE = (3, 7)
"""The batch that tests whether batching changes a vector.

Its sizes are odd, so that a text's tokens fall elsewhere in the matrix kernels' tiles than when it is alone.
"""
_ARCHITECTURES = ("bert", "distilbert", "mpnet", "roberta", "xlm-roberta")
_LOG_FATAL_ONLY = 4

_Pool = Callable[[np.ndarray], np.ndarray]


class TextReader:
    """Takes strings, UTF-8 bytes, and the numbers that a spreadsheet makes of messages such as "404"."""

    def key(self, item: Any) -> bytes:
        return self.load(item).encode()

    def load(self, item: Any) -> str:
        if not isinstance(item, str | bytes | Number):
            raise ValueError(f"expected text, got {type(item).__name__}")
        return cell_text(item).strip()


class SentenceModel:
    """Embeds texts in batches of equal length. Padding would cost time, and change a vector's last bits."""

    step = 1024
    """Texts per thread in one call: enough to fill batches of most lengths, and a few seconds of work."""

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
            self._settings = _read_settings(files)
            self._tokenizer = _Tokenizer(files, self._settings)
            self._network = _TorchNetwork(files) if needs_pytorch else _OnnxNetwork(files)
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
                vectors[row] = placeholder_vector(text, self.width)
            else:
                by_length[len(numbers)].append(row)
        groups = [
            group
            for length, rows in sorted(by_length.items(), reverse=True)  # Longest first, to balance threads.
            for group in np.array_split(rows, -(-len(rows) // max(1, self._network.batch_tokens // length)))
        ]
        batches = [np.array([tokens[row] for row in group], np.int64) for group in groups]
        with failing_as(f"the embedder {self._name} failed"):
            for group, pooled in zip(groups, self._network.run(batches, self._pool, threads), strict=True):
                vectors[group] = pooled
        return vectors, flaws

    def _pool(self, states: np.ndarray) -> np.ndarray:
        return np.array([unit_length(self._settings.pool(text)) for text in states])


class _Settings(NamedTuple):
    """What is done to a text before the network, and to its tokens' states after."""

    max_tokens: int
    prefix: str
    lower_case: bool
    pool: Callable[[np.ndarray], np.ndarray]
    """Reduces states of shape (tokens, width) to one vector."""


def _read_settings(files: ModelFiles) -> _Settings:
    """The model's own settings, or a ValueError if it needs a step that is not done here."""
    if (
        others := {step["type"].rpartition(".")[2] for step in files.settings("modules.json")}
        - _SUPPORTED_STEPS
    ):
        raise ValueError(f"it has a {min(others)} step. Pass its encode method as a callable")
    sentences, pooling = files.settings("sentence_bert_config.json"), files.settings("1_Pooling/config.json")
    prompts = files.settings("config_sentence_transformers.json")
    prefix = prompts.get("prompts", {}).get(prompts.get("default_prompt_name")) or ""
    # Older files have a flag for each mode, such as "pooling_mode_cls_token".
    flags = [key for key, chosen in pooling.items() if key.startswith("pooling_mode_") and chosen]
    modes = [
        key.removeprefix("pooling_mode_").removesuffix("_tokens").removesuffix("_token") for key in flags
    ]
    mode = str(pooling.get("pooling_mode") or " and ".join(modes) or "mean")
    if mode not in _POOLINGS or (prefix and not pooling.get("include_prompt", True)):
        raise ValueError(f"its pooling ({mode}) is not supported. Pass its encode method as a callable")
    longest = min(
        files.settings("tokenizer_config.json").get("model_max_length", _MAX_TOKENS),
        files.settings("config.json").get("max_position_embeddings", _MAX_TOKENS),
    )
    # Newer releases of sentence-transformers state the length as the tokenizer's.
    stated = sentences.get("max_seq_length") or (longest if pooling else min(longest, _DEFAULT_TOKENS))
    lower_case = bool(sentences.get("do_lower_case"))
    return _Settings(int(min(stated, _MAX_TOKENS)), prefix, lower_case, _POOLINGS[mode])


class _Tokenizer:
    """A model's tokenizer, without padding."""

    def __init__(self, files: ModelFiles, settings: _Settings) -> None:
        import tokenizers

        self._settings = settings
        self._tokenizer = tokenizers.Tokenizer.from_file(str(files.folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(settings.max_tokens)
        self._is_wordpiece = isinstance(self._tokenizer.model, tokenizers.models.WordPiece)
        self._unknown = {self._tokenizer.token_to_id(token) for token in ("[UNK]", "<unk>")}

    def read(self, text: str) -> tuple[list[int], Flaw]:
        """The IDs of the text's tokens, up to the model's length limit, and the text's flaw."""
        prefix, head = self._settings.prefix, text[: self._settings.max_tokens * _CHARACTERS_PER_TOKEN]
        given = (prefix + head).lower() if self._settings.lower_case else prefix + head
        encoding = self._tokenizer.encode(given)
        numbers = encoding.ids
        is_plain = head.isascii() and head.isprintable() and self._unknown.isdisjoint(numbers)
        if not is_plain and self._is_unreadable(given, len(prefix), encoding):
            return numbers, Flaw.UNREADABLE
        return numbers, Flaw.CUT if encoding.overflowing or len(head) < len(text) else Flaw.NONE

    def _is_unreadable(self, text: str, first: int, encoding: Any) -> bool:
        """Whether most letters are unknown to the model or, in a text without letters, any symbol is."""
        was_read: dict[int, bool] = {}
        for number, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
            was_read.update(dict.fromkeys(range(max(start, first), end), number not in self._unknown))
        if letters := [place for place in was_read if text[place].isalpha()]:
            lost = sum(not (was_read[place] and self._knows_script(text[place])) for place in letters)
            return lost > _MAX_LOST_SHARE * len(letters)
        return not was_read or not all(was_read.values())

    def _knows_script(self, letter: str) -> bool:
        return letter.isascii() or not self._is_wordpiece or _script(letter) in self._scripts

    @cached_property
    def _scripts(self) -> set[str]:
        pieces = {token.removeprefix("##") for token in self._tokenizer.get_vocab()} - {""}
        counts = Counter((_script(piece[0]), len(piece) > 1) for piece in pieces)
        return {
            script
            for (script, is_long), count in counts.items()
            if count >= (_MIN_SCRIPT_PIECES if is_long else _MIN_SCRIPT_CHARACTERS)
        }


def _script(letter: str) -> str:
    return unicodedata.name(letter, "").partition(" ")[0]


class _OnnxNetwork:
    """A network in an ONNX file."""

    def __init__(self, files: ModelFiles) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = _LOG_FATAL_ONLY
        self._session = onnxruntime.InferenceSession(files.weights, options, ["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._output = self._session.get_outputs()[0].name
        probe = np.arange(np.prod(_PROBE_SHAPE)).reshape(_PROBE_SHAPE)
        together = self._states(probe)
        if together.shape[:-1] != _PROBE_SHAPE:
            raise ValueError(f"its first output, {self._output}, is not a state for each token")
        # A quantised network scales a batch as a whole, so its texts must go one at a time.
        alone = np.concatenate([self._states(row[None]) for row in probe])
        self.batch_tokens = _BATCH_TOKENS if np.array_equal(together, alone) else 1

    def run(self, batches: Sequence[np.ndarray], pool: _Pool, threads: int) -> list[np.ndarray]:
        """Run each batch through the network, and apply ``pool`` to its states."""
        return in_threads(lambda batch: pool(self._states(batch)), batches, threads)

    def _states(self, batch: np.ndarray) -> np.ndarray:
        inputs = {
            "input_ids": batch,
            "attention_mask": np.ones_like(batch),
            "token_type_ids": np.zeros_like(batch),
        }
        return self._session.run([self._output], {name: inputs[name] for name in self._inputs})[0]


class _TorchNetwork:
    """A network in a safetensors file."""

    batch_tokens = 1
    """PyTorch picks its matrix kernels by size, so texts go one at a time."""

    def __init__(self, files: ModelFiles) -> None:
        self._network = load_network(files, _ARCHITECTURES)

    def run(self, batches: Sequence[np.ndarray], pool: _Pool, threads: int) -> list[np.ndarray]:
        """Run each batch through the network, and apply ``pool`` to its states."""
        import torch

        def work(batch: np.ndarray) -> np.ndarray:
            return pool(self._network(input_ids=torch.from_numpy(batch)).last_hidden_state.numpy())

        return one_thread_each(work, batches, threads)
