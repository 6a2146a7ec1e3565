"""A server of several processes."""

import http.client
import json
import os
import signal
import socket
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from benchmarks.serving import started
from tests.server.parts import Client, eventually, records
from twisard import load
from twisard.storage.queue import Queue, queue_path

pytestmark = pytest.mark.skipif(not Path("/proc/self/task").is_dir(), reason="workers are found in /proc")

RESTARTING_AT_ONCE = """
import sys
from twisard.cli import main
from twisard.server import workers

workers._RESTART_SECONDS = 0
sys.exit(main())
"""


def worker_of(server):
    """The process ID of the server's one worker, once it answers."""
    eventually(lambda: Client(server.port).metrics()["twisard_processes"] == 2)
    tasks = Path(f"/proc/{server.process.pid}/task").iterdir()
    children = [pid for task in tasks for pid in (task / "children").read_text().split()]
    (worker,) = (pid for pid in children if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes())
    return int(worker)


@contextmanager
def paused(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        eventually(lambda: Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "T")
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


class ToWorker:
    """One connection, which the worker took because the main process was paused."""

    def __init__(self, server):
        self._token = server.token
        self.connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=120)
        with paused(server.process.pid):  # The worker itself refuses this, whichever model it has.
            assert self.send("/recognize", origin="https://example.com", authorization="")[0] == 403

    def send(self, path, content=None, **headers):
        headers = {"content-type": "application/json", "authorization": f"Bearer {self._token}"} | headers
        self.connection.request("POST" if content else "GET", path, content and json.dumps(content), headers)
        response = self.connection.getresponse()
        return response.status, response.read().decode(), response.headers["twisard-model"]

    def answers(self, rows, options=""):
        return json.loads(self.send(f"/recognize{options}", {"rows": rows})[1])["answers"]

    def close(self):
        self.connection.close()


def test_workers_are_replaced_share_one_queue_and_one_model_and_lose_nothing_at_the_end(path, fitted):
    rows, springs = records(bolt=20, washer=30), records(spring=10)
    options = "--review", "--workers", 2, "--port", 0, "--check-share", 0, "--max-megabytes", 1
    with started("-c", RESTARTING_AT_ONCE, "serve", path, *options) as server:
        client = Client(server.port, token=server.token)
        os.kill(worker_of(server), signal.SIGKILL)
        eventually(lambda: "A worker ended with status -9, and is replaced" in server.log.read_text())
        pid = worker_of(server)
        assert client.metrics()["twisard_recording_failures_total"] == 1
        with closing(ToWorker(server)) as worker:
            with paused(server.process.pid):
                answers = worker.answers([row | {"order": "A7"} for row in rows])
            assert [each["prediction"] for each in answers] == fitted.predict(rows).tolist()
            assert "twisard_rows_total 50.0" in worker.send("/metrics")[1]
            assert worker.send("/review/groups", authorization="Bearer wrong")[0] == 401
            ids = json.loads(worker.send("/review/groups")[1])["groups"][0]["ids"]
            assert len(ids) >= 30 and '"A7"' in worker.send("/review/rows", {"ids": ids})[1]
            assert worker.answers(rows[:1], "?explain=1")[0]["reasons"]

            # A correction counts in the very next request, though the worker has yet to load the new file.
            taught = worker.send("/feedback", {"rows": rows[20:], "labels": ["washer"] * 30})
            _, text, version = worker.send("/recognize", {"rows": rows[20:]})
            assert version == json.loads(taught[1])["model"] and text.count('"prediction":"washer"') > 25
            metrics = json.loads(worker.send("/health")[1]), client.metrics()
            assert metrics[0]["model"] == version and metrics[1]["twisard_rows_total"] == 81

        with paused(server.process.pid), closing(socket.create_connection(("127.0.0.1", server.port))) as raw:
            head = b"POST /metrics HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"
            raw.sendall(head + b"%x\r\n%s\r\n" % (1_000_001, b" " * 1_000_001))
            assert raw.recv(100).startswith(b"HTTP/1.1 413")
        n_waiting = client.ok("/review/status")["n_waiting"]
        with closing(ToWorker(server)) as worker:
            worker.answers(springs)
            for each in (pid, server.process.pid):
                os.kill(each, signal.SIGTERM)
            assert server.process.wait(120) == 128 + signal.SIGTERM
        assert not Path(f"/proc/{pid}").exists() and "Traceback" not in server.log.read_text()
    with closing(Queue(queue_path(path), 5000)) as queue:
        assert queue.count() == n_waiting + 10 and "washer" in load(path).classes_
