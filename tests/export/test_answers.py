"""An exported model gives Python's answers on every row."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.datasets import load as load_table
from tests.export.building import STRICT, assert_same, mixed, spoiled
from twisard import NoveltyDetector, OpenSetClassifier, load
from twisard.estimators.ram_model import fitted_model

FORMAT_1 = Path(__file__).parent.parent / "estimators" / "format_1"


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("letter", OpenSetClassifier()),
        ("nslkdd_test", OpenSetClassifier(max_size="78KiB")),
        ("everyday/automobile", OpenSetClassifier()),
        ("leaves_shape", NoveltyDetector(max_size="200KiB")),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_real_tables(name, model, data_dir, tmp_path):
    table = load_table(name, data_dir)
    model.fit(table.X[::2], table.y[::2])
    decision = assert_same(model, pd.concat([table.X, spoiled(table.X[:2000])]), tmp_path)
    assert 0.3 < decision.accepted.mean() < 0.97


@settings(max_examples=14)
@given(
    st.sampled_from([6, 40, 300, 900]),
    st.sampled_from([1, 2, 5, 40]),
    st.sampled_from([(1, 0), (0, 1), (0, 3), (3, 1), (7, 2), (70, 0)]),
    st.sampled_from([0, 0.02, 0.3]),
    st.sampled_from([None, 30_000, 90_000]),
    st.integers(0, 1000),
)
def test_any_table(tmp_path_factory, n_rows, n_classes, columns, gaps, max_size, seed):
    X, y = mixed(n_rows + 100, n_classes, *columns, gaps, seed)
    kind = NoveltyDetector if n_classes == 1 else OpenSetClassifier
    model = kind(0.1, max_size=max_size, random_state=seed)
    with warnings.catch_warnings(action="ignore"):
        assert_same(model.fit(X[:n_rows], y[:n_rows]), spoiled(X, seed), tmp_path_factory.mktemp("c"))


@pytest.mark.parametrize(
    "build",
    [
        "gcc -O1 -fno-signed-zeros -fno-trapping-math -fno-math-errno -ffp-contract=fast",
        "gcc -O1 -ffast-math -fsingle-precision-constant -fno-fast-math -fno-single-precision-constant",
        "clang -O1 -fno-signed-zeros -fno-trapping-math -fno-math-errno -fapprox-func",
        "clang -O0 -funsafe-math-optimizations -fno-honor-nans",
    ],
)
def test_the_parts_of_fast_math_that_build_change_no_answer(build, tmp_path):
    X, y = mixed(300)
    assert_same(OpenSetClassifier(max_size="50kB").fit(X, y), spoiled(X), tmp_path, build)


@pytest.mark.parametrize(
    ("build", "runner"),
    [
        (f"gcc -std=c99 -O2 {STRICT}", ()),
        (f"gcc -O3 -march=native {STRICT}", ()),
        (f"g++ -x c++ -std=c++11 -Os {STRICT}", ()),
        (f"clang -std=c99 -O2 -march=native {STRICT}", ()),
        (f"clang -x c++ -std=c++20 -O0 {STRICT}", ()),
        (f"aarch64-linux-gnu-gcc -O2 -static {STRICT}", ("qemu-aarch64",)),
    ],
    ids=["c99", "native", "c++", "clang", "clang c++", "64-bit ARM"],
)
def test_every_compiler(build, runner, tmp_path):
    for kind, n_classes, n_numbers in ((OpenSetClassifier, 4, 5), (NoveltyDetector, 1, 60)):
        X, y = mixed(700, n_classes, n_numbers)
        decision = assert_same(
            kind(max_size="200kB").fit(X[:500], y[:500]), spoiled(X), tmp_path, build, runner
        )
        assert len(set(decision.p_value)) > 50


def test_class_rates_and_examples_of_what_to_reject(tmp_path):
    X, y = mixed(1500)
    labels = np.array(["a", "b", "c", "unknown"])[y]
    model = OpenSetClassifier(class_rates={"a": 0.3}).fit(X[:1000], labels[:1000])
    accepted = assert_same(model, spoiled(X), tmp_path).accepted[1000:1500]
    shares = pd.Series(accepted).groupby(labels[1000:]).mean()
    assert shares["unknown"] < 0.2 and shares["a"] < 0.8 < shares["b"]


def test_a_model_that_has_changed_and_was_loaded_without_its_state(tmp_path):
    X, y = mixed(1200, 6)
    model = OpenSetClassifier().fit(X[y > 1], y[y > 1]).partial_fit(X[y < 2], y[y < 2]).forget_class(3)
    X, y = mixed(1500, 6)
    model.recalibrate(X[y != 3], y[y != 3], learn=False).save(tmp_path / "m")
    assert_same(load(tmp_path / "m", state=False), spoiled(X), tmp_path)


def test_columns_that_move_on(tmp_path):
    X, y = mixed(900)
    later = np.arange(900) >= 600
    X = X.assign(season=2020 + np.random.default_rng(0).integers(4, size=900) + 4 * later)
    X.loc[::50, "season"] += 500 * later[::50]
    batches = np.random.default_rng(1).integers(3, size=900)
    X["batch"], X["dose"] = [f"B{each}" for each in batches + 3 * later], batches + X["n0"] / X["n0"].std()
    model = OpenSetClassifier().fit(X[:600], y[:600])
    assert model.summary()["may_move_on"] == ["season", "batch"]
    assert assert_same(model, spoiled(X), tmp_path).accepted[600:900].mean() > 0.8


def test_a_time_is_its_seconds(tmp_path):
    X, y = mixed()
    seconds = 1.7e9 + 86400 * y + np.random.default_rng(0).integers(80000, size=len(y))
    timed = X.assign(when=pd.to_datetime(seconds, unit="s"))
    model = OpenSetClassifier(keep=["when"]).fit(timed[:400], y[:400])
    assert assert_same(model, timed, tmp_path, for_c=X.assign(when=seconds)).accepted.mean() > 0.9


def test_an_embedded_column_is_the_callers_vector(tmp_path):
    X, y = mixed(400, n_numbers=2, n_categories=1)
    random = np.random.default_rng(0)
    vectors = random.normal(size=(4, 24))[y] + random.normal(size=(400, 24))
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    X["note"] = [f"message {row}" for row in range(400)]
    X.loc[390:, "note"] = None

    def embedder(texts):
        return vectors[[int(text.split()[1]) % 400 if text.startswith("message ") else 0 for text in texts]]

    supplied = np.where(X[["note"]].isna(), np.nan, vectors)
    for columns in (list(X), ["note"]):
        model = OpenSetClassifier(text=["note"], embedder=embedder).fit(X[columns][:300], y[:300])
        assert_same(model, X[columns], tmp_path, for_c=X.assign(note=list(supplied)))
    assert '"note"' in (tmp_path / "model.h").read_text()


SPELLINGS = [
    ["tcp", "TCP", " tcp\t", "\u00a0Tcp\u3000"],
    ["Stra\u00dfe", "STRASSE"],
    ["\u039f\u0394\u039f\u03a3", "\u03bf\u03b4\u03bf\u03c2"],
    ["\U00010400", "\U00010428"],
    ["7", "7.0"],
    ["-0", "-0.0"],
    ["1", "True", "tRUE"],
    ["0", "false"],
    ["2024-02-29", "2024-02-29T00:00", "2024-02-29 00:00:00.000"],
    ["2024-03-01T10:20:30.5Z", "2024-03-01 10:20:30.500000+00:00"],
    ["2023-02-29"],
    ["10:20:30.500", "10:20:30.5"],
    ["(0.0, 2.5]", "(0, 2.5]"],
    ["mW"],
    ["MW"],
    ["y" * 128],
    ["y" * 129],
]


def test_categories_are_matched_however_they_are_spelled(tmp_path):
    y = np.arange(20 * len(SPELLINGS)) % len(SPELLINGS)
    model = OpenSetClassifier(categorical=["c"]).fit(pd.DataFrame({"c": [SPELLINGS[n][0] for n in y]}), y)
    texts = [text for texts in SPELLINGS for text in texts]
    expected = [number for number, texts in enumerate(SPELLINGS) for _ in texts]
    others = ["mw", "7.00", "07", "(", "2024-", "1.", ".0", "-", " ", None]
    labels = assert_same(model, pd.DataFrame({"c": texts + others}), tmp_path).label
    assert labels.tolist() == expected + [-1] * len(others)


@pytest.mark.parametrize("name", ["OpenSetClassifier", "NoveltyDetector"])
def test_a_model_from_format_1(name, tmp_path):
    record, model = json.loads((FORMAT_1 / "answers.json").read_text()), load(FORMAT_1 / f"{name}.twisard")
    X = pd.concat([pd.DataFrame(record[part]) for part in ("learned", "new")])[list(model.schema_.columns)]
    assert_same(model, spoiled(X.reset_index(drop=True)), tmp_path)


@pytest.mark.parametrize("max_size", [None, "24KiB"])
def test_trees_and_a_bound_on_wrong_answers(max_size, tmp_path):
    X = mixed(3000, 2, 8, 1)[0]
    y = (X["n0"] > X["n0"].median()) + 2 * (
        np.random.default_rng(0).random(3000) < X["n3"].rank(pct=True) ** 4
    )
    model = OpenSetClassifier(max_error_rate=0.1, max_size=max_size).fit(X[:2400], y[:2400])
    assert model.summary()["n_trees"] and assert_same(model, spoiled(X), tmp_path).doubtful.any()


@pytest.mark.parametrize("max_size", [None, "40KiB"])
def test_a_detector_with_suspects_and_a_law(max_size, tmp_path):
    random = np.random.default_rng(0)
    rows = random.normal(size=(1500, 3)) @ random.normal(size=(3, 12)) + random.normal(0, 0.01, (1500, 12))
    rows[::100] = random.normal(7, 0.01, (15, 12))
    X = pd.DataFrame(rows).add_prefix("n")
    model = NoveltyDetector(max_size=max_size).fit(X[:1200])
    calibration = fitted_model(model).calibration
    assert calibration.suspects and calibration.penalties.mahalanobis
    assert not assert_same(model, pd.concat([X, spoiled(X)]), tmp_path).accepted[1200:1500:100].any()
