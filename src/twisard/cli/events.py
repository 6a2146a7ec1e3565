"""twisard events"""

from __future__ import annotations

import json
import sys
from contextlib import nullcontext
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Annotated, Any

import typer

from twisard.cli import options
from twisard.cli.arguments import (
    check_table_output,
    lacks_summaries,
    open_default,
    open_table_for,
    with_standard_input,
)
from twisard.cli.options import option
from twisard.cli.terminal import progress, say, show
from twisard.parameters import count

if TYPE_CHECKING:
    from twisard.estimators.default import DefaultModel
    from twisard.monitoring.event_results import Event
    from twisard.monitoring.event_stream import EventStream
    from twisard.report.event_plots import Trace

_PICTURES = (".png", ".svg", ".pdf")
_SECONDS_BETWEEN_SAVES = 5.0
"""While rows are read as they come, the state is saved after each event, and otherwise at most so often."""


def events(
    model: options.ModelArgument,
    log: Annotated[
        str,
        typer.Argument(metavar="LOG", help="A table whose rows are in time order, or - for standard input."),
    ],
    time: Annotated[str | None, option("COLUMN", "The column of times, as dates or as seconds.")] = None,
    rows_per_false_event: Annotated[
        float | None,
        option(
            "ROWS", "Allow one false event in so many known rows. It is 10000 unless --state has its own."
        ),
    ] = None,
    time_per_false_event: Annotated[
        str | None,
        option("TIME", "Allow one false event in so much time, such as 12h or 30d. This needs --time."),
    ] = None,
    normal: Annotated[
        list[str] | None,
        option("LABEL", "A class that is normal, so that its rows raise no event. Repeatable."),
    ] = None,
    classes: Annotated[
        list[str] | None,
        typer.Option(
            "--class",
            metavar="LABEL",
            help="Raise events only for this class and for unknown rows. Repeatable.",
        ),
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Wait for more rows, until interrupted.")] = False,
    state: Annotated[
        Path | None,
        option(
            "FILE",
            "The stream's own file, which is not the model's state file. The search for events goes on from "
            "it if it exists, and is saved to it.",
        ),
    ] = None,
    restart: Annotated[bool, typer.Option("--restart", help="Start afresh, and replace --state.")] = False,
    plot: Annotated[
        Path | None, option("FILE", "Draw the log with its events, as .png, .svg or .pdf.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Write a .csv, .tsv, .xlsx or .parquet table, or - for CSV."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each event.")] = False,
    jobs: options.Jobs = -1,
    *,
    reading: options.Reading,
) -> None:
    """List the episodes of unknown rows in a log, and those of each class."""
    _check_outputs(model, log, state, plot, output)
    if as_json and str(output) == "-":
        raise ValueError("--json and -o - would both write to standard output")
    if follow and Path(log).is_dir():
        raise ValueError(f"--follow takes one file, and {log} is a folder")
    from twisard.storage.atomic import locked

    is_live, lists = follow or (not Path(log).is_file() and not Path(log).is_dir()), as_json or output is None
    with nullcontext() if state is None else locked(state), progress("Reading", not lists) as advance:
        from twisard.io.labels import find_class
        from twisard.monitoring.event_stream import check_pace_was_found
        from twisard.streaming.events import GrowingTable, LiveTable, read_events

        fitted = open_default(model, "raise events", jobs, lacks_summaries)
        given: dict[str, Any] = {
            name: labels and [find_class(label, fitted.classes_.tolist()) for label in labels]
            for name, labels in (("normal", normal or None), ("classes", classes or None))
        }
        given |= {"rows_per_false_event": rows_per_false_event, "time_per_false_event": time_per_false_event}
        stream = _open_stream(fitted, given, state, restart)
        kind = GrowingTable if follow else LiveTable if is_live else None
        table = open_table_for(fitted, log, reading, advance, single_pass=True, kind=kind)
        n_before, saved_at, trace = stream.n_rows, monotonic(), None
        if plot is not None:
            from twisard.report.event_plots import Trace

            trace = Trace(n_before)
        found = _Findings(lists, as_json, keeps=plot is not None or output is not None)
        interrupt: BaseException | None = None
        try:
            for read in read_events(stream, table, time):
                if trace is not None:
                    trace.add(read.frame, read.times)
                found.add([event for event in read.events if is_live or not event.ongoing])
                if state and is_live and (read.events or monotonic() > saved_at + _SECONDS_BETWEEN_SAVES):
                    stream.save(state)
                    saved_at = monotonic()
        except (KeyboardInterrupt, SystemExit) as error:  # That is how a run with no end is ended.
            if not is_live:
                raise
            interrupt = None if follow else error
        if not stream.n_rows:
            raise table.no_rows()
        if state is None:
            check_pace_was_found(stream)
        found.finish(stream.current)
        if output is not None:
            _write_events(
                output,
                found.kept,
                time is not None or any(event.start_time is not None for event in found.kept),
            )
        if trace is not None and plot is not None:
            _draw(plot, trace, found.kept)
        # The state is saved after all that can fail, so that a second try doesn't count the rows twice.
        if state is not None:
            stream.save(state)
    say(f"Found {count(found.n_events, 'event')} in {count(stream.n_rows - n_before, 'row')}.")
    for path in (output, plot):
        if path is not None and str(path) != "-":
            say(f"Wrote {path}")
    if interrupt is not None:  # A pipe may have had more rows, so the exit status must tell.
        raise interrupt


class _Findings:
    """Prints events as they come, and keeps them only if they are needed at the end."""

    def __init__(self, lists: bool, as_json: bool, keeps: bool) -> None:
        self._lists, self._as_json, self._keeps = lists, as_json, keeps
        self._ongoing: Event | None = None
        self.kept: list[Event] = []
        self.n_events = 0

    def add(self, events: list[Event]) -> None:
        from twisard.monitoring.event_results import describe

        for event in events:
            self.n_events += self._ongoing is None
            self._ongoing = event if event.ongoing else None
            self.kept += [event] * (self._keeps and not event.ongoing)
            if self._lists and self._as_json:
                print(json.dumps(_record(event), default=str, allow_nan=False))
            elif self._lists:
                show(describe(event, 1))
        sys.stdout.flush()

    def finish(self, current: Event | None) -> None:
        """Add the event that is still going on, unless it was printed when it was raised."""
        if current is not None:
            self.add([current] * (self._ongoing is None))
            self.kept.append(current)


def _check_outputs(model: Path, log: str, state: Path | None, plot: Path | None, output: Path | None) -> None:
    from twisard.storage.atomic import check_output

    check_table_output(output, [model, log])
    if plot is not None and plot.suffix.lower() not in _PICTURES:
        raise ValueError(f"the plot is a picture, so give it a name such as events.png, not {plot}")
    for path in filter(None, (state, plot)):
        check_output(path, with_standard_input([model, log]))
    if len({path.resolve() for path in (state, plot, output) if path}) < 3 - (state, plot, output).count(
        None
    ):
        raise ValueError("--state, --plot and --output must be different files")


def _open_stream(
    model: DefaultModel, given: dict[str, Any], state: Path | None, restart: bool
) -> EventStream:
    """A new stream with the ``given`` settings, or the saved one if it agrees with them."""
    from twisard.monitoring.event_stream import EventStream, settings_of
    from twisard.monitoring.files import EVENT_STREAM

    given = {name: value for name, value in given.items() if value is not None}
    if {"rows_per_false_event", "time_per_false_event"} <= given.keys():
        raise ValueError("give --rows-per-false-event or --time-per-false-event, and not both")
    new = EventStream(model, **given)
    if state is None or not EVENT_STREAM.is_saved_in(state) or restart:
        return new
    saved = EventStream.load(state, model)
    for names in (("rows_per_false_event", "time_per_false_event"), ("normal", "classes")):
        differs = any(settings_of(saved)[name] != settings_of(new)[name] for name in names)
        if differs and (named := [name for name in names if name in given]):
            option = "--" + named[0].replace("_", "-").replace("classes", "class")
            raise ValueError(f"{state} began with other settings than this {option}: pass --restart")
    return saved


def _record(event: Event) -> dict[str, Any]:
    """An event with its rows counted from 1, so that ``end`` is its last row."""
    return event._replace(start=event.start + 1, raised=event.raised + 1)._asdict()


def _write_events(output: Path, found: list[Event], has_times: bool) -> None:
    import pyarrow as pa

    from twisard.io.writers import write_table
    from twisard.monitoring.event_results import Event
    from twisard.table.cells import cell_text

    names = [name for name in Event._fields if has_times or not name.endswith("_time")]
    records = [_record(event) | {"columns": ", ".join(event.columns)} for event in found]
    types = {"start": pa.int64(), "end": pa.int64(), "raised": pa.int64(), "ongoing": pa.bool_()}
    columns = {
        name: pa.array([record[name] for record in records], types[name])
        if name in types
        else pa.array(
            [None if (cell := record[name]) is None else cell_text(cell) for record in records],
            pa.large_string(),
        )
        for name in names
    }
    write_table(output, [pa.table(columns)])


def _draw(plot: Path, trace: Trace, found: list[Event]) -> None:
    from matplotlib.figure import Figure

    from twisard.storage.atomic import atomic_write

    figure = trace.draw(Figure(layout="constrained"), found, None, 1)
    with atomic_write(plot) as stream:
        figure.savefig(stream, format=plot.suffix.lower()[1:], dpi=120)
