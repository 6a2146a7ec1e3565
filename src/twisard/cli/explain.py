"""twisard explain"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from twisard.cli import options
from twisard.cli.arguments import (
    check_table_output,
    explains_from_state,
    names_a_file,
    open_rejecting,
    open_table_for,
)
from twisard.cli.terminal import count, progress, say, show

if TYPE_CHECKING:
    import pyarrow as pa

    from twisard.estimators.rejecting import RejectingModel
    from twisard.explanation.results import Explanations
    from twisard.io.frames import ModelColumns
    from twisard.io.parts import Chunk


def explain(
    model: options.ModelArgument,
    table: options.TableArgument,
    rows: Annotated[
        list[int] | None,
        typer.Option(
            "--row",
            min=1,
            metavar="N",
            help="Only this row, known or not; the first below the header is 1. Repeatable.",
        ),
    ] = None,
    top: Annotated[
        int, typer.Option("--top", min=1, max=100, metavar="N", help="The most columns to name.")
    ] = 3,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Write a table of every row instead: a file, or - for CSV."),
    ] = None,
    false_reject_rate: options.FalseRejectRate = None,
    jobs: options.Jobs = -1,
    *,
    reading: options.Reading,
) -> None:
    """Say which columns make each unknown row unfamiliar.

    With --output, writes the input columns, then nearest, p_value, and why_1, why_2 and so on.
    """
    check_table_output(output, [model, table])
    to_file = names_a_file(output)
    with progress("Explaining", bar=to_file or not sys.stdout.isatty()) as report:
        from twisard.io.frames import ModelColumns
        from twisard.io.writers import write_table

        fitted = open_rejecting(model, "explain", jobs, false_reject_rate, explains_from_state)
        opened = open_table_for(fitted, table, reading, report, single_pass=True)
        columns = ModelColumns(opened, fitted)
        explained = _explain_chunks(fitted, columns, rows, top, only_unknown=output is None and not rows)
        if output is not None:
            top = min(top, len(columns.fields))
            write_table(
                output, (_as_table(columns, *part[1:], top) for part in explained), columns.number_positions
            )
        else:
            n_shown = _show(explained)
    if to_file:
        say(f"Wrote {output}.")
    elif output is None and not rows:
        say(f"Found {count(n_shown, 'row')} of no known class.")


def _explain_chunks(
    model: RejectingModel, columns: ModelColumns, wanted: list[int] | None, top: int, only_unknown: bool
) -> Iterator[tuple[list[int], Chunk, Explanations]]:
    """Yield, for each chunk, the numbers of the rows to explain, those rows, and their explanations."""
    n_rows = 0
    for chunk in columns.table.chunks():
        first, n_rows = n_rows + 1, n_rows + len(chunk)
        numbers, decision = list(range(first, n_rows + 1)), None
        if wanted:
            numbers = sorted({number for number in wanted if first <= number <= n_rows})
        elif only_unknown:
            decision = model.decide(columns.frame(chunk))
            numbers = (first + (~decision.accepted).nonzero()[0]).tolist()
            decision = decision.where(~decision.accepted)
        if numbers:
            chunk = chunk.take([number - first for number in numbers])
            yield numbers, chunk, model.explain(columns.frame(chunk), top, decision=decision)
    if not n_rows:
        raise columns.table.no_rows()
    if wanted and max(wanted) > n_rows:
        raise ValueError(f"{columns.table.name} has {count(n_rows, 'row')}, so there is no row {max(wanted)}")


def _show(explained: Iterator[tuple[list[int], Chunk, Explanations]]) -> int:
    """Print the explanations, and return their number."""
    n_shown = 0
    for numbers, _, explanations in explained:
        n_shown += len(numbers)
        for number, explanation in zip(numbers, explanations, strict=True):
            heading, *reasons = explanation.lines()
            for line in (f"row {number}: {heading}", *reasons):
                show(line)
    return n_shown


def _as_table(columns: ModelColumns, chunk: Chunk, explanations: Explanations, top: int) -> pa.Table:
    import pyarrow as pa

    from twisard.io.writers import add_columns

    reasons = [explanation.main_reasons if explanation.rejected else [] for explanation in explanations]
    added = {
        "nearest": [explanation.nearest for explanation in explanations],
        "p_value": [explanation.p_value for explanation in explanations],
    }
    for rank in range(top):
        texts = [str(found[rank]) if rank < len(found) else None for found in reasons]
        added[f"why_{rank + 1}"] = pa.array(texts, pa.large_string())
    return add_columns(columns.passed_through(chunk), added)
