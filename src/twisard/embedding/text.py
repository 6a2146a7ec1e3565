"""Embed texts with a pretrained sentence model: its settings, tokenizer, network and pooling.

The network runs in our own kernels, ONNX Runtime or PyTorch. It takes unpadded batches of token IDs, of shape
(texts, tokens), to states of shape (texts, tokens, width). Each batch runs on one thread, so that the vectors
do not depend on the number of threads.
"""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from twisard.embedding.boilerplate import without_boilerplate
from twisard.embedding.embedder import Load, unit_length
from twisard.embedding.flaws import Flaw, placeholder_vector
from twisard.embedding.languages import LanguageCheck
from twisard.embedding.libraries import failing_as, require
from twisard.embedding.mail import senders_part
from twisard.embedding.preparation import INT8, Preparation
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
INT8_LAYOUT = LAYOUT._replace(weights=(SAFETENSORS,))
_DEFAULT_TOKENS = 256
"""The length limit for a model that states none. The default model's authors state this one."""
_MAX_TOKENS = 8192
"""Attention's memory grows with the square of the length, so no model is given more."""
_READ_TOKENS = 2048
"""The most tokens that are read of a text, about 1,500 words, in as many windows as the model needs."""
_MAX_MESSAGE_CHARACTERS = 200_000
"""A longer text is no message, and is not searched for its sender's part."""
_CACHED_WORDS = 4096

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

    def __init__(self, preparation: Preparation) -> None:
        self._is_mail, self._boilerplate = preparation.reads_all, frozenset(preparation.boilerplate.split())

    def key(self, item: Any) -> bytes:
        return _as_text(item).encode()

    def load(self, item: Any) -> str:
        text = _as_text(item)
        if not self._is_mail or len(text) > _MAX_MESSAGE_CHARACTERS:
            return text
        return without_boilerplate(senders_part(text), self._boilerplate)


