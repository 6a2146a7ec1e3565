"""Servers as processes of their own."""

import ast
import http.client
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.serving import started
from tests.server.parts import Client, belt, records
from twisard import load
from twisard.cli import main
from twisard.server.app import listen

# A save renames three files. This server sends itself SIGKILL just before or after a chosen rename.
DOOMED = """
import os, signal, sys
from twisard.cli import main

replace, steps = os.replace, iter(range(int(sys.argv[1]), -1, -1))

def step():
    if not next(steps):
        os.kill(os.getpid(), signal.SIGKILL)

def counted(source, target):
    if str(target).endswith((".nbi", ".nbc")):  # Numba renames files too, when it fills its cache.
        return replace(source, target)
    step(), replace(source, target), step()

os.replace = counted
main(sys.argv[2:])
"""
STEPS_IN_A_SAVE = 6


@pytest.mark.parametrize(
    ("job", "step", "has_springs"),
    [("learn", 2, False), ("learn", 3, True), ("undo", 3, False)],
)
def test_a_kill_during_a_save_keeps_every_acknowledged_update(serve, path, job, step, has_springs):
    rows, n_saves = records(washer=60, spring=40), 1 if job == "learn" else 2
    options = "serve", path, "--review", "--port", 0
    with started("-c", DOOMED, n_saves * STEPS_IN_A_SAVE + step, *options) as server:
        client = Client(server.port, token=server.token)
        client.answers(rows)
        washers, springs = (group["ids"] for group in client.ok("/review/groups")["groups"])
        client.change("learn", washers, "washer")
        with pytest.raises((http.client.HTTPException, ConnectionError)):
            client.undo(client.change("learn", springs, "spring")["change"])
        assert server.process.wait() == -signal.SIGKILL

    assert load(path).summary()["classes"] == {"bolt": 200, "nut": 200, "washer": 60} | (
        {"spring": 40} if has_springs else {}
    )
    client = serve(review=True)
    changes = client.ok("/review/changes")["changes"]
    assert [change["label"] for change in changes] == ["spring"] * has_springs + ["washer"]
    assert client.ok("/review/status")["n_waiting"] == (0 if has_springs else 40)
    for change in changes:
        client.undo(change["id"])
    assert load(path).classes_.tolist() == ["bolt", "nut"] and client.ok("/review/status")["n_waiting"] == 100


def test_a_table_that_is_reviewed_twice_counts_once_and_the_token_is_never_shown(path, monkeypatch):
    belt(1, bolt=50, washer=30).to_csv(table := path.with_name("today.csv"), index=False)
    (secret := path.with_name("token")).write_text((token := "a-token-for-the-tests") + "\n")
    command, seen = ("-m", "twisard", "review", path, table, "--port", 0), []
    for options in (("--token-file", secret), ()):
        with started(*command, *options) as server:
            client, signed = Client(server.port), {"authorization": f"Bearer {token}"}
            assert client.send("/review/groups").status == 401
            ids = client.send("/review/groups", **signed).json["groups"][0]["ids"]
            seen.append(client.send("/review/rows", {"ids": sorted(ids)}, **signed).json["rows"])
            assert client.send("/review/overview", **signed).json["bars"][0]["n_rows"] == 80
            server.process.send_signal(signal.SIGINT)
            assert server.process.wait() == 130
            log = server.log.read_text()
        assert "of 80 rows are of no known class" in log and token not in log and "Traceback" not in log
        monkeypatch.setenv("TWISARD_TOKEN", token)
    assert seen[0] == seen[1] and seen[0][0]["source"].endswith("today.csv, line 52")


def test_what_stops_a_server_from_starting_is_one_line(path, capsys, monkeypatch):
    def refused(*words):
        assert main(["serve", *map(str, words)]) == 1
        return capsys.readouterr().err

    assert "needs a token" in refused(path, "--host", "0.0.0.0")
    assert "pass --review" in refused(path, "--queue", path.with_name("queue"))
    assert "No such file" in refused(path.with_name("absent"), "--port", 0)
    assert "takes no --embedder" in refused(path, "--port", 0, "--embedder", path.parent)
    with listen("127.0.0.1", 0) as taken:
        assert "already in use" in refused(path, "--port", taken.getsockname()[1])
    monkeypatch.setitem(sys.modules, "fastapi", None)
    assert refused(path) == "twisard: serving needs fastapi: pip install 'twisard[serve]'\n"


def test_check_warms_the_model_and_exits(path, capsys):
    assert main(["serve", str(path), "--check"]) == 0 and "is ready" in capsys.readouterr().err
    path.write_bytes(path.read_bytes()[:-1])
    assert main(["serve", str(path), "--check"]) == 1 and "truncated" in capsys.readouterr().err


def test_the_command_line_starts_without_the_servers_libraries():
    code = (
        "import sys, twisard.cli.app; print({'fastapi', 'starlette', 'uvicorn', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_server_does_not_import_matplotlib():
    code = "import sys, twisard.server.app; assert 'matplotlib' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_200_random_changes_with_kills_leave_the_examples_of_a_plain_list(tmp_path):
    command = [sys.executable, "-m", "tests.server.random_changes", tmp_path, "0", "200"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2], timeout=800)
    assert done.returncode == 0, done.stderr[-3000:]
    tally = ast.literal_eval(done.stdout)
    assert len(tally) == 13 and min(tally.values()) >= 5, tally
