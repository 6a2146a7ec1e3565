"""The benchmark of all features leaves none out, and its rows run. No test looks at a time."""

import inspect
import re

import numpy as np
import pandas as pd
import pytest

import twisard
from benchmarks import features, targets
from benchmarks.printing import duration, ratio
from benchmarks.workloads import COMMANDS, SMALL, Row


def named(interface):
    rows = (row for row in features.ROWS if row.interface == interface)
    return {name for row in rows for name in re.findall("`(.+?)`", row.feature)}


def test_every_command_has_a_row():
    assert named("command") == set(COMMANDS) >= {"fit", "warm-up"}


def test_every_public_method_and_function_has_a_row():
    timed, public = named("Python"), [getattr(twisard, name) for name in twisard.__all__]
    assert {f"twisard.{each.__name__}" for each in public if inspect.isfunction(each)} <= timed
    owners = [each for each in public if hasattr(each, "fit") or hasattr(each, "update")]
    assert len(owners) >= 7
    for owner in owners:
        for name, function in inspect.getmembers(owner, inspect.isroutine):
            if name[0] != "_" and function.__module__.startswith("twisard"):
                # The default model's row stands for the others, except in the two main jobs.
                is_shared = hasattr(twisard.OpenSetClassifier, name) and name not in ("fit", "predict")
                is_default = owner is twisard.OpenSetClassifier or (is_shared and hasattr(owner, "fit"))
                assert (name if is_default else f"{owner.__name__}.{name}") in timed


def test_rows_run_through_each_interface_and_a_failure_loses_no_other(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("benchmarks.workloads._start_up", lambda: 1.0)  # Timing the imports takes seconds.
    pytest.importorskip("fastapi", reason="needs the extra `serve`")
    y = np.arange(70) % 3
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(70, 3)) + 5 * y[:, None], columns=list("abc"))
    work = features.make_workload(X, y.astype(str), (60, 10), tmp_path / "small", least_seconds=0)
    wanted = [("`predict`", "Python"), ("`forget`", "Python"), ("`predict`", "command"), ("`predict`", "C")]
    rows = [row for row in features.ROWS if row[:2] in [*wanted, ("`/recognize`", "HTTP")]]
    rows = [Row("broken", "Python", "", lambda _: 1 / 0), Row("even", "C", "", lambda _: (0.5, 2)), *rows]
    features.print_features(rows, {SMALL: work}, failures := [])
    lines = [line.strip("| ").split(" | ")[-2:] for line in capsys.readouterr().out.splitlines()[3:]]
    assert failures == ["ZeroDivisionError"] and lines[:2] == [["failed", *failures], ["500 ms", "4.0"]]
    assert len(lines) == 7 and all(float(times.replace(",", "")) > 0 for _, times in lines[1:])
    assert work.model.class_counts_.sum() == 60  # Only copies have forgotten rows.


def test_a_target_is_met_by_the_peers_time_over_ours(capsys):
    pair = [targets.faster("job", "peer", 2, lambda _, theirs=theirs: (1.0, theirs)) for theirs in (1.9, 2)]
    features.print_targets(pair, None, [])
    assert capsys.readouterr().out.splitlines()[3:] == [
        "| job | peer | 2x | 1.9x: 1.0 s against 1.9 s | no |",
        "| job | peer | 2x | 2.0x: 1.0 s against 2.0 s | yes |",
    ]


def test_figures_have_two_digits():
    assert [ratio(each) for each in (0.01234, 9.96, 1234.5)] == ["0.012", "10", "1,234"]
    assert [duration(each) for each in (2.5e-6, 0.0314, 61)] == ["2.5 µs", "31 ms", "61 s"]
