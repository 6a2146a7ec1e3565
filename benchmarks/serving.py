"""Load a server on loopback: its throughput beside an empty route's, and whether it loses requests.

    python -m benchmarks.serving --data DIR

The model knows half of letter's classes, and each request is one test row. Sixteen clients each keep one
request in flight. The empty FastAPI route gets the same requests, through the same Uvicorn settings, and the
two take turns. Then a server with the review page is loaded while the other classes are learned through it.
The exit status is 1 if a request was lost.
"""

import argparse
import http.client
import itertools
import json
import re
import selectors
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.datasets import load
from benchmarks.printing import markdown
from benchmarks.trials import split_rows
from twisard import OpenSetClassifier

CLIENTS = 16
TURNS, TURN_SECONDS = 3, 3.0
LOAD_SECONDS = 30.0
PATIENCE_SECONDS = 120
"""A request that takes longer is lost. Compiling kernels on a busy machine stays below it."""

EMPTY_SERVER = """
import sys
from fastapi import FastAPI
from twisard.server.app import address, listen, make_server

app = FastAPI()

@app.post("/recognize")
async def empty():
    return {}

listener = listen("127.0.0.1", 0)
print("Ready.", address(listener), file=sys.stderr, flush=True)
make_server(app).run([listener])
"""


class Running(NamedTuple):
    """A server's process, and the file that gets all that it prints."""

    process: subprocess.Popen[bytes]
    port: int
    log: Path
    token: str | None
    """The review page's own, if the server printed one."""


@contextmanager
def started(*arguments: object) -> Iterator[Running]:
    """Run Python with these arguments until it says that it is ready, and stop it at the block's end."""
    with tempfile.TemporaryDirectory() as folder, (log := Path(folder, "log")).open("wb") as output:
        process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=output, stderr=output)
        try:
            deadline = time.monotonic() + 5 * PATIENCE_SECONDS
            while not (
                ready := re.search(
                    r"Ready\..*127\.0\.0\.1:(\d+)(?:/\?token=(\w+))?\W", log.read_text("utf-8")
                )
            ):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"the server did not start:\n{log.read_text('utf-8')}")
                time.sleep(0.05)
            yield Running(process, int(ready[1]), log, ready[2])
        finally:
            process.terminate()
            try:
                process.wait(PATIENCE_SECONDS)
            finally:
                process.kill()


def call(server: Running, path: str, content: Any = None) -> Any:
    """The JSON reply to a GET or, with ``content``, a POST. Any status but 200 raises a RuntimeError."""
    with closing(
        http.client.HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE_SECONDS)
    ) as connection:
        method, body = ("GET", None) if content is None else ("POST", json.dumps(content))
        connection.request(
            method,
            path,
            body,
            {"Content-Type": "application/json", "Authorization": f"Bearer {server.token}"},
        )
        response = connection.getresponse()
        if response.status != 200:
            raise RuntimeError(f"{path} gave {response.status}: {response.read()!r}")
        return json.load(response)


class Load(NamedTuple):
    """What the clients saw."""

    per_second: float
    latencies: np.ndarray
    n_lost: int
    versions: set[bytes]


def apply_load(port: int, rows: Sequence[dict[str, Any]], goes_on: Callable[[], bool]) -> Load:
    """Send single rows while ``goes_on``. Bare sockets, so that the clients cost far less than the server."""
    head = (
        b"POST /recognize HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: "
    )
    bodies = (json.dumps({"rows": [row]}).encode() for row in rows)
    requests = itertools.cycle([b"%s%d\r\n\r\n%s" % (head, len(body), body) for body in bodies])
    length, version = re.compile(rb"content-length: (\d+)"), re.compile(rb"twisard-model: (\w+)")
    latencies, versions, n_lost, start = [], set(), 0, time.perf_counter()
    with ExitStack() as stack:
        selector, flights = stack.enter_context(selectors.DefaultSelector()), {}

        def send(client: socket.socket) -> None:
            flights[client] = time.perf_counter(), b""
            client.sendall(next(requests))

        for _ in range(CLIENTS):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            selector.register(client, selectors.EVENT_READ, client)
            send(client)
        while flights and (events := selector.select(PATIENCE_SECONDS)):
            for client in (key.data for key, _ in events):
                (sent, reply), piece = flights.pop(client), client.recv(65536)
                headers, ended, body = (reply + piece).partition(b"\r\n\r\n")
                if piece and not (ended and len(body) == int(length.search(headers)[1])):
                    flights[client] = sent, reply + piece
                    continue
                latencies.append(time.perf_counter() - sent)
                n_lost += not (piece and headers.startswith(b"HTTP/1.1 200"))
                versions.update(version.findall(headers))
                if piece and goes_on():
                    send(client)
                else:
                    selector.unregister(client)
    return Load(
        len(latencies) / (time.perf_counter() - start), np.array(latencies), n_lost + len(flights), versions
    )


