"""Compiling exported models, and comparing their answers with Python's."""

import shutil

import numpy as np
import pandas as pd
import pytest

from benchmarks.compiled import Compiled

STRICT = "-Wall -Wextra -pedantic -Wshadow -Wconversion -Wdouble-promotion -Werror"
SANITIZED = (
    f"gcc -std=c99 -O1 {STRICT} -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
)
CORTEX_M4 = "arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16"
WILD = [0.0, -0.0, 5e-324, -1e-300, 1e9, -1e9, 3.5e38, -1e100, 1.7e308, -1.7e308]


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is absent: .ci/run lists the packages")


def assert_same(model, X, folder, build=SANITIZED, runner=(), for_c=None):
    """Every row gets Python's class, verdict, p-value and confidence. Returns Python's decision."""
    need(build.split()[0], *runner)
    answers = Compiled(model, folder, build, runner).answers(X if for_c is None else for_c)
    decision = model.decide(X)
    np.testing.assert_array_equal(model.classes_[answers.nearest], decision.nearest)
    np.testing.assert_array_equal(answers.known, decision.accepted)
    np.testing.assert_array_equal(answers.p_value, decision.p_value)
    # The C library's log1p may differ in its last bit.
    np.testing.assert_allclose(answers.score, decision.score, rtol=0, atol=1e-12)
    np.testing.assert_array_equal(answers.confidence, decision.confidence)
    return decision


def mixed(n_rows=600, n_classes=4, n_numbers=5, n_categories=2, gaps=0.05, seed=0):
    """A table and its labels, with skewed, whole and constant numbers, categories and gaps."""
    random = np.random.default_rng(seed)
    y = np.arange(n_rows) % n_classes
    numbers = random.normal(0, 3, (n_classes, n_numbers))[y] + random.normal(size=(n_rows, n_numbers))
    shapes = [lambda x: x, np.exp, np.round, lambda x: 1e9 + x / 1000, lambda x: 0 * x + 0.1]
    X = pd.DataFrame({f"n{at}": shapes[at % 5](column) for at, column in enumerate(numbers.T)}, range(n_rows))
    for at in range(n_categories):
        words = np.array(["tcp", "Stra\u00dfe", "\u03a3\u03bf\u03c6\u03cc\u03c2", "7", "a b"], object)
        X.insert(min(2 * at, X.shape[1]), f"c{at}", words[(y + at + (random.random(n_rows) < 0.2)) % 5])
    order = random.permutation(n_rows)
    return X.mask(random.random(X.shape) < gaps).iloc[order].reset_index(drop=True), y[order]


def spoiled(X, seed=0):
    """The rows, and then the same with gaps, new categories and wild values, and a row of nothing."""
    random, changed = np.random.default_rng(seed), X.copy()
    for name, column in X.items():
        if pd.api.types.is_numeric_dtype(column):
            column = column.astype(float)
            others = np.where(
                random.random(len(X)) < 0.3, random.choice(WILD, len(X)), column * random.normal(1, 2, len(X))
            )
        else:
            others = random.choice(["never seen", " TCP ", "STRASSE", "7.0", "", "x" * 300], len(X))
        changed[name] = column.mask(random.random(len(X)) < 1 / (1 + X.shape[1]), others)
    emptied = changed.mask(random.random(X.shape) < random.random((len(X), 1)) ** 2)
    return pd.concat([X, changed, emptied, X[:1].mask(np.ones((1, X.shape[1]), bool))], ignore_index=True)
