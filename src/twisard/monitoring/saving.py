"""A monitor's file, in the container of the model files."""

import os
from pathlib import Path

import numpy as np

from twisard.monitoring.diagnosis import Tallies
from twisard.monitoring.history import History, width_for
from twisard.monitoring.watch import Watch
from twisard.storage.arrays import CheckedArrays, require, section
from twisard.storage.container import Contents, is_model_file, read_model, read_stamp, write_model

_MOST_ROWS = 2**53
"""Rows are counted in floats in places."""


def check_monitor_path(path: str | os.PathLike[str]) -> None:
    """Refuse to write over a model, its state or any other file that is no monitor's."""
    if Path(path).is_file() and Path(path).stat().st_size:
        stamp = read_stamp(Path(path))
        if stamp is None or "monitor" not in stamp[1]:
            raise ValueError(f"{path} is not a monitor's file, and would be replaced; choose another name")


def write_watch(path: str | os.PathLike[str], watch: Watch, settings: dict[str, object]) -> None:
    check_monitor_path(path)
    fields = watch._asdict()
    arrays = section("history", fields.pop("history")._asdict())
    arrays |= section("tallies", fields.pop("tallies")._asdict())
    write_model(path, {"monitor": settings}, arrays | section("watch", fields))


def read_contents(path: str | os.PathLike[str]) -> Contents:
    foreign = Path(path).is_file() and not is_model_file(path)
    if foreign or "monitor" not in (contents := read_model(path)).header:
        raise ValueError(f"{path} is not a monitor's file")
    return contents


def restore_watch(contents: Contents, like: Watch) -> Watch:
    """The saved state, if it has the shapes of ``like`` and its counts agree."""
    take, n_bets = CheckedArrays(contents.arrays).take, len(like.wealth)
    n_rows = int(take("history.n_rows", np.int64, low=0, high=_MOST_ROWS))
    size = -(-n_rows // width_for(n_rows))
    history = History(
        n_rows, take("history.unknown", np.int64, size, low=0), take("history.evidence", np.float64, size)
    )
    tallies = Tallies._make(
        take(f"tallies.{name}", np.int64, *counts.shape, low=0, high=n_rows)
        for name, counts in like.tallies._asdict().items()
    )
    require(
        (history.unknown <= history.sizes).all() and (tallies.bands.sum(axis=1) <= n_rows).all(),
        "it counts more rows than it has seen",
    )
    return Watch(
        history,
        take("watch.wealth", np.float64, n_bets),
        take("watch.leads", np.float64, n_bets, low=0),
        tallies,
        int(take("watch.alarm_row", np.int64, low=0, high=n_rows)),
        int(take("watch.winner", np.int64, low=0, high=n_bets - 1)),
    )
