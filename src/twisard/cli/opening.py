"""Open what a command's arguments name."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from twisard.cli.terminal import say
from twisard.parameters import check_rate

if TYPE_CHECKING:
    from twisard.estimators.base import RamModel
    from twisard.estimators.types import Model, RejectingModel
    from twisard.io.tables import Table


def open_table(
    path: str,
    header: bool | None = None,
    sheet: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    *,
    expected: Collection[str] = (),
    single_pass: bool = False,
    on_progress: Callable[[int, float | None], None] | None = None,
) -> Table:
    """Open a table with the reading options, and tell the user what was skipped or chosen."""
    from twisard.io.parts import ReadOptions
    from twisard.io.tables import Table

    delimiter = "\t" if delimiter in ("tab", "\\t") else delimiter
    options = ReadOptions(header, sheet, delimiter, decimal, encoding)
    table = Table(path, options, expected=expected, single_pass=single_pass)
    table.on_progress = on_progress
    for note in table.notes:
        say(note)
    return table


def open_table_for(model: Model, path: str, *reading: Any, **settings: Any) -> Table:
    """`open_table` for a fitted model, whose column names help to find the header and the sheet."""
    from twisard.io.frames import ModelColumns

    return open_table(path, *reading, expected=ModelColumns.expected(model), **settings)


def open_model(path: Path, jobs: int = -1, false_reject_rate: float | None = None) -> Model:
    """Load a model, set to the command's threads and rejection rate."""
    from twisard import load
    from twisard.estimators.types import DefaultModel

    model: Model = load(path)
    model.n_jobs = jobs
    if false_reject_rate is not None:
        if not isinstance(model, DefaultModel):
            raise ValueError(f"{path} holds a {type(model).__name__}, which has no --false-reject-rate")
        model.false_reject_rate = check_rate(false_reject_rate)
    return model


def open_changeable(path: Path, job: str, jobs: int, false_reject_rate: float | None = None) -> RamModel:
    """`open_model`, for a ``job`` that only the models on RAMs can do."""
    from twisard.estimators.base import RamModel

    if not isinstance(model := open_model(path, jobs, false_reject_rate), RamModel):
        raise ValueError(f"{path} holds a {type(model).__name__}, which cannot {job}")
    return model


def open_rejecting(path: Path, job: str, jobs: int, false_reject_rate: float | None) -> RejectingModel:
    """`open_model`, for a ``job`` that is about rejected rows."""
    from twisard.estimators.types import RejectingModel

    if not isinstance(model := open_model(path, jobs, false_reject_rate), RejectingModel):
        raise ValueError(f"{path} holds a {type(model).__name__}, which cannot {job}")
    return model


def names_a_file(output: Path | None) -> bool:
    """Whether an output goes to a file, and not to standard output."""
    return output is not None and str(output) != "-"


def check_table_output(output: Path | None, inputs: Iterable[str | Path]) -> None:
    """Refuse, before the work, a table that cannot be written or would replace an input or a model."""
    from twisard.io.writers import output_format
    from twisard.storage.atomic import check_output
    from twisard.storage.container import is_model_file

    if output is None or not names_a_file(output):
        if sys.stdout is sys.__stdout__ and Path("/dev/stdout").is_file():
            check_output("/dev/stdout", with_standard_input(inputs))  # appending to an input would never end
    else:
        output_format(output)
        check_output(output, with_standard_input(inputs))
        if is_model_file(output):
            raise ValueError(f"{output} is a model file, which a table would replace; choose another name")


def check_model_output(output: Path, inputs: Iterable[str | Path]) -> None:
    """Refuse, before the work, a model that cannot be written or would replace a table."""
    from twisard.storage.atomic import check_output

    check_output(output, with_standard_input(inputs))
    if str(output) == "-" or output.suffix.lower() in (".csv", ".tsv", ".gz", ".xlsx", ".parquet"):
        raise ValueError(f"the output is a model file, so give it a name such as model.twisard, not {output}")


def with_standard_input(inputs: Iterable[str | Path]) -> list[str | Path]:
    """Standard input may be redirected from the very file that is to be written."""
    return ["/dev/stdin" if str(path) == "-" and sys.stdin is sys.__stdin__ else path for path in inputs]