def lasting(seconds: float) -> Callable[[], bool]:
    end = time.monotonic() + seconds
    return lambda: time.monotonic() < end


def learn_largest_group(server: Running, name: str) -> bool:
    """Do what a reviewer does on the page. False if there is no group, or newer rows pushed it out."""
    if not (groups := call(server, "/review/groups")["groups"]):
        return False
    proposal = {"action": "learn", "name": name, "ids": groups[0]["ids"]}
    try:
        call(
            server,
            "/review/changes",
            proposal | {"version": call(server, "/review/preview", proposal)["version"]},
        )
    except RuntimeError as error:
        if "no longer wait" not in str(error):
            raise
        return False
    return True


def throughput(model: Path, rows: Sequence[dict[str, Any]]) -> dict[str, Load]:
    """For each of the two servers, its median turn."""
    with started("-c", EMPTY_SERVER) as empty, started("-m", "twisard", "serve", model, "--port", 0) as ours:
        ports = {"empty FastAPI route": empty.port, "twisard serve": ours.port}
        turns = [
            {name: apply_load(port, rows, lasting(TURN_SECONDS)) for name, port in ports.items()}
            for _ in range(TURNS)
        ]
    loads = {name: sorted((turn[name] for turn in turns), key=lambda each: each.per_second) for name in ports}
    return {
        name: each[TURNS // 2]._replace(n_lost=sum(turn.n_lost for turn in each))
        for name, each in loads.items()
    }


def while_learning(model: Path, rows: Sequence[dict[str, Any]]) -> tuple[Load, int]:
    """The load on a server whose reviewer never rests, and how many classes were learned."""
    with (
        started("-m", "twisard", "serve", model, "--review", "--port", 0) as server,
        ThreadPoolExecutor() as pool,
    ):
        goes_on, n_learned = lasting(LOAD_SECONDS), 0
        loading = pool.submit(apply_load, server.port, rows, goes_on)
        while goes_on():
            n_learned += learn_largest_group(server, f"new {n_learned}")
        return loading.result(), n_learned


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, help="folder of data sets (docs/data.md); without it, OpenML")
    data = load("letter", parser.parse_args().data)
    (train, test), classes = split_rows(data), np.unique(data.y)
    known = np.isin(data.y[train], classes[: len(classes) // 2])
    rows = data.X.iloc[test].to_dict("records")
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "letter.twisard")
        OpenSetClassifier().fit(data.X.iloc[train][known], data.y[train][known].astype(str)).save(model)
        loads = throughput(model, rows)
        learning, n_learned = while_learning(model, rows)
    empty, ours = loads.values()
    lines = [
        [
            name,
            f"{each.per_second:,.0f}",
            *(f"{1000 * seconds:.1f}" for seconds in np.quantile(each.latencies, [0.5, 0.99, 1])),
            str(each.n_lost),
        ]
        for name, each in (loads | {"`--review`, while learning": learning}).items()
    ]
    print(markdown(["server", "requests a second", "median ms", "99th percentile", "longest", "lost"], lines))
    print(f"\ntwisard serve has {ours.per_second / empty.per_second:.2f} of the empty route's throughput.")
    print(
        f"In {LOAD_SECONDS:.0f} s, {n_learned} classes were learned. {len(learning.latencies):,} requests "
        f"were answered by {len(learning.versions)} versions of the model."
    )
    return int(bool(ours.n_lost or learning.n_lost))


if __name__ == "__main__":
    sys.exit(main())
