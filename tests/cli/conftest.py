import io
import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from twisard.cli import main

CENTRES = {
    "cat": (2, 1000, "red"),
    "dog": (8, 3000, "cr\u00e8me"),
    "emu": (20, 9000, "grey"),
    "fox": (-9, 6000, "NA"),
}


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def table(self):
        return pd.read_csv(io.StringIO(self.out), dtype=str, keep_default_na=False)


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Run a command in this process, in a temporary folder.

    It must succeed or, with ``fails``, give one line that holds those words and a non-zero status.
    """
    monkeypatch.chdir(tmp_path)

    def run(command, *more, stdin=b"", fails=None):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        result = Result(main([*command.split(), *map(str, more)]), *capsys.readouterr())
        if fails is None:
            assert result.status == 0, result.err
        else:
            assert result.status != 0 and result.err.count("\n") == 1 and fails in result.err, result.err
        return result

    return run


@pytest.fixture(scope="session")
def animals():
    """Makes a table of well separated classes: two measurements, a category and the label."""

    def animals(kinds="cat dog", n_each=40, seed=0):
        random = np.random.default_rng(seed)
        rows = [
            (round(random.normal(length, 0.5), 2), int(random.normal(weight, 80)), colour, kind)
            for kind in kinds.split()
            for length, weight, colour in [CENTRES[kind]] * n_each
        ]
        return pd.DataFrame(rows, columns=["length", "weight", "colour", "kind"])

    return animals


@pytest.fixture
def model(run, animals):
    """train.csv of cats and dogs, its model in the file m, and new.csv with emus as well."""
    animals().to_csv("train.csv", index=False)
    animals("cat dog emu", seed=1).to_csv("new.csv", index=False)
    run("fit train.csv --label kind -o m")
    return "m"
