"""The timed benchmarks run and compare like with like. No test looks at a time."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import explanations, latency, learning, max_size, pendigits, profiles, scale, speed
from benchmarks.datasets import Dataset, load
from twisard import WiSARD


def test_the_bare_probe_finds_the_keys_that_are_there():
    keys = np.array([[0, 2**62, 2**63, 3 * 2**62]], np.uint64)
    assert speed.probe(keys, keys) == 4 and speed.probe(keys, keys + np.uint64(1)) == 0


def test_wisardpkg_gets_the_papers_bits():
    rival = speed.Wisardpkg(WiSARD(1, 1, resolution=4))
    rival.low, rival.span = np.zeros(2), np.ones(2)
    assert rival.bits(np.array([[0.3, 0.9]])) == [[1, 0, 0, 0, 1, 1, 1, 1]]


def test_wisardpkg_is_as_accurate():
    pytest.importorskip("wisardpkg", reason="a benchmark-only dependency: make bench-setup")
    X, y = scale.simulate(900, 10, 0)
    models = WiSARD(20, 12, 8, bleaching=False), speed.Wisardpkg(WiSARD(20, 12, 8))
    ours, theirs = ((model.fit(X[:600], y[:600]).predict(X[600:]) == y[600:]).mean() for model in models)
    assert ours > 0.9 and theirs == pytest.approx(ours, abs=0.03)


def test_each_comparison_gives_the_seconds_of_both_sides(monkeypatch):
    pytest.importorskip("wisardpkg", reason="a benchmark-only dependency: make bench-setup")
    X, y = scale.simulate(300, 4, 0)
    split = pd.DataFrame({"split": np.where(np.arange(300) < 200, "train", "test")})
    results = []

    def run_once(*jobs, rounds):
        results.append([job() for job in jobs])
        return [1.0, 3.0]

    for module in (speed, explanations):
        monkeypatch.setattr(module, "load", lambda name, _: Dataset(name, pd.DataFrame(X), y, split))
        monkeypatch.setattr(module, "side_by_side", run_once)
    assert speed.predict_against_forest() == speed.fit_against_wisardpkg() == (1.0, 3.0)
    ours, theirs = explanations.explain_one_row()
    assert theirs / ours == pytest.approx(60)
    (labels, trees), (fitted, rival), (explained, predicted) = results
    assert (
        (labels == trees).mean() > 0.8 and isinstance(fitted, WiSARD) and isinstance(rival, speed.Wisardpkg)
    )
    assert len(explained) == len(predicted) and all(len(each) == 1 and each[0].reasons for each in explained)


def test_the_scale_benchmark_measures_a_model_that_works():
    cost = scale.measure("WiSARD", 3000, 10)
    assert cost.right > 0.95 and cost.table_bytes == 3000 * 40 * 4 and cost.model_bytes < cost.peak_bytes


def test_pendigits_is_reported_on_both_splits(data_dir, capsys):
    pendigits.main(["--data", str(data_dir)])
    rows = [line.split("|")[2:5] for line in capsys.readouterr().out.splitlines() if "%" in line]
    (right, _, caught), (shifted_right, _, shifted_caught) = (
        [float(c.strip(" %")) for c in row] for row in rows
    )
    assert right >= 90 and min(caught, shifted_caught) >= 80 and shifted_right > 88


def test_a_ratio_above_one_means_that_twisard_is_faster():
    assert latency.compared("job", "rival", 2e-5, 0.5) == ["job", "rival", "20.0 µs", "0.50 s", "25000.0x"]


def test_the_size_curve_keeps_to_each_size_and_ends_at_the_default(data_dir):
    curve = max_size.curve(load("satellite", data_dir), [16], 1)
    small, default = curve.to_dict("records")
    assert 12 < small["kib"] <= 16 and default["kib"] > 200 and min(curve["oscr"]) > 0.6
    line = max_size.plot({"satellite": curve}).axes[0].lines[0]
    np.testing.assert_array_equal(line.get_xydata(), curve[["kib", "oscr"]])


def test_a_profile_names_the_kernels():
    X, y = scale.simulate(900, 10, 0)
    found = profiles.shares(lambda: WiSARD().fit(X, y), 1, n_lines=10_000)
    assert found["writing._tally"] > 0 and found["writing.add_entries"] > 0


def test_learning_is_timed_beside_its_peers(data_dir):
    assert min(learning.learn_a_row(data_dir, n_rows=300, n_steps=2, form="dict")) > 0
    assert min(learning.page_change(data_dir, n_rows=400, n_changes=1)) > 0
