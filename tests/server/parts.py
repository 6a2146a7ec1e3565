"""A small table of machine parts, and a client, for the server's tests."""

import http.client
import json
import time
from contextlib import closing
from typing import NamedTuple

import numpy as np
import pandas as pd

PARTS = {
    "bolt": (40, 8, 15, "zinc"),
    "nut": (6, 13, 5, "zinc"),
    "locknut": (6, 13.4, 5.15, "zinc"),  # It is often taken for a nut.
    "washer": (2, 22, 3, "zinc"),
    "spring": (60, 12, 4, "black"),
}


def belt(seed=0, **counts):
    """So many parts of each kind, with their names in the column ``part``."""
    names = [name for name, count in counts.items() for _ in range(count)]
    table = pd.DataFrame([PARTS[name] for name in names], columns=["length", "width", "weight", "finish"])
    table[["length", "width", "weight"]] *= np.random.default_rng(seed).normal(1, 0.04, (len(names), 3))
    return table.round(2).assign(part=names)


def records(seed=1, **counts):
    return belt(seed, **counts).drop(columns="part").to_dict("records")


def eventually(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    content: bytes

    @property
    def text(self):
        return self.content.decode()

    @property
    def json(self):
        return json.loads(self.text)


class Client:
    """Talks to one of the tests' own servers."""

    def __init__(self, port, service=None, token=None):
        self.port, self.service, self.token = port, service, token

    def send(self, path, content=None, body=None, method=None, **headers):
        body = body if content is None else json.dumps(content)
        headers = {"content-type": "application/json"} | {k.replace("_", "-"): v for k, v in headers.items()}
        if self.token and path.startswith(("/review", "/feedback")):
            headers.setdefault("authorization", f"Bearer {self.token}")
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request(method or ("GET" if body is None else "POST"), path, body, headers)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def ok(self, path, content=None):
        reply = self.send(path, content)
        assert reply.status == 200, reply.text
        return reply.json

    def answers(self, rows, options=""):
        return self.ok(f"/recognize{options}", {"rows": rows})["answers"]

    def predictions(self, rows):
        return [answer["prediction"] for answer in self.answers(rows)]

    def upload(self, files, path="/recognize", labels=()):
        part = b"--edge\r\nContent-Disposition: form-data; name=%s\r\n\r\n%s\r\n"
        parts = [(f'"photos"; filename="{name}"', content) for name, content in files.items()]
        parts += [('"labels"', label.encode()) for label in labels]
        body = b"".join(part % (name.encode(), content) for name, content in parts) + b"--edge--\r\n"
        return self.send(path, body=body, content_type="multipart/form-data; boundary=edge")

    def metrics(self):
        lines = [line for line in self.send("/metrics").text.splitlines() if not line.startswith("#")]
        return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines)}

    def change(self, action, ids=(), name="", **more):
        """Preview a change and make it."""
        proposal = {"action": action, "name": name, "ids": list(ids), **more}
        return self.ok(
            "/review/changes", proposal | {"version": self.ok("/review/preview", proposal)["version"]}
        )

    def undo(self, change):
        return self.ok(f"/review/changes/{change}/undo", {"version": self.ok("/review/changes")["version"]})
