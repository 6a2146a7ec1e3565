"""The model file stands alone and holds no row. The state beside it lets the model change."""

import os
import shutil
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from twisard import LatentClassifier, NoveltyDetector, OpenSetClassifier, TWiSARD, WiSARD, load
from twisard.storage.container import read_model
from twisard.table.cells import category_code

random = np.random.default_rng(0)
NUMBERS = np.r_[np.arange(600) % 3, 3, 3, 3, 3, 4]
LABELS = np.array(["fir", "oak", "yew", "elm", "unknown"])[NUMBERS]
FRAME = pd.DataFrame(random.normal(4 * NUMBERS[:, None], 1, (605, 6)), columns=list("abcdef"))
FRAME["soil"] = random.choice(["clay", "sand"], 605).astype(object)
FRAME.loc[[5, 8], "soil"] = "private-note"
FRAME.loc[::29, "b"] = np.nan
NEW = FRAME[::7].assign(a=lambda rows: rows["a"] * 1.4)
MODELS = [WiSARD(30), TWiSARD(30), OpenSetClassifier(), NoveltyDetector()]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


def shipped(model, folder):
    """The model as someone gets it who is sent its file alone."""
    model.save(folder / "ours")
    return load(shutil.copy(folder / "ours", folder / "theirs"))


@every_model
@pytest.mark.parametrize("grouped", [False, True])
def test_the_model_file_alone_gives_the_same_answers(model, grouped, tmp_path, monkeypatch):
    groups = {"groups": np.arange(605) // 50} if grouped and "false_reject_rate" in model.get_params() else {}
    model = clone(model).fit(FRAME, LABELS, **groups)
    alone = shipped(model, tmp_path)
    monkeypatch.setattr(type(model._scorer()), "calibrate", None)
    for twin in (alone, load(tmp_path / "ours"), load(tmp_path / "ours", state=False)):
        for ours, theirs in zip(model.decide(NEW), twin.decide(NEW), strict=True):
            np.testing.assert_array_equal(ours, theirs)
        assert np.array_equal(twin.matching(NEW), model.matching(NEW)) and twin.summary() == model.summary()
        np.testing.assert_array_equal(twin.prototypes(), model.prototypes())
        assert isinstance(model, WiSARD) or twin.explain(NEW) == model.explain(NEW)
    alone.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "ours").read_bytes()
    assert not (tmp_path / "again.state").exists()


def test_the_model_file_alone_discovers(tmp_path):
    model = shipped(OpenSetClassifier().fit(FRAME, LABELS), tmp_path)
    rows = pd.concat([FRAME[:600], FRAME[:90:3].assign(c=lambda rows: rows["c"] + 30)])
    groups = model.discover(rows)
    assert (groups[600:] == 0).mean() > 0.9 and (groups[:600] == -1).all()
    assert model.describe_groups(rows, groups)[0].contrasts[0].column == "c"


@every_model
@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda path: path.unlink(), "m.state is not there"),
        (lambda path: shutil.copy(path.with_name("other.state"), path), "belongs to another model"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "is truncated"),
    ],
)
def test_without_its_own_state_a_model_refuses_to_change(model, spoil, reason, tmp_path):
    whole = clone(model).fit(FRAME, LABELS)
    whole.save(tmp_path / "m")
    whole.blank().partial_fit(FRAME[:50], LABELS[:50]).save(tmp_path / "other")
    spoil(tmp_path / "m.state")
    model = load(tmp_path / "m")
    changes = [
        lambda: model.partial_fit(FRAME, LABELS),
        lambda: model.forget(FRAME, LABELS),
        lambda: model.merge(whole),
        lambda: whole.merge(model),
    ]
    changes += [] if isinstance(model, NoveltyDetector) else [lambda: model.forget_class("oak")]
    for change in changes + ([] if isinstance(model, WiSARD) else [model.refit]):
        with pytest.raises(ValueError, match=f"without the model's state: .*{reason}"):
            change()
    assert (model.predict(NEW) == whole.predict(NEW)).all()
    assert whole.merge(model.blank().partial_fit(FRAME[:9], LABELS[:9])).summary()["rows"] == 614


def rows_found(path, model):
    """How many training rows some array of a file gives back, as they came or on the model's scale."""
    numbers = FRAME[list("acdef")].to_numpy()
    tables = [FRAME[list("abcdef")].to_numpy()]
    if isinstance(model, LatentClassifier):
        tables = [
            model._parts.features.standardise(
                model._parts.features.of(model.schema_.bind(FRAME).block(0, 605))
            )
        ]
    elif views := model._state.plan.encoder.views:
        features = model._state.plan.encoder.encode(model.schema_.bind(FRAME).block(0, 605)).features
        linear = features[:, views.widths[0] : sum(views.widths[:2])]
        tables += [features[:, :6], linear, -2 * linear]
    found = set()
    for array in read_model(path).arrays.values():
        if array.dtype.kind == "f" and array.ndim >= 2 and array.size:
            for lines in (array.reshape(-1, array.shape[-1]), array.T.reshape(-1, len(array))):
                for table in (table for table in tables if 0 < table.shape[1] <= lines.shape[1]):
                    near = np.isclose(
                        table[:, None],
                        lines[:, : table.shape[1]],
                        rtol=0,
                        atol=0.002 * np.nanstd(table, axis=0).max(),
                    )
                    found.update(np.flatnonzero(near.all(axis=2).any(axis=1)))
    return len(found), sum(value.tobytes() in Path(path).read_bytes() for value in numbers.ravel())


