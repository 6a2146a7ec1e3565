"""The list of commands, and the one place where an error becomes a line of text."""

import atexit
import errno
import gc
import glob
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from twisard.cli.demo import demo
from twisard.cli.discover import discover
from twisard.cli.evaluate import evaluate
from twisard.cli.events import events
from twisard.cli.examples import erase, examples, relabel, rename
from twisard.cli.explain import explain
from twisard.cli.export import export, warm_up
from twisard.cli.fit import fit
from twisard.cli.inspect import inspect
from twisard.cli.monitor import monitor
from twisard.cli.options import with_reading_options
from twisard.cli.predict import predict
from twisard.cli.serve import review, serve
from twisard.cli.terminal import say
from twisard.cli.update import forget, learn, merge, recalibrate, refit
from twisard.parameters import naming_options

_COMMANDS: tuple[Callable[..., None], ...] = (
    demo,
    fit,
    predict,
    explain,
    evaluate,
    discover,
    learn,
    forget,
    examples,
    rename,
    relabel,
    erase,
    merge,
    refit,
    events,
    monitor,
    recalibrate,
    inspect,
    export,
    warm_up,
    serve,
    review,
)

_OBJECTS_BETWEEN_COLLECTIONS = 200_000
"""The garbage collector's threshold. It is more objects than the imports make, and tables are held in arrays,
which leave no garbage.
"""
_LIST_OPTIONS = ("--ignore", "--keep", "--categorical", "--text", "--images")
"""The options that may be followed by several values."""

# The help is plain text, since drawing it with Rich would take longer than the rest of start-up.
app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in _COMMANDS:
    app.command()(with_reading_options(command))


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"twisard {version('twisard')}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Open set recognition: name the classes you know, answer "unknown" for the rest, and learn them later.

    Start with `twisard demo`.
    """


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status: 0, 1 for bad input, 2 for bad usage, or 3 for drift."""
    if arguments is None:  # This is the program itself, so process-wide settings may change.
        # Python would search the libraries for garbage while they are imported, and again at the exit.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
        arguments = _expand_wildcards(sys.argv[1:]) if sys.platform == "win32" else sys.argv[1:]
    words = _spread_lists(list(arguments)) or ["--help"]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with naming_options(), _warnings_as_lines(), _unwinding_on_terminate():
            # Typer's own runner would turn a closed pipe into a failure, and an error into a box of text.
            root = typer.main.get_command(app)
            with root.make_context("twisard", words) as context:
                root.invoke(context)
            sys.stdout.flush()
            return 0
    except typer.Exit as stop:
        return stop.exit_code
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except OSError as error:
        if _is_closed_pipe(error):
            # The reader has all that it wants. Redirect the output, so that exiting doesn't flush into it.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error)
    except MemoryError as error:
        return _fail(f"out of memory. {error}")
    except ValueError as error:
        return _fail(error)
    except Exception as error:
        # Typer's usage errors have no public base class in every supported version.
        if not hasattr(error, "format_message"):
            raise
        usage = getattr(getattr(error, "ctx", None), "command_path", "twisard")
        _fail(f"{error.format_message()} (see `{usage} --help`)")
        return 2


def _fail(cause: object) -> int:
    say(f"twisard: {' '.join(line.strip() for line in str(cause).split(chr(10))).strip()}")
    return 1


def _is_closed_pipe(error: OSError) -> bool:
    """Windows reports a write to a closed pipe as EINVAL. The same error about a file has the file's name."""
    invalid = error.errno == errno.EINVAL and error.filename is None
    return isinstance(error, BrokenPipeError) or (invalid and sys.platform == "win32")


def _expand_wildcards(words: Sequence[str]) -> list[str]:
    """Expand `~` and `*.twisard`, which Windows' shells don't. A word that matches no file is kept."""
    patterns = map(os.path.expanduser, words)
    return [match for word in patterns for match in sorted(glob.glob(word)) or [word]]  # noqa: PTH207


def _spread_lists(words: list[str]) -> list[str]:
    """Rewrite `fit TABLE --ignore a b` as `--ignore a --ignore b`.

    This is done only if the table comes first, since a later bare word can then mean nothing else.
    """
    if len(words) < 2 or (words[1].startswith("-") and words[1] != "-"):
        return words
    spread: list[str] = []
    for word in words:
        if len(spread) >= 2 and spread[-2] in _LIST_OPTIONS and not word.startswith("-"):
            spread.append(spread[-2])
        spread.append(word)
    return spread


@contextmanager
def _warnings_as_lines() -> Iterator[None]:
    """Print each distinct warning once, as a plain line on standard error."""
    said = set()

    def show_warning(message: Any, *_: Any, **__: Any) -> None:
        text = str(message)
        if text not in said:
            said.add(text)
            say(text)

    with warnings.catch_warnings():
        warnings.showwarning = show_warning
        yield


@contextmanager
def _unwinding_on_terminate() -> Iterator[None]:
    """Let `kill` or a closed terminal unwind the stack as Ctrl-C does, so that no temporary file is left."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    # Windows has no SIGHUP, and nohup ignores it on purpose.
    numbers = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
    previous = {
        number: signal.signal(number, lambda number, _: sys.exit(128 + number))
        for number in numbers
        if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
