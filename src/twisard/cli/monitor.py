"""twisard monitor"""

from __future__ import annotations

import json
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Annotated

import typer

from twisard.cli import options
from twisard.cli.arguments import (
    check_report_output,
    lacks_summaries,
    open_default,
    open_table_for,
    with_standard_input,
)
from twisard.cli.options import option
from twisard.cli.terminal import progress, say, show

_DRIFT_STATUS = 3
"""The exit status for drift. Status 1 already means bad input, and 2 bad usage."""


def monitor(
    model: options.ModelArgument,
    table: options.TableArgument,
    state: Annotated[
        Path | None,
        option(
            "FILE",
            "The monitor's own file, which is not the model's state file. The monitor goes on from it if it "
            "exists, and is saved to it. So give only the rows that are new since the last run.",
        ),
    ] = None,
    restart: Annotated[bool, typer.Option("--restart", help="Start afresh, and replace --state.")] = False,
    false_alarm_chance: Annotated[
        float | None,
        option("CHANCE", "The chance of ever raising a false alarm. It is 0.01 unless --state has its own."),
    ] = None,
    report: options.Report = None,
    as_json: options.Json = False,
    jobs: options.Jobs = -1,
    *,
    reading: options.Reading,
) -> None:
    """Tell whether rows, in their order, have drifted from the known ones. Exit status 3 says they have."""
    from twisard.storage.atomic import check_output

    check_report_output(report, [model, table])
    if state is not None:
        check_output(state, with_standard_input([model, table]))
        if report is not None and report.resolve() == state.resolve():
            raise ValueError("--state and --report must be different files")
    from twisard.monitoring.files import MONITOR
    from twisard.storage.atomic import locked

    with nullcontext() if state is None else locked(state):
        with progress("Monitoring") as advance:
            from twisard import Monitor
            from twisard.io.frames import ModelColumns
            from twisard.monitoring.monitor import findings

            fitted = open_default(model, "be monitored", jobs, lacks_summaries)
            if state is not None and MONITOR.is_saved_in(state) and not restart:
                drift_monitor = Monitor.load(state, fitted)
                if false_alarm_chance not in (None, drift_monitor.false_alarm_chance):
                    raise ValueError(
                        f"{state} began with --false-alarm-chance {drift_monitor.false_alarm_chance:g}: "
                        "pass --restart to change it"
                    )
            else:
                drift_monitor = (
                    Monitor(fitted) if false_alarm_chance is None else Monitor(fitted, false_alarm_chance)
                )
            opened = open_table_for(fitted, table, reading, advance, single_pass=True)
            columns = ModelColumns(opened, fitted)
            for chunk in opened.chunks():
                drift_monitor.update(columns.frame(chunk))
        if report is not None:
            from twisard.report.page import write_drift_report

            write_drift_report(drift_monitor, report, Path(opened.name).name)
            say(f"Wrote {report}")
        # The state is saved after all that can fail, so that a second try doesn't count the rows twice.
        if state is not None:
            drift_monitor.save(state)
    with suppress(BrokenPipeError):  # A reader that leaves early must not turn drift into status 0.
        if as_json:
            print(json.dumps(drift_monitor.summary(), indent=2, allow_nan=False))
        else:
            for sentence in findings(drift_monitor):
                show(sentence)
    if drift_monitor.drifted:
        raise typer.Exit(_DRIFT_STATUS)
