"""A model with a ``max_size`` keeps to it, and to its rate, whatever is done with it."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.datasets import load as load_table
from tests.export.building import mixed
from twisard import Monitor, NoveltyDetector, OpenSetClassifier, load
from twisard.cli.app import main
from twisard.parameters import check_size
from twisard.server.answers import Extras

X, y = mixed(9000, 8, 12, 0, gaps=0.01)
TRAIN, NEW = slice(3000), slice(3000, None)


def size_of(model, folder):
    model.save(folder / "model")
    return max((folder / "model").stat().st_size, model.export(folder / "model.h"))


def least_in(message):
    return int(re.search(r"the least that would do is ([\d,]+) bytes", str(message))[1].replace(",", ""))


def test_sizes_are_read_as_people_write_them():
    texts = ["78KiB", "78 kib", "78k", "78kB", "1.5 MB", "2MiB", "9,216 bytes", "9216"]
    assert [*map(check_size, texts)] == [79872, 79872, 78000, 78000, 1500000, 2097152, 9216, 9216]
    for bad in ("small", "1,5MB", "-3", "", 0, True, np.nan, np.inf, [1]):
        with pytest.raises(ValueError, match="max_size must be bytes"):
            OpenSetClassifier(max_size=bad).fit(X[:20], y[:20])


def test_letter_in_78_kib(data_dir, tmp_path):
    table = load_table("letter", data_dir)
    rows, labels, new, truth = table.X[:16000], table.y[:16000], table.X[16000:], table.y[16000:]
    model = OpenSetClassifier(max_size="78KiB").fit(rows, labels)
    assert size_of(model, tmp_path) <= 78 * 1024
    assert model.score(new, truth) >= 0.9
    accepted = model.fit(rows[labels < "U"], labels[labels < "U"]).decide(new).accepted
    assert accepted[truth < "U"].mean() > 0.93 and accepted[truth >= "U"].mean() < 0.6


@pytest.mark.parametrize("kind", [OpenSetClassifier, NoveltyDetector])
@pytest.mark.parametrize("max_size", [12_000, 40_000, 300_000])
def test_it_fits_keeps_its_rate_and_answers_alike_when_loaded(kind, max_size, tmp_path):
    known = y[TRAIN] < 7
    model = kind(0.1, max_size=max_size).fit(X[TRAIN][known], y[TRAIN][known])
    assert min(0.85 * max_size, 60_000) < size_of(model, tmp_path) <= max_size
    decision = model.decide(X[NEW])
    assert 0.06 < 1 - decision.accepted[y[NEW] < 7].mean() < 0.12
    assert decision.accepted[y[NEW] == 7].mean() < 0.5
    for state in (False, True):
        twin = load(tmp_path / "model", state=state)
        np.testing.assert_array_equal(twin.decide(X[NEW]).p_value, decision.p_value)
        twin.save(tmp_path / "twin")
        assert (tmp_path / "twin").stat().st_size <= max_size


@settings(max_examples=25)
@given(
    st.sampled_from([10, 200, 2000]),
    st.sampled_from([1, 2, 9, 120]),
    st.sampled_from([(1, 0), (0, 2), (6, 3), (200, 0), (2, 30)]),
    st.sampled_from([0, 0.2]),
    st.sampled_from(["", "\u6e29\u5ea6 of a long name " * 4]),
    st.floats(1, 4),
)
def test_too_small_a_size_names_the_least_that_would_do(
    tmp_path_factory, n_rows, n_classes, columns, gaps, prefix, factor
):
    rows, labels = mixed(n_rows, n_classes, *columns, gaps)
    rows, kind = rows.add_prefix(prefix), NoveltyDetector if n_classes == 1 else OpenSetClassifier
    # Among ten rows, a column of categories can be nearly all "7", which would be refused as ambiguous.
    rows = rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category"))
    with warnings.catch_warnings(action="ignore"):
        with pytest.raises(ValueError, match="max_size is 1,000 bytes, too small") as error:
            kind(max_size=1000).fit(rows, labels)
        least = least_in(error.value)
        for max_size in (least, int(factor * least)):
            assert (
                size_of(kind(max_size=max_size).fit(rows, labels), tmp_path_factory.mktemp("m")) <= max_size
            )
        with pytest.raises(ValueError, match="too small"):
            kind(max_size=least - 300).fit(rows, labels)


def test_learning_merging_and_forgetting_stay_exact_and_within_the_size(tmp_path):
    few = (y < 3) & (np.arange(len(y)) < 3000)
    model = OpenSetClassifier(max_size="20KiB").fit(X[few], y[few])
    model.save(tmp_path / "first")
    before, other = model.decide(X).p_value, model.blank().partial_fit(X[NEW], y[NEW])
    merged = load(tmp_path / "first").merge(other)
    model.partial_fit(X[NEW], y[NEW])
    assert size_of(model, tmp_path) <= 20 * 1024 and model.score(X[TRAIN], y[TRAIN]) > 0.9
    np.testing.assert_array_equal(merged.decide(X).p_value, model.decide(X).p_value)
    np.testing.assert_array_equal(load(tmp_path / "model").forget(X[NEW], y[NEW]).decide(X).p_value, before)


def test_a_model_that_outgrows_its_size_loses_nothing(tmp_path):
    model = OpenSetClassifier(max_size="10KiB").fit(X[:500], y[:500])
    model.save(tmp_path / "model")
    before = (tmp_path / "model").read_bytes()
    model.partial_fit(X[500:800], 100 + np.arange(300) // 2)
    with pytest.raises(ValueError, match="too small to save it") as error:
        model.save(tmp_path / "model")
    assert (tmp_path / "model").read_bytes() == before
    assert size_of(model.set_params(max_size=least_in(error.value)), tmp_path) <= model.max_size


def test_the_size_can_be_set_and_lifted_on_a_fitted_model(tmp_path):
    model = OpenSetClassifier().fit(X[TRAIN], y[TRAIN])
    whole, before = size_of(model, tmp_path), model.decide(X[NEW]).p_value
    assert size_of(model.set_params(max_size=whole // 4), tmp_path) <= whole // 4
    np.testing.assert_array_equal(model.set_params(max_size=None).decide(X[NEW]).p_value, before)
    ample = OpenSetClassifier(max_size="1GB").fit(X[TRAIN], y[TRAIN])
    np.testing.assert_array_equal(ample.decide(X[NEW]).p_value, before)


@pytest.mark.parametrize("learn", [True, False])
def test_recalibrating_and_class_rates_keep_to_the_size(learn, tmp_path):
    model = OpenSetClassifier(max_size="20KiB", class_rates=dict.fromkeys(range(4), 0.2))
    model.fit(X[TRAIN], y[TRAIN])
    moved = X[NEW].assign(n0=X["n0"] + np.random.default_rng(0).normal(0, 2, len(X)))
    model.recalibrate(moved[:3000], y[NEW][:3000], learn=learn)
    assert size_of(model, tmp_path) <= 20 * 1024
    rejected, has_rate = ~load(tmp_path / "model").decide(moved[3000:]).accepted, y[NEW][3000:] < 4
    assert 0.02 < rejected[~has_rate].mean() < 0.08 and 0.14 < rejected[has_rate].mean() < 0.25
    assert model.set_params(max_size="30KiB").summary()["recalibrated"]
    assert 0.02 < np.mean(~model.decide(moved[3000:]).accepted[~has_rate]) < 0.08


def test_without_its_state_a_small_model_watches_but_does_not_explain(tmp_path):
    OpenSetClassifier(max_size="12KiB").fit(X[TRAIN], y[TRAIN]).save(tmp_path / "model")
    shipped, whole = load(tmp_path / "model", state=False), load(tmp_path / "model")
    moved = X[NEW].assign(n0=X["n0"] + 20)
    assert Monitor(shipped).update(moved).drifted and Monitor(whole).update(moved).columns[0] == "n0"
    assert [Extras.offered(model).explain for model in (shipped, whole)] == [0, 1]
    for job in (lambda: shipped.explain(moved[:1]), shipped.prototypes, shipped.blank):
        with pytest.raises(ValueError, match="state"):
            job()


def test_commands(run, tmp_path, capsys):
    wide = pd.concat([X[:900].add_prefix(f"a long name for sensor {number} ") for number in range(8)], axis=1)
    wide.assign(kind=y[:900]).to_csv("wide.csv", index=False)
    least = least_in(
        run("fit wide.csv --label kind --max-size 1k -o m", fails="--max-size is 1,000 bytes").err
    )
    run(f"fit wide.csv --label kind --max-size {least} -o m")
    assert (tmp_path / "m").stat().st_size <= least
    run(f"fit wide.csv --label kind --max-size {least - 400} -o m", fails="too small")

    X[TRAIN].assign(kind=y[TRAIN]).to_csv("rows.csv", index=False)
    X[NEW].assign(n0=X["n0"] + 20)[:300].to_csv("moved.csv", index=False)
    run("fit rows.csv --label kind --max-size 12KiB -o m")
    assert re.search(r"max size: +12,288", run("inspect m").out)
    assert "blame" not in run("predict m moved.csv").err and "n0" in run("explain m moved.csv").out
    assert main(["monitor", "m", "moved.csv"]) == 3 and "'n0'" in capsys.readouterr().out
    run("fit rows.csv --label kind --like m -o part")
    run("merge m part -o both")
    run("refit m --max-size 30KiB -o larger")
    assert (tmp_path / "both").stat().st_size <= 12288 < (tmp_path / "larger").stat().st_size <= 30 * 1024
    run("fit rows.csv --label kind --method wisard --max-size 1MB -o m", fails="needs --method open-set")
    run("refit m --max-size 1k -o m", fails="the least that would do")
