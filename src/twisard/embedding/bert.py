"""The BERT encoder (Devlin et al., 2019), with its matrix products in bytes.

A text's states have the same bits in every batch and on every processor. A model knows its rows by those
bits, and a library's quantised network promises neither: it scales a batch as a whole, and its rounding
magnifies the last bits in which processors differ. So nothing here uses BLAS or a library's ``exp``.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from twisard.native.jit import inline, kernel
from twisard.native.products import BLOCK, Linear
from twisard.native.simd import greater, load, multiply_add, peek, poke, store, sum_lanes, zeros

_SUPPORTED = {"model_type": "bert", "hidden_act": "gelu", "position_embedding_type": "absolute"}
_HEAD_STEP = 32
"""A head's width must be a multiple of this."""
_LOWEST_EXPONENT = -32.0
_GELU_LINEAR, _GELU_CUBIC = 1.5957691, 0.0713548
"""The logit of the normal distribution function is close to this polynomial (Hendrycks and Gimpel, 2016)."""


class _Layer(NamedTuple):
    queries_keys_values: Linear
    attended: Linear
    attended_norm: np.ndarray
    widen: Linear
    narrow: Linear
    narrow_norm: np.ndarray

    def apply(self, states: np.ndarray, length: int, n_heads: int, epsilon: np.float32) -> None:
        """Update ``states`` (tokens, width), which has one text of ``length`` tokens after another."""
        padded, mixed = -(-length // 16) * 16, np.empty_like(states)
        keys, shares = (np.zeros((rows, padded), np.float32) for rows in (states.shape[1], length))
        _attend(self.queries_keys_values(states), n_heads, keys, shares, mixed)
        _add_and_normalize(states, self.attended(mixed), self.attended_norm, epsilon)
        _gelu(wide := self.widen(states))
        _add_and_normalize(states, self.narrow(wide), self.narrow_norm, epsilon)


class Bert:
    """A network with the settings of a ``config.json``, and the ``weights`` that transformers saves."""

    def __init__(self, settings: Mapping[str, Any], weights: Mapping[str, np.ndarray]) -> None:
        for name, supported in _SUPPORTED.items():
            if (found := settings.get(name, supported)) != supported:
                raise ValueError(f"int8 needs the {name} {supported!r}, and it has {found!r}")
        width, self._n_heads = settings["hidden_size"], settings["num_attention_heads"]
        if width % (self._n_heads * _HEAD_STEP):
            raise ValueError(f"int8 needs heads whose width is a multiple of {_HEAD_STEP}")
        self._epsilon = np.float32(settings.get("layer_norm_eps", 1e-12))

        def read(name: str, *shape: int) -> np.ndarray:
            """An array of the given shape, in which 0 stands for any length. The kernels check none."""
            array = weights.get(name, weights.get(f"bert.{name}"))
            if (
                array is None
                or array.ndim != len(shape)
                or array.shape != tuple(a or b for a, b in zip(shape, array.shape, strict=True))
            ):
                raise ValueError(f"it lacks the weights {name}, in the shape that its settings give")
            return array.astype(np.float32, copy=False)

        def linear(n_outputs: int, n_inputs: int, *names: str) -> Linear:
            matrix = np.concatenate([read(f"{name}.weight", n_outputs, n_inputs) for name in names])
            return Linear.of(matrix, np.concatenate([read(f"{name}.bias", n_outputs) for name in names]))

        def norm(name: str) -> np.ndarray:
            return np.array([read(f"{name}.LayerNorm.{part}", width) for part in ("weight", "bias")])

        self._words, places, segments = (
            read(f"embeddings.{kind}_embeddings.weight", 0, width)
            for kind in ("word", "position", "token_type")
        )
        self._places, self._first_norm = places + segments[0], norm("embeddings")
        inner = settings["intermediate_size"]
        self._layers = [
            _Layer(
                linear(width, width, *(f"{at}.attention.self.{part}" for part in ("query", "key", "value"))),
                linear(width, width, f"{at}.attention.output.dense"),
                norm(f"{at}.attention.output"),
                linear(inner, width, f"{at}.intermediate.dense"),
                linear(width, inner, f"{at}.output.dense"),
                norm(f"{at}.output"),
            )
            for at in (f"encoder.layer.{number}" for number in range(settings["num_hidden_layers"]))
        ]

    def states(self, tokens: np.ndarray) -> np.ndarray:
        """The last states, of shape (texts, tokens, width), for token IDs of shape (texts, tokens)."""
        (n_texts, length), width = tokens.shape, self._words.shape[1]
        if length > len(self._places):
            raise ValueError(f"it reads at most {len(self._places):,} tokens")
        states = self._words[tokens.ravel()]
        _add_and_normalize(
            states, np.tile(self._places[:length], (n_texts, 1)), self._first_norm, self._epsilon
        )
        for layer in self._layers:
            layer.apply(states, length, self._n_heads, self._epsilon)
        return states.reshape(n_texts, length, width)


def compile_network() -> None:
    """Compile the kernels, which needs no model."""
    square, tall = (Linear.of(np.zeros((rows, BLOCK)), np.zeros(rows)) for rows in (BLOCK, 3 * BLOCK))
    states = np.ones((2, BLOCK), np.float32)
    _Layer(tall, square, states.copy(), square, square, states.copy()).apply(states, 2, 1, np.float32(1))


@inline
def _exp(power: np.float32) -> np.float32:
    """Three terms of the series for a 32nd of the power, squared five times. It errs less than the bytes."""
    small = greater(power, _LOWEST_EXPONENT) * np.float32(1 / 32)
    result = np.float32(1) + small * (np.float32(1) + small * np.float32(0.5))
    for _ in range(5):
        result *= result
    return result


@kernel
def _gelu(values: np.ndarray) -> None:
    """Multiply each value by the normal distribution function at that value."""
    for at in range(values.size):
        value = peek(values, at)
        logit = value * (np.float32(_GELU_LINEAR) + np.float32(_GELU_CUBIC) * value * value)
        poke(values, at, value / (np.float32(1) + _exp(-logit)))


@kernel
def _add_and_normalize(states: np.ndarray, update: np.ndarray, norm: np.ndarray, epsilon: np.float32) -> None:
    """Add ``update`` to ``states`` (tokens, width), and standardise each row to ``norm``'s scale and mean."""
    width, nothing = states.shape[1], zeros(np.float32, 16)
    for start in range(0, states.size, width):
        total = squares = nothing
        for at in range(start, start + width, 16):
            both = multiply_add(load(states, at, 16), load(update, at, 16), 1)
            store(states, at, both)
            total, squares = multiply_add(total, both, 1), multiply_add(squares, both, both)
        mean = sum_lanes(total) / np.float32(width)
        variance = greater(sum_lanes(squares) / np.float32(width) - mean * mean, 0)
        factor = np.float32(1) / np.sqrt(variance + epsilon)
        for column in range(width):
            standard = (peek(states, start + column) - mean) * factor
            poke(states, start + column, standard * peek(norm, column) + peek(norm, width + column))


@kernel
def _attend(
    projected: np.ndarray, n_heads: int, keys: np.ndarray, shares: np.ndarray, mixed: np.ndarray
) -> None:
    """Write to ``mixed`` (tokens, width) each head's softmax of queries times keys, times the values.

    ``projected`` (tokens, 3 * width) has the queries, keys and values. The scratch arrays hold one text:
    ``keys`` (width, padded length) its keys transposed, and ``shares`` (length, padded length) one softmax.
    """
    (width, padded), length = keys.shape, len(shares)
    head_width, nothing = width // n_heads, zeros(np.float32, 16)
    scale = np.float32(1) / np.sqrt(np.float32(head_width))
    for first in range(0, len(mixed), length):
        for token in range(length):
            for column in range(width):
                poke(
                    keys, column * padded + token, peek(projected, (3 * (first + token) + 1) * width + column)
                )
        for head in range(0, width, head_width):
            for token in range(length):
                query = 3 * (first + token) * width
                for others in range(0, padded, 16):
                    even = odd = nothing
                    for column in range(head, head + head_width, 2):
                        at = column * padded + others
                        even = multiply_add(even, load(keys, at, 16), peek(projected, query + column))
                        odd = multiply_add(
                            odd, load(keys, at + padded, 16), peek(projected, query + column + 1)
                        )
                    store(shares, token * padded + others, multiply_add(even, odd, 1))
            for row in range(0, shares.size, padded):
                highest = peek(shares, row)
                for other in range(length):
                    highest = greater(highest, peek(shares, row + other))
                for other in range(padded):
                    poke(shares, row + other, (peek(shares, row + other) - highest) * scale)
            for at in range(shares.size):
                poke(shares, at, _exp(peek(shares, at)))
            for token in range(length):
                for column in range(head, head + head_width, _HEAD_STEP):
                    total, sums = np.float32(0), zeros(np.float32, 32)
                    for other in range(length):
                        share = peek(shares, token * padded + other)
                        values = load(projected, (3 * (first + other) + 2) * width + column, 32)
                        total, sums = total + share, multiply_add(sums, values, share)
                    mean = multiply_add(zeros(np.float32, 32), sums, np.float32(1) / total)
                    store(mixed, (first + token) * width + column, mean)
