"""Everything that is printed for people. Users' text is shown as it is, never read as markup."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from twisard.parameters import count

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")

Progress = Callable[[int, float | None], None]


def printable(text: object) -> str:
    """Put text on one line, with control characters escaped so that they cannot drive the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], str(text))


def shortened(text: str, length: int) -> str:
    """The text, or if it has over ``length`` characters its beginning and three dots."""
    return text if len(text) <= length else f"{text[: length - 3]}..."


def say(message: object) -> None:
    """Print one line on standard error, which leaves standard output to the data."""
    print(printable(message), file=sys.stderr)


def show(line: object = "") -> None:
    """Print one line of a command's result on standard output."""
    print(printable(line))


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """Print a table on standard output. The first ``left`` columns align left, and the others right."""
    from rich.cells import cell_len

    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = (
            cell + gaps[index] if index < left else gaps[index] + cell for index, cell in enumerate(line)
        )
        print("  ".join(cells).rstrip())


@contextmanager
def progress(activity: str, bar: bool = True) -> Iterator[Progress]:
    """Show that work is going on, and when kernels are compiling, if standard error is a terminal.

    Yields a function to call with the rows so far and the share that is done, if known. Turn ``bar`` off
    while data goes to the same terminal.
    """
    from twisard.embedding.cache import caching_vectors

    with _display(activity, bar) as report:

        def embedded(done: int, total: int) -> None:
            report(done, done / total, "Embedding")

        with caching_vectors(embedded) as recall:  # Each text or photo is embedded once in a command.
            yield report
    for note in recall.notes():
        say(f"{note}.")


@contextmanager
def _display(activity: str, bar: bool) -> Iterator[Callable[..., None]]:
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from numba.core import event
    from rich import progress as bars
    from rich.console import Console

    class CompileNotice(event.Listener):
        def on_start(self, _: Any) -> None:
            _announce_compiling()

        def on_end(self, _: Any) -> None:
            """The notice stays on the screen."""

    columns = bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.TimeElapsedColumn()
    display = bars.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False, disable=not bar
    )
    with display, event.install_listener("numba:compile", CompileNotice()):
        task = display.add_task(activity, total=None)

        def report(n_rows: int, done: float | None, activity: str = activity) -> None:
            description = f"{activity}: {count(n_rows, 'row')}"
            display.update(task, description=description, completed=min(done or 0, 0.999), total=done and 1)

        yield report


@cache
def _announce_compiling() -> None:
    say("Compiling code for this machine. It is kept, so later runs start sooner.")
