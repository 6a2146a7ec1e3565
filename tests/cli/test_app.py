import errno
import os
import pty
import resource
import signal
import subprocess
import sys
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path

import numba
import pytest

from twisard.cli import main, terminal
from twisard.io import writers


def test_help_imports_nothing_heavy():
    code = "import sys, twisard.cli; twisard.cli.main(['--help']); print(*sys.modules)"
    words = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "predict" in words
    assert not {"numpy", "pandas", "pyarrow", "sklearn", "numba", "rich"}.intersection(words)


def test_version():
    done = subprocess.run([sys.executable, "-m", "twisard", "--version"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, f"twisard {version('twisard')}\n")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fot", "fot"),
        ("fit train.csv --label kind", "--output"),
        ("fit absent.csv --label kind -o x", "absent.csv: No such file"),
        ("fit train.csv --label knid -o x", "did you mean 'kind'?"),
        ("fit train.csv --label 0 -o x", "count from 1"),
        ("fit train.csv --label kind --ignore wieght -o x", "did you mean 'weight'?"),
        ("fit train.csv --label kind -o train.csv", "would replace the input"),
        ("fit train.csv --label kind -o new.csv", "the output is a model file"),
        ("fit train.csv --label kind -o nowhere/x", "its folder does not exist"),
        ("fit train.csv --label kind --false-reject-rate 5 -o x", "such as 0.05"),
        ("fit train.csv --label kind --n-rams 5 -o x", "--n-rams needs --method twisard or wisard"),
        ("fit train.csv --label kind --method wisard --n-rams 999999999 -o x", "--n-rams is 999,999,999"),
        ("fit train.csv --method latent -o x", "needs --label"),
        ("fit train.csv --label kind --encoding nonsense -o x", "no text encoding"),
        ("fit train.csv --like m --seed 3 -o x", "--seed cannot be combined with --like"),
        ("fit m --label kind -o x", "m is a model file"),
        ("predict new.csv m", "new.csv is not a twisard model file"),
        ("predict m new.csv -o new.csv", "would replace the input"),
        ("predict m new.csv -o m", "would replace the input"),
        ("predict m new.csv -o out.json", "cannot write out.json"),
        ("predict m new.csv --jobs 0", "jobs"),
        ("predict m -", "standard input is empty"),
        ("inspect .", "Is a directory"),
        ("forget m -o m", "either a table"),
        ("forget m --class cats -o m", "did you mean 'cat'?"),
        ("merge m ./m -o x", "given twice"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(run, model, command, cause):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert run(command, fails=cause).out == ""
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_closed_pipe_ends_quietly(model, capsys, monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert main(["predict", model, "new.csv"]) == 0
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(("platform", "status"), [("win32", 0), ("linux", 1)])
def test_windows_reports_a_closed_pipe_as_an_invalid_argument(tmp_path, monkeypatch, platform, status):
    def refuse(*_, **__):
        raise OSError(errno.EINVAL, "Invalid argument")

    with (tmp_path / "out").open("w") as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stream)
        patch.setattr(sys, "platform", platform)
        patch.setattr("typer.main.get_command", refuse)
        assert main(["--version"]) == status


@pytest.mark.parametrize(("platform", "status"), [("win32", 0), ("linux", 1)])
def test_wildcards_are_expanded_where_the_shell_does_not(run, model, monkeypatch, platform, status):
    run("inspect m")  # so that nothing is first imported under another platform's name
    monkeypatch.setattr(sys, "argv", ["twisard", "inspect", "?"])
    monkeypatch.setattr(sys, "platform", platform)
    assert main() == status


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("ignored", [False, True])
def test_a_signal_leaves_no_draft_unless_it_is_ignored(run, model, monkeypatch, number, ignored):
    before, handler = set(Path().iterdir()), signal.SIG_IGN if ignored else lambda *_: None
    monkeypatch.setattr(writers, "_write_delimited", lambda *_, **__: signal.raise_signal(number))
    original = signal.signal(number, handler)
    try:
        with nullcontext() if ignored else pytest.raises(SystemExit, match=str(128 + number)):
            run("predict m new.csv -o o.csv")
    finally:
        assert signal.signal(number, original) == handler
    assert set(Path().iterdir()) - before == ({Path("o.csv")} if ignored else set())


@pytest.mark.parametrize(
    "command",
    [
        "predict m new.csv -o o.csv",
        "predict m new.csv -o o.xlsx",
        "predict m new.csv -o o.parquet",
        "learn m new.csv -o o",
    ],
)
def test_a_full_disk_leaves_the_earlier_file(run, model, command):
    run(command)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        run(command, fails=f"{command.split()[-1]}: File too large")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_text_is_never_markup_or_an_escape_code(run, animals):
    animals().replace({"cat": "[red]cat[/]", "dog": "\x1b[2Jdog"}).to_csv("t.csv", index=False)
    run("fit t.csv --label kind -o m")
    shown = run("inspect m").out + run("forget m --class zebra -o x", fails="zebra").err
    assert shown.count("[red]cat[/]") >= 2 and "\\x1b[2Jdog" in shown and "\x1b" not in shown


def test_a_terminal_sees_progress_and_the_compiler(monkeypatch):
    screen, device = pty.openpty()
    terminal._announce_compiling.cache_clear()
    with os.fdopen(device, "w") as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stream)
        patch.setenv("TERM", "xterm")
        with terminal.progress("Predicting") as report:
            numba.njit(lambda: 1)()
            report(1200, 0.5)
        print("END", file=stream, flush=True)
        shown = b""
        while b"END" not in shown:
            shown += os.read(screen, 2**16)
    os.close(screen)
    assert b"Compiling code" in shown and b"Predicting: 1,200 rows" in shown
