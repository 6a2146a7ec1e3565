"""Open what a command's arguments name."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from twisard.cli.terminal import say

if TYPE_CHECKING:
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


def open_table_for(model: Any, path: str, *reading: Any, **settings: Any) -> Table:
    """`open_table` for a fitted model, whose column names help to find the header and the sheet."""
    from twisard.io.frames import ModelColumns

    return open_table(path, *reading, expected=ModelColumns.expected(model), **settings)


def open_model(
    path: Path, jobs: int = -1, false_reject_rate: float | None = None, needs: str = "predict"
) -> Any:
    """Load a model that has the method ``needs``, set to the command's threads and rejection rate."""
    from twisard import load

    model = load(path)
    if not hasattr(model, needs):
        raise ValueError(
            f"{path} holds a {type(model).__name__}, which cannot {needs.replace('partial_fit', 'learn')}"
        )
    if false_reject_rate is not None:
        if "false_reject_rate" not in model.get_params():
            raise ValueError(f"{path} holds a {type(model).__name__}, which has no --false-reject-rate")
        model.set_params(false_reject_rate=check_rate(false_reject_rate))
    return model.set_params(n_jobs=jobs)


def check_rate(rate: float) -> float:
    """Refuse a rate that is not a share, such as 5 for 5%."""
    if not 0 <= rate < 1:
        raise ValueError(f"--false-reject-rate is a share from 0 to below 1, such as 0.05; got {rate:g}")
    return rate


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
