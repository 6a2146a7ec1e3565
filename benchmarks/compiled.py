"""An exported model, compiled with ``driver.c`` and fed a table's rows."""

import struct
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from twisard import NoveltyDetector, OpenSetClassifier

DRIVER = Path(__file__).with_name("driver.c")


class Answers(NamedTuple):
    nearest: np.ndarray
    known: np.ndarray
    p_value: np.ndarray
    score: np.ndarray
    confidence: np.ndarray


class Compiled:
    """``build`` is a compiler and its flags, and ``runner`` an emulator, if the program needs one."""

    def __init__(
        self,
        model: OpenSetClassifier | NoveltyDetector,
        folder: Path,
        build: str = "cc -O2",
        runner: Sequence[str] = (),
    ) -> None:
        self._schema, self._rows = model.schema_, folder / "rows"
        model.export(folder / "model.h")
        run([*build.split(), "-I", folder, DRIVER, "-o", folder / "driver", "-lm"])
        self._command = [*runner, folder / "driver", self._rows]

    def answers(self, X: pd.DataFrame | np.ndarray) -> Answers:
        """``X`` has numbers, categories as text, times as seconds, and a vector in each embedded cell.

        For a model of one signal, it is a list of arrays of shape (channels, samples).
        """
        nearest, known, *rest = np.frombuffer(run([*self._command, self._write(X)])).reshape(-1, 5).T
        return Answers(nearest.astype(int), known > 0, *rest)

    def seconds_per_row(self, X: pd.DataFrame | np.ndarray, seconds: float) -> float:
        return float(run([*self._command, self._write(X), seconds]))

    def _write(self, X: pd.DataFrame | np.ndarray) -> int:
        schema = self._schema
        if schema.kinds == ("signal",):
            parts = (struct.pack("=i", each.shape[1]) + each.T.astype(float).tobytes() for each in X)
            self._rows.write_bytes(b"".join(parts))
            return len(X)
        frame = X if schema.names else pd.DataFrame(np.asarray(X)).add_prefix("x")
        categories = [name for name in schema.plain if schema.fields[name] == "category"]
        plain = frame[[name for name in schema.plain if name not in categories]].to_numpy(float)
        numbers = np.hstack([plain, *(np.stack(frame[name].tolist()) for name in schema.vectorizers)])
        with self._rows.open("wb") as file:
            for values, cells in zip(numbers, frame[categories].to_numpy(object), strict=True):
                file.write(values.tobytes())
                for cell in cells:
                    text = b"" if pd.isna(cell) else str(cell).encode()
                    file.write(struct.pack("=i", -1 if pd.isna(cell) else len(text)) + text)
        return len(frame)


def run(command: Sequence[object]) -> bytes:
    """The command's output. It must succeed, and print no warning."""
    done = subprocess.run([*map(str, command)], capture_output=True, check=False)
    if done.returncode or done.stderr:
        raise RuntimeError(f"{command[0]} ended with {done.returncode}:\n{done.stderr.decode()[:4000]}")
    return done.stdout
