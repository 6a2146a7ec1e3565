"""twisard explain"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from twisard.cli import options
from twisard.cli.arguments import (
    check_table_output,
    explains_from_state,
    names_a_file,
    open_rejecting,
    open_table_for,
)
from twisard.cli.notes import describe_doubtful
from twisard.cli.terminal import progress, say, show
from twisard.io.rates import Rates
from twisard.parameters import count

if TYPE_CHECKING:
    import pyarrow as pa

    from twisard.estimators.rejecting import RejectingModel
    from twisard.explanation.results import Explanations
    from twisard.io.frames import ModelColumns
    from twisard.io.parts import Chunk
    from twisard.model.decision import Decision


class _Explained(NamedTuple):
    """A chunk, and of the rows in it that were explained: their numbers, decision and explanations."""

    numbers: list[int]
    chunk: Chunk
    decision: Decision
    explanations: Explanations
    n_doubtful: int
    """How many rows of the chunk are doubtful, whether or not they were explained."""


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
    max_error_rate: options.MaxErrorRate = None,
    jobs: options.Jobs = -1,
    *,
    reading: options.Reading,
) -> None:
    """Say which columns make each unknown row unfamiliar.

    With --output, writes the input columns, then nearest, p_value, and why_1, why_2 and so on. With a
    bound on wrong answers, doubtful follows. A doubtful row is familiar, so no column is blamed for it.
    """
    check_table_output(output, [model, table])
    to_file = names_a_file(output)
    with progress("Explaining", bar=to_file or not sys.stdout.isatty()) as report:
        from twisard.io.frames import ModelColumns
        from twisard.io.writers import write_table
        from twisard.streaming.predicting import confidence_fields

        rates = Rates(false_reject_rate, max_error_rate)
        fitted = open_rejecting(model, "explain", jobs, rates, explains_from_state)
        opened = open_table_for(fitted, table, reading, report, single_pass=True)
        columns = ModelColumns(opened, fitted)
        explained = _explain_chunks(fitted, columns, rows, top, only_unknown=output is None and not rows)
        if output is not None:
            top = top if "signal" in fitted.schema_.kinds else min(top, len(columns.fields))
            has_bound = "doubtful" in confidence_fields(fitted)
            tables = (_as_table(columns, part, top, has_bound) for part in explained)
            write_table(output, tables, columns.number_positions)
        else:
            n_shown, n_doubtful = _show(explained)
    if to_file:
        say(f"Wrote {output}.")
    elif output is None and not rows:
        say(f"Found {count(n_shown, 'row')} of no known class.{describe_doubtful(n_doubtful)}")


def _explain_chunks(
    model: RejectingModel, columns: ModelColumns, wanted: list[int] | None, top: int, only_unknown: bool
) -> Iterator[_Explained]:
    """Explain the ``wanted`` rows of each chunk, or the unknown ones, or else all."""
    from twisard.explanation.results import Explanations
    from twisard.streaming.predicting import is_unknown

    n_rows = 0
    for chunk in columns.table.chunks():
        first, n_rows = n_rows + 1, n_rows + len(chunk)
        numbers = list(range(first, n_rows + 1))
        if columns.log is not None:
            yield _explain_log(model, columns, chunk, first, wanted, top, only_unknown)
            continue
        if wanted:
            numbers = sorted({number for number in wanted if first <= number <= n_rows})
            chunk = chunk.take([number - first for number in numbers]) if numbers else chunk
        if not numbers:
            continue
        decision = model.decide(frame := columns.frame(chunk))
        n_doubtful = int(decision.doubtful.sum())
        if only_unknown:
            unknown = is_unknown(decision).nonzero()[0]
            numbers, decision, frame = (
                (first + unknown).tolist(),
                decision.where(unknown),
                frame.iloc[unknown],
            )
        explanations = model.explain(frame, top, decision=decision) if numbers else Explanations()
        yield _Explained(numbers, chunk, decision, explanations, n_doubtful)
    if not n_rows:
        raise columns.table.no_rows()
    if wanted and max(wanted) > n_rows:
        raise ValueError(f"{columns.table.name} has {count(n_rows, 'row')}, so there is no row {max(wanted)}")


def _explain_log(
    model: RejectingModel,
    columns: ModelColumns,
    chunk: Chunk,
    first: int,
    wanted: list[int] | None,
    top: int,
    only_unknown: bool,
) -> _Explained:
    """A row of a log can be judged only among its neighbours, so the rows are chosen afterwards."""
    import numpy as np

    from twisard.explanation.results import Explanations
    from twisard.streaming.predicting import is_unknown
    from twisard.table.schema import Bound

    with chunk.naming_lines():
        X = Bound(model.schema_, model.schema_.bind(columns.frame(chunk)))
    decision, at = model.decide(X), np.arange(len(chunk))
    at = at[np.isin(first + at, wanted) if wanted else is_unknown(decision) if only_unknown else slice(None)]
    found = model.explain(X, top, decision=decision) if len(at) else Explanations()
    chosen = Explanations(found[row] for row in at.tolist())
    return _Explained(
        (first + at).tolist(), chunk.take(at), decision.where(at), chosen, int(decision.doubtful.sum())
    )


def _show(explained: Iterator[_Explained]) -> tuple[int, int]:
    """Print the explanations. Return their number, and that of the doubtful rows."""
    n_shown = n_doubtful = 0
    for part in explained:
        n_shown, n_doubtful = n_shown + len(part.numbers), n_doubtful + part.n_doubtful
        # The rows of one window of a log share their explanation.
        for _, places in groupby(range(len(part.numbers)), lambda at: id(part.explanations[at])):  # noqa: B023
            at, *others = places
            explanation, number = part.explanations[at], part.numbers[at]
            rows = f"rows {number} to {part.numbers[others[-1]]}" if others else f"row {number}"
            heading, *reasons = explanation.lines()
            if part.decision.doubtful[at]:
                heading = (
                    f"doubtful: familiar (p-value {explanation.p_value:.3g}), but its confidence in "
                    f"{explanation.nearest!r} is only {part.decision.confidence[at]:.3g}"
                )
            for line in (f"{rows}: {heading}", *reasons):
                show(line)
    return n_shown, n_doubtful


def _as_table(columns: ModelColumns, part: _Explained, top: int, has_bound: bool) -> pa.Table:
    import pyarrow as pa

    from twisard.io.writers import add_columns

    explanations = part.explanations
    distinct = {id(each): each for each in explanations}
    worded = {
        key: list(map(str, each.main_reasons)) if each.rejected else [] for key, each in distinct.items()
    }
    reasons = [worded[id(explanation)] for explanation in explanations]
    added = {
        "nearest": [explanation.nearest for explanation in explanations],
        "p_value": [explanation.p_value for explanation in explanations],
    }
    for rank in range(top):
        texts = [found[rank] if rank < len(found) else None for found in reasons]
        added[f"why_{rank + 1}"] = pa.array(texts, pa.large_string())
    doubtful = {"doubtful": part.decision.doubtful} if has_bound else {}
    return add_columns(columns.passed_through(part.chunk), added | doubtful)