@pytest.mark.parametrize(
    "model", [*MODELS, LatentClassifier("kernel")], ids=lambda model: type(model).__name__
)
def test_the_model_file_holds_no_row_and_no_rare_text(model, tmp_path):
    models = [clone(model).fit(FRAME, LABELS)]
    if not isinstance(model, LatentClassifier):
        models.append(models[0].blank())
    if hasattr(model, "forget_class"):
        models.append(clone(model).fit(FRAME, LABELS).forget_class("oak"))
    for each in models:
        each.save(tmp_path / "m")
        n_rows, n_values = rows_found(tmp_path / "m", each)
        assert n_rows == 0 and n_values <= 20  # The ends of each column's range are values of rows.
        assert b"private-note" not in (tmp_path / "m").read_bytes()
        arrays = read_model(tmp_path / "m").arrays.values()
        assert isinstance(model, LatentClassifier) or not any(
            (array == category_code("private-note")).any() for array in arrays if array.itemsize == 8
        )


def test_the_search_for_rows_finds_them_in_the_state(tmp_path):
    model = OpenSetClassifier().fit(FRAME, LABELS)
    model.save(tmp_path / "m")
    assert (
        rows_found(tmp_path / "m.state", model)[0] > 550
        and b"private-note" in (tmp_path / "m.state").read_bytes()
    )


def test_the_state_is_its_owners_alone_whatever_was_there(tmp_path):
    model = WiSARD(9).fit(FRAME, LABELS)
    model.save(tmp_path / "m")
    (tmp_path / "m.state").chmod(0o666)
    (tmp_path / "link").symlink_to(tmp_path / "m")
    model.save(tmp_path / "link")
    assert stat.S_IMODE((tmp_path / "m.state").stat().st_mode) == 0o600
    assert sorted(path.name for path in tmp_path.iterdir()) == ["link", "m", "m.state"]
    assert load(tmp_path / "link").forget(FRAME, LABELS).summary()["rows"] == 0


def test_a_users_file_is_not_taken_for_a_state_nor_a_state_for_a_model(tmp_path):
    model = WiSARD(9).fit(FRAME, LABELS)
    (tmp_path / "notes.state").write_text("mine")
    with pytest.raises(ValueError, match="not a model's state"):
        model.save(tmp_path / "notes")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    model.save(tmp_path / "m")
    with pytest.raises(ValueError, match="is a model's state: give the model file"):
        load(tmp_path / "m.state")


KILLED_SAVES = """
import os, signal, sys
from twisard import load

path, steps = sys.argv[1], [int(step) for step in sys.argv[2:]]
load(path).partial_fit([[1.0]], ["a"]).forget([[1.0]], ["a"]).save(path)  # No child has to load a kernel.
for step in steps:
    model = load(path).partial_fit([[1.0]], ["a"])
    if os.fork() == 0:
        calls = iter(range(99))
        sys.addaudithook(
            lambda event, what: event in ("open", "os.rename", "os.remove")
            and str(what[0]).startswith(os.path.dirname(path))
            and next(calls) == step
            and os.kill(os.getpid(), signal.SIGKILL)
        )
        model.save(path)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.wait()[1])
    print(status, load(path).forget([[0.0]], ["a"]).summary()["rows"] + 1, flush=True)
"""


def test_a_kill_at_any_step_leaves_a_pair_that_matches(tmp_path):
    """Each save is killed before another of its file operations, and starts from what the last one left."""
    WiSARD(4).fit([[0.0], [1.0]], ["a", "b"]).save(tmp_path / "m")
    steps = [str(step) for first in range(24) for second in range(1, 32, 4) for step in (first, second)]
    done = subprocess.run(
        [sys.executable, "-c", KILLED_SAVES, tmp_path / "m", *steps], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    status, rows = np.array([line.split() for line in done.stdout.splitlines()], int).T
    added, killed = np.diff(rows, prepend=2), status == -signal.SIGKILL
    assert set(added[killed]) == {0, 1} and set(added[~killed]) == {1}
    assert not killed[-1]  # So every step was reached.
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m", "m.state"]


def test_a_full_disk_leaves_the_old_pair(tmp_path, monkeypatch):
    model, fsync = WiSARD(9).fit(FRAME, LABELS), os.fsync
    model.save(tmp_path / "m")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for failing in (0, 1):
        calls = iter(range(9))

        def full(descriptor, calls=calls, failing=failing):
            if stat.S_ISREG(os.fstat(descriptor).st_mode) and next(calls) == failing:
                raise OSError(28, "No space left on device")
            fsync(descriptor)

        monkeypatch.setattr(os, "fsync", full)
        with pytest.raises(OSError, match="No space"):
            model.partial_fit(FRAME, LABELS).save(tmp_path / "m")
        assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_saves_and_loads_at_once_always_see_a_pair(tmp_path):
    models = [WiSARD(4).fit(FRAME[:n], LABELS[:n]) for n in (50, 60, 70)]

    def save_and_change(model):
        model.save(tmp_path / "m")
        return load(tmp_path / "m").forget(FRAME[:50], LABELS[:50]).summary()["rows"]

    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(save_and_change, models * 15)) <= {0, 10, 20}
