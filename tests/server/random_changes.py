"""Random changes to a router, through the page's routes and the commands, beside a dict of its examples.

    python -m tests.server.random_changes FOLDER SEED STEPS

It is a program of its own so that it can fork. Each server and command is then a process that can be killed,
and yet none has to import or compile anything.
"""

import http.client
import itertools
import os
import random
import signal
import sys
import warnings
import zlib
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from tests.server.parts import Client
from tests.traces import traces
from twisard import OpenSetClassifier, load
from twisard.cli import main
from twisard.embedding import columns
from twisard.server.app import listen, run
from twisard.server.model_file import ModelFile
from twisard.server.service import Service
from twisard.server.settings import Settings

TOPICS = [
    "my parcel is late",
    "I forgot my password",
    "send me a refund",
    "when do you open",
    "any jobs going",
]
NAMES = ["alpha", "bravo", "charlie", "delta", "echo", "foxtrot"]
JUNK = "unknown"
CUT_OFF = http.client.HTTPException, ConnectionError


def embed(texts):
    """A sum of one random vector for each word. It is short, so that each change is quick."""
    seeds = [[zlib.crc32(word.encode()) for word in text.split()] for text in texts]
    return np.array([sum(np.random.default_rng(seed).normal(size=8) for seed in each) for each in seeds])


def forked(work, n_operations):
    """Run ``work`` in a new process, which is killed at that many operations on the model's files."""
    if pid := os.fork():
        return pid
    left = itertools.count(n_operations, -1)

    def doom(event, arguments):
        is_write = event in ("os.rename", "os.remove") or (event == "open" and ".tmp" in str(arguments[0]))
        if is_write and "router" in str(arguments[0]) and not next(left):
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(doom)
    try:
        os._exit(work() or 0)
    finally:
        os._exit(70)