def _as_text(item: Any) -> str:
    if isinstance(item, os.PathLike):
        raise ValueError(f"expected text, got the path {os.fspath(item)}. Read the file, and pass its text")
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
        require("tokenizers", "text")

    def __init__(self, files: ModelFiles, name: str, preparation: Preparation) -> None:
        kind: type[_Int8Network | _TorchNetwork | _OnnxNetwork]
        if preparation.precision == INT8:
            kind = _Int8Network
        elif files.weights.name == SAFETENSORS:
            kind = _TorchNetwork
            require_pytorch(f"{name} has no ONNX file, so it")
        else:
            kind = _OnnxNetwork
            # ONNX Runtime reports its use to Microsoft, unless this is set when it is imported.
            os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
            require("onnxruntime", "text")
        with failing_as(f"the embedder {name} cannot be used"):
            self._settings = _read_settings(files, preparation)
            self._tokenizer = _Tokenizer(files, self._settings)
            self._network = kind(files)
            [probe] = self._network.run([np.array(self._tokenizer.read("a")[0])], self._pool, 1)
            if (preparation.truncate_dim or 0) > probe.shape[1]:
                raise ValueError(f"truncate_dim is more than its {probe.shape[1]:,} numbers")
        self.width, self._name = probe.shape[1], name

    def run(self, loads: Sequence[Load], threads: int) -> tuple[np.ndarray, list[Flaw]]:
        vectors = np.empty((len(loads), self.width), np.float32)
        windows: list[list[int]] = []
        flaws, spans = [], {}
        for row, load in enumerate(loads):
            own, flaw = self._tokenizer.read(text := load())
            flaws.append(flaw)
            if flaw == Flaw.UNREADABLE:
                vectors[row] = placeholder_vector(text, self.width)
            else:
                spans[row] = slice(len(windows), len(windows) + len(own))
                windows += own
        pooled = self._embed_windows(windows, threads)
        for row, span in spans.items():
            parts = pooled[span]
            vectors[row] = parts[0] if len(parts) == 1 else unit_length(parts.sum(axis=0, dtype=np.float64))
        return vectors, flaws

    def can_read(self, text: str) -> bool:
        """Whether the text would get a vector of its meaning, and not a placeholder."""
        return self._tokenizer.read(text)[1] != Flaw.UNREADABLE

    def _embed_windows(self, windows: list[list[int]], threads: int) -> np.ndarray:
        vectors, by_length = np.empty((len(windows), self.width), np.float32), defaultdict(list)
        for row, window in enumerate(windows):
            by_length[len(window)].append(row)
        groups = [
            group
            for length, rows in sorted(by_length.items(), reverse=True)  # Longest first, to balance threads.
            for group in np.array_split(rows, -(-len(rows) // max(1, self._network.batch_tokens // length)))
        ]
        batches = [np.array([windows[row] for row in group], np.int64) for group in groups]
        with failing_as(f"the embedder {self._name} failed"):
            for group, pooled in zip(groups, self._network.run(batches, self._pool, threads), strict=True):
                vectors[group] = pooled
        return vectors

    def _pool(self, states: np.ndarray) -> np.ndarray:
        return np.array([unit_length(self._settings.pool(text)[: self._settings.width]) for text in states])


class _Settings(NamedTuple):
    """What is done to a text before the network, and to its tokens' states after."""

    max_tokens: int
    prefix: str
    lower_case: bool
    pool: Callable[[np.ndarray], np.ndarray]
    """Reduces states of shape (tokens, width) to one vector."""
    reads_all: bool
    width: int | None
    """How many of a vector's first numbers are kept, or None for all."""
    keeps_end: bool
    """Whether a text that is too long loses its beginning, and not its end."""


def _read_settings(files: ModelFiles, given: Preparation) -> _Settings:
    """The model's settings, unless others are given, or a ValueError if it needs a step that is not here."""
    if (
        others := {step["type"].rpartition(".")[2] for step in files.settings("modules.json")}
        - _SUPPORTED_STEPS
    ):
        raise ValueError(f"it has a {min(others)} step. Pass its encode method as a callable")
    sentences, pooling = files.settings("sentence_bert_config.json"), files.settings("1_Pooling/config.json")
    prompts = files.settings("config_sentence_transformers.json")
    prefix = prompts.get("prompts", {}).get(prompts.get("default_prompt_name")) or ""
    prefix = prefix if given.prefix is None else given.prefix
    # Older files have a flag for each mode, such as "pooling_mode_cls_token".
    flags = [key for key, chosen in pooling.items() if key.startswith("pooling_mode_") and chosen]
    modes = [
        key.removeprefix("pooling_mode_").removesuffix("_tokens").removesuffix("_token") for key in flags
    ]
    mode = str(pooling.get("pooling_mode") or " and ".join(modes) or "mean")
    if mode not in _POOLINGS or (prefix and not pooling.get("include_prompt", True)):
        raise ValueError(f"its pooling ({mode}) is not supported. Pass its encode method as a callable")
    tokenizing = files.settings("tokenizer_config.json")
    longest = min(
        tokenizing.get("model_max_length", _MAX_TOKENS),
        files.settings("config.json").get("max_position_embeddings", _MAX_TOKENS),
    )
    # Newer releases of sentence-transformers state the length as the tokenizer's.
    stated = sentences.get("max_seq_length") or (longest if pooling else min(longest, _DEFAULT_TOKENS))
    lower_case = bool(sentences.get("do_lower_case"))
    width, side = given.truncate_dim, given.truncation_side
    if given.reads_all:
        width, side = width or prompts.get("truncate_dim"), side or tokenizing.get("truncation_side")
    max_tokens = int(min(stated, _MAX_TOKENS))
    return _Settings(max_tokens, prefix, lower_case, _POOLINGS[mode], given.reads_all, width, side == "left")


class _Tokenizer:
    """A model's tokenizer, without padding."""

    def __init__(self, files: ModelFiles, settings: _Settings) -> None:
        import tokenizers

        self._settings = settings
        self._tokenizer = tokenizers.Tokenizer.from_file(str(files.folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._is_wordpiece = isinstance(self._tokenizer.model, tokenizers.models.WordPiece)
        self._unknown = {self._tokenizer.token_to_id(token) for token in ("[UNK]", "<unk>")}
        self._language = LanguageCheck(lru_cache(_CACHED_WORDS)(self._count_tokens))
        # Each window begins with the special tokens and the prefix, and ends with the closing special tokens.
        frame = self._encode("a").sequence_ids
        self._n_after = frame[::-1].index(0)
        self._n_before = frame.index(0) + len(self._encode(settings.prefix.rstrip(), False))
        self._room = settings.max_tokens - self._n_before - self._n_after
        if self._room < 1:
            raise ValueError(f"its prefix leaves no room in the {settings.max_tokens:,} tokens that it reads")

    def read(self, text: str) -> tuple[list[list[int]], Flaw]:
        """The IDs of the tokens in each window of the text, up to the limit, and the text's flaw."""
        settings = self._settings
        most = max(_READ_TOKENS, self._room) if settings.reads_all else self._room
        length = max(most, settings.max_tokens) * _CHARACTERS_PER_TOKEN
        part = text[-length:] if settings.keeps_end else text[:length]
        encoding = self._encode(given := settings.prefix + part)
        numbers, start, stop = encoding.ids, self._n_before, len(encoding) - self._n_after
        before, after, is_cut = numbers[:start], numbers[stop:], stop - start > most
        if is_cut:
            start, stop = (stop - most, stop) if settings.keeps_end else (start, start + most)
        body = numbers[start:stop]
        is_plain = part.isascii() and part.isprintable() and self._unknown.isdisjoint(body)
        is_lost = not is_plain and self._is_lost(
            given.lower() if settings.lower_case else given, body, encoding.offsets[start:stop]
        )
        if len(body) <= self._room:
            windows = [numbers if not is_cut else before + body + after]
        else:  # They are equally long, so that every token weighs the same.
            pieces = np.array_split(body, -(-len(body) // self._room))
            windows = [before + piece.tolist() + after for piece in pieces]
        if is_lost or (settings.reads_all and self._language.is_foreign(part)):
            return windows, Flaw.UNREADABLE
        return windows, Flaw.CUT if is_cut or len(part) < len(text) else Flaw.NONE

    def _encode(self, text: str, with_special: bool = True) -> Any:
        text = text.lower() if self._settings.lower_case else text
        return self._tokenizer.encode(text, add_special_tokens=with_special)

    def _count_tokens(self, word: str) -> int:
        return len(self._encode(f" {word}", False))

    def _is_lost(self, text: str, numbers: list[int], offsets: list[tuple[int, int]]) -> bool:
        """Whether most letters are unknown to the model or, in a text without letters, any symbol is."""
        first = len(self._settings.prefix)
        was_read: dict[int, bool] = {}
        for number, (start, end) in zip(numbers, offsets, strict=True):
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


class _Int8Network:
    """A BERT network in a safetensors file, whose matrices are rounded to bytes."""

    batch_tokens = _BATCH_TOKENS

    def __init__(self, files: ModelFiles) -> None:
        from safetensors.numpy import load_file

        from twisard.embedding.bert import Bert

        self._network = Bert(files.settings("config.json"), load_file(files.weights))

    def run(self, batches: Sequence[np.ndarray], pool: _Pool, threads: int) -> list[np.ndarray]:
        """Run each batch through the network, and apply ``pool`` to its states."""
        return in_threads(lambda batch: pool(self._network.states(batch)), batches, threads)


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
