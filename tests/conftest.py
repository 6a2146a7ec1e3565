import io
import os
import sys
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("TWISARD_DATA", ROOT.parent / "shared" / "data"))

os.environ.setdefault("NUMBA_CACHE_DIR", str(ROOT / "build" / "kernels"))
os.environ.setdefault("MPLBACKEND", "Agg")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real data sets. Skips the test where it is absent."""
    if not DATA.is_dir():
        pytest.skip("the real data sets are absent: point TWISARD_DATA at their folder")
    return DATA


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
    from twisard.cli import main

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