class Desk:
    def __init__(self, folder, seed):
        self.random, self.numbers, self.tally = random.Random(seed), itertools.count(), Counter()
        (home := folder / "model").mkdir()
        self.path, self.table = home / "router", folder / "table.csv"
        self.labels = {self.message(topic): NAMES[topic] for topic in range(3) for _ in range(8)}
        self.erased, self.undoable, self.server = [], [], None
        OpenSetClassifier(embedder=embed).fit(
            pd.DataFrame({"text": list(self.labels)}), list(self.labels.values())
        ).save(self.path)
        (file := ModelFile(Settings(self.path, jobs=1))).warm(file.served)
        rehearsal = load(self.path)
        rehearsal.relabel(rehearsal.examples()["id"][:3], JUNK).refit().save(folder / "rehearsal")
        main(
            [
                "learn",
                str(self.path),
                str(self.written(text=["a"], label=["b"])),
                "--label",
                "label",
                "-o",
                str(folder / "other"),
            ]
        )

    def message(self, topic=None):
        """A new text, which ends in a word that no other has."""
        return f"{self.random.choice(TOPICS) if topic is None else TOPICS[topic]} ref{next(self.numbers):04}x"

    def some(self, most=3):
        return self.random.sample(sorted(self.labels), self.random.randint(1, most))

    def ids(self, texts):
        return self.listed.set_index("text").loc[texts, "id"].tolist()

    def classes(self):
        return sorted({*self.labels.values()} - {JUNK})

    # The two ways in.

    def client(self):
        if self.server is None:
            settings = Settings(self.path, queue=Path(f"{self.path}.review"), jobs=1, check_share=1)
            with listen("127.0.0.1", 0) as listener:
                client = Client(listener.getsockname()[1], token=settings.review_token)
                pid = forked(
                    lambda: run(Service(settings), listener, lambda: None), self.random.randrange(10, 90)
                )
            self.server = pid, client
            while client.send("/health").status != 200:
                pass
        return self.server[1]

    def stop_server(self):
        if self.server is not None:
            os.kill(self.server[0], signal.SIGKILL)
            os.waitpid(self.server[0], 0)
        self.server = None

    def command(self, *words):
        doom = self.random.randrange(10) if self.random.random() < 0.3 else -1
        pid = forked(lambda: main([*map(str, words), "--jobs", "1"]), doom)
        if (status := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])) == -signal.SIGKILL:
            raise ConnectionError
        assert status == 0, words

    def waiting(self, n_rows):
        """Send new messages, and give their IDs in the queue. Every row is drawn, so all of them wait."""
        client, texts = self.client(), [self.message() for _ in range(n_rows)]
        client.answers(texts)
        ids = client.ok("/review/checks")["ids"][-n_rows:]
        assert [row["cells"][0] for row in client.ok("/review/rows", {"ids": ids})["rows"]] == texts
        return texts, ids

    def written(self, **columns):
        pd.DataFrame(columns).to_csv(self.table, index=False)
        return self.table

    # Each step gives the labels that it sets, with None for a row that goes, and a function that does it.

    def teach(self):
        (texts, ids), name = self.waiting(self.random.randint(1, 4)), self.random.choice([*NAMES, JUNK])
        return dict.fromkeys(texts, name), lambda: self.client().change(
            "reject" if name == JUNK else "learn", ids, name
        )

    def feedback(self):
        given = {text: self.random.choice([*NAMES, JUNK]) for text in [*self.some(), self.message()]}
        return given, lambda: self.client().ok(
            "/feedback", {"rows": list(given), "labels": list(given.values())}
        )

    def move(self):
        texts = self.some()
        name = self.random.choice([each for each in NAMES if each != self.labels[texts[0]]])
        return dict.fromkeys(texts, name), lambda: self.client().change(
            "relabel", name=name, examples=self.ids(texts)
        )

    def relabel(self):
        given = {text: self.random.choice([*NAMES, JUNK]) for text in self.some()}
        table = self.written(id=self.ids(list(given)), label=list(given.values()))
        return given, lambda: self.command("relabel", self.path, table)

    def learn(self):
        given = {text: self.random.choice(NAMES) for text in [self.message(), self.message(), *self.some(1)]}
        given = {text: name for text, name in given.items() if self.labels.get(text) != name}
        table = self.written(text=list(given), label=list(given.values()))
        return given, lambda: self.command("learn", self.path, table, "--label", "label", "-o", self.path)

    def forget(self):
        texts = self.some(2)
        table = self.written(text=texts, label=[self.labels[text] for text in texts])
        return dict.fromkeys(texts), lambda: self.command(
            "forget", self.path, table, "--label", "label", "-o", self.path
        )

    def rename(self):
        old = self.random.choice(self.classes())
        new = self.random.choice([each for each in NAMES if each != old])
        changed = {text: new for text, label in self.labels.items() if label == old}
        if self.random.random() < 0.5:
            return changed, lambda: self.command("rename", self.path, old, new)
        return changed, lambda: self.client().change("rename", name=new, old=old)

    def erase(self):
        [text], way = self.some(1), self.random.randrange(3)

        def do():
            if way == 0:
                self.client().change("erase", examples=self.ids([text]))
            else:
                self.command(
                    "erase",
                    self.path,
                    *(("--id", *self.ids([text])) if way == 1 else ("--containing", text[-8:].upper())),
                )
            self.erased.append(text)

        return {text: None}, do

    def erase_waiting(self):
        [text], ids = self.waiting(1)
        if self.random.random() < 0.5:
            self.client().change("discard", ids)
        return {}, lambda: (
            self.command("erase", self.path, "--containing", text[-8:]),
            self.erased.append(text),
        )

    def refit(self):
        return {}, lambda: self.command("refit", self.path, "-o", self.path)

    def undo(self):
        """Undo the page's latest change, if nothing has happened since."""
        if not self.undoable:
            return self.teach()
        change, before = self.undoable.pop()

        def do():
            self.client().undo(change)
            self.waits_again = [text for text, label in before.items() if label is None]

        return before, do

    def step(self):
        kinds = (
            [self.teach] * 3
            + [self.undo] * 3
            + [self.feedback, self.move, self.relabel, self.learn, self.forget]
        )
        kind = self.random.choice(
            [*kinds, self.rename, self.erase, self.erase, self.erase_waiting, self.refit]
        )
        self.listed, self.waits_again, changes, outcomes = load(self.path).examples(), [], {}, [self.labels]
        try:
            changes, do = kind()
            after = {text: label for text, label in (self.labels | changes).items() if label is not None}
            outcomes.append(after)
            done = do()
            del outcomes[0]
        except CUT_OFF:  # Then the change was made whole, or not at all.
            done = None
            self.tally["kills"] += 1
            self.stop_server()
        frame = load(self.path).examples()
        found = dict(zip(frame["text"], frame["label"], strict=True))
        assert found in outcomes and len(frame) == len(found) and {*frame["copies"]} == {1}, kind
        assert frame.merge(self.listed, on="text").eval("id_x == id_y").all()
        if kind != self.undo or done:
            self.undoable.clear()
        if isinstance(done, dict) and "change" in done and done["action"] != "erase":
            self.undoable = [(done["change"], {text: self.labels.get(text) for text in changes})]
        if kind == self.teach and found == self.labels:
            self.waits_again = list(changes)
        self.labels = found
        self.tally[kind.__name__] += 1
        self.check_the_page()
        for text in self.erased[-2:]:
            assert traces(self.path.parent, text[-8:]) == [], (kind, text)

    def check_the_page(self):
        """The page lists the same examples. No example waits, and no row that should wait is lost."""
        with suppress(*CUT_OFF):
            client = self.client()
            counts = {each["label"]: each["n_examples"] for each in client.ok("/review/classes")["listed"]}
            assert counts == Counter(self.labels.values())
            rows = client.ok("/review/rows", {"ids": client.ok("/review/checks")["ids"][-100:]})["rows"]
            waiting = {row["cells"][0] for row in rows}
            assert waiting.isdisjoint(self.labels) and waiting >= {*self.waits_again}
            return
        self.stop_server()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    # No option names a function, so every command is given this one.
    opened = columns.open_embedder("text", embed)
    columns.open_embedder = lambda *_: opened
    desk = Desk(Path(sys.argv[1]), int(sys.argv[2]))
    try:
        for _ in range(int(sys.argv[3])):
            desk.step()
    finally:
        desk.stop_server()
    assert not [text for text in desk.erased if traces(desk.path.parent, text[-8:])]
    assert traces(desk.path.parent, next(iter(desk.labels))[-8:])  # So the search can find a text.
    print(dict(desk.tally, erased=len(desk.erased)))
