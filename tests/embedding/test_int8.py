"""The network that multiplies in bytes, against floats and across processors."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from twisard.embedding import open_embedder
from twisard.embedding.bert import Bert
from twisard.native.products import BLOCK, Linear

TEXTS = ["lost card", "Where is my parcel? It should have come on Friday.", "my train was late again " * 40]
DIGEST = "df38d530c694ad81"
"""Of their vectors. Saved models know their rows by these bits, so a change needs a new `precision`."""


def digest(embedder):
    return hashlib.sha256(embedder.embed(TEXTS, "text", 1).tobytes()).hexdigest()[:16]


@pytest.mark.parametrize("n_rows", [1, 6, 13])
def test_a_product_is_close_to_that_of_floats_and_the_same_for_a_row_alone(n_rows):
    random = np.random.default_rng(0)
    weights, bias, rows = (random.normal(size=shape) for shape in ((48, 3 * BLOCK), 48, (n_rows, 3 * BLOCK)))
    linear, expected = Linear.of(weights, bias), rows @ weights.T + bias
    assert np.linalg.norm(linear(rows) - expected) < 0.03 * np.linalg.norm(expected)
    assert linear(rows[-1:]).tobytes() == linear(rows)[-1].tobytes()


def test_no_sum_overflows_when_rows_lie_along_the_weights():
    random = np.random.default_rng(0)
    # Every number of nonzero entries meets another case of rounding, and of the two limits on a scale.
    rows = np.tri(BLOCK) * random.choice([-1.0, 1.0], BLOCK) * 10.0 ** random.integers(-6, 6, (BLOCK, 1))
    for weights in (rows, -rows, np.abs(rows)):
        products = Linear.of(weights, np.zeros(BLOCK))(np.vstack([weights, np.zeros(BLOCK)]))
        np.testing.assert_allclose(products[:-1], weights @ weights.T, rtol=0.05)
        assert not products[-1].any()


def test_vectors_are_close_to_those_of_floats(sentences, exported, messages):
    texts = [*messages["text"][:40], *TEXTS]
    ours, floats = (each.embed(texts, "text", 1) for each in (sentences, exported))
    assert (ours * floats).sum(axis=1).min() > 0.99
    assert not sentences.identity.matches(exported.identity)


def test_vectors_have_the_same_bits_on_every_processor(sentences, tmp_path):
    assert digest(sentences) == DIGEST
    script = "from test_int8 import *; print(digest(open_embedder('text')))"
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}  # No AVX, and no FMA.
    command = [sys.executable, "-c", script]
    done = subprocess.run(
        command, env=os.environ | plain, cwd=Path(__file__).parent, capture_output=True, text=True
    )
    assert done.stdout.strip() == DIGEST, done.stderr


def test_the_precision_is_a_setting_that_a_saved_identity_keeps(pytorch, sentences, exported):
    floats = open_embedder("text", "?precision=float32").identity
    vectors = open_embedder("text", None, floats).embed(TEXTS, "text", 1)
    assert vectors == pytest.approx(exported.embed(TEXTS, "text", 1), abs=1e-5)
    with pytest.raises(ValueError, match="other vectors"):
        open_embedder("text", "?precision=float32", sentences.identity)
    with pytest.raises(ValueError, match="precision must be int8 or float32"):
        open_embedder("text", "?precision=int4")


def test_a_model_with_only_an_onnx_file_is_refused(model_copy):
    with pytest.raises(ValueError, match=r"has no model\.safetensors"):
        open_embedder("text", f"{model_copy}?precision=int8")


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"model_type": "mpnet"}, "needs the model_type 'bert', and it has 'mpnet'"),
        ({"hidden_act": "relu"}, "needs the hidden_act 'gelu'"),
        ({"num_attention_heads": 8}, "multiple of 32"),
        ({}, "lacks the weights embeddings.word_embeddings.weight, in the shape"),
    ],
)
def test_a_network_that_the_kernels_cannot_run_is_refused(changed, message):
    settings = {"hidden_size": 128, "num_attention_heads": 4} | changed
    with pytest.raises(ValueError, match=message):
        Bert(settings, {"embeddings.word_embeddings.weight": np.zeros((10, 64))})
