"""Follow a help desk from no labels through its first weeks, by the routes that the review page calls.

    python -m benchmarks.desk --data DIR

The desk gets 20 of BANKING77's intents, as ready-made vectors. On the first day it has 400 messages and no
model. Then 400 more come each week. A simulated reviewer names each group for its commonest intent, leaves
out the rows that don't belong, and labels the spot checks. The figures are on the test file: its rows of
the intents that the desk has named, and as unknown rows those of the 57 intents that it never gets.
"""

import argparse
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.printing import markdown
from benchmarks.serving import call
from twisard import OpenSetClassifier, load
from twisard.estimators.examples import without_classes
from twisard.server.app import create_app, listen, make_server
from twisard.server.service import Service
from twisard.server.settings import Settings
from twisard.signals.choices import Choices

N_INTENTS, WEEKLY_ROWS, WEEKS, MOST_SHOWN = 20, 400, 4, 100
MOST_ROUNDS = 40
"""The reviewer stops after so many groups in a week."""


class Messages:
    """BANKING77's rows. A message is its row's number as text, and calling this embeds it."""

    def __init__(self, folder: Path) -> None:
        with np.load(folder / "banking77_minilm.npz") as stored:
            self.vectors = np.concatenate([stored["x_train"], stored["x_test"]]).astype(np.float32)
            self.intents = np.concatenate([stored["y_train"], stored["y_test"]]).astype(str)
            self.is_test = np.arange(len(self.vectors)) >= len(stored["x_train"])

    def __call__(self, texts: list[str]) -> np.ndarray:
        return self.vectors[[int(text) if text.isdecimal() else 0 for text in texts]]


@contextmanager
def serving(settings: Settings) -> Iterator[Any]:
    with listen("127.0.0.1", 0) as listener, Service(settings) as service:
        service.start()
        thread = threading.Thread(target=(server := make_server(create_app(service))).run, args=([listener],))
        thread.start()
        try:
            yield SimpleNamespace(port=listener.getsockname()[1], token=settings.review_token)
        finally:
            server.should_exit = True
            thread.join()


def review(server: Any, messages: Messages) -> None:
    """Name every group, and then label the spot checks."""

    def intents(ids: list[int]) -> np.ndarray:
        pages = (ids[start : start + MOST_SHOWN] for start in range(0, len(ids), MOST_SHOWN))
        rows = [row for page in pages for row in call(server, "/review/rows", {"ids": page})["rows"]]
        return messages.intents[[int(row["cells"][0]) for row in rows]]

    def change(**proposal: Any) -> None:
        call(server, "/review/changes", proposal | {"version": call(server, "/review/status")["version"]})

    for _ in range(MOST_ROUNDS):
        if not (groups := call(server, "/review/groups")["groups"]):
            break
        truth = intents(ids := groups[0]["ids"])
        name = pd.Series(truth).mode()[0]
        change(action="learn", ids=np.array(ids)[truth == name].tolist(), name=name)
    if ids := call(server, "/review/checks")["ids"]:
        change(action="check", ids=ids, names=intents(ids).tolist())


def follow(messages: Messages, seed: int, check_share: float, folder: Path) -> pd.DataFrame:
    """The desk's figures after its first day and after each week."""
    random, path, figures = np.random.default_rng(seed), folder / "router", []
    is_own = np.isin(messages.intents, random.choice(np.unique(messages.intents), N_INTENTS, replace=False))
    stream = random.permutation(np.flatnonzero(is_own & ~messages.is_test)).astype(str).tolist()
    schema = Choices(text=[0], embedder=messages).schema_of(stream)
    without_classes(OpenSetClassifier(text=[0]), schema).save(path)
    test = np.flatnonzero(messages.is_test)
    with serving(
        Settings(path, queue=folder / "queue", check_share=check_share, embedder=messages, jobs=1)
    ) as server:
        for week in range(WEEKS + 1):
            call(server, "/recognize", {"rows": stream[week * WEEKLY_ROWS :][:WEEKLY_ROWS]})
            review(server, messages)
            model = load(path, embedder=messages)
            answers, truth = model.predict(test.astype(str).tolist()), messages.intents[test]
            known, rejected = np.isin(truth, model.classes_), answers == "unknown"
            figures.append(
                {
                    "intents named": len(model.classes_),
                    "examples": model.class_counts_.sum(),
                    "routed rightly": 100 * (answers == truth)[is_own[test]].mean(),
                    "known rejected": 100 * rejected[known].mean(),
                    "unknown caught": 100 * rejected[~is_own[test]].mean(),
                }
            )
    return pd.DataFrame(figures)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True, help="folder of data sets (docs/data.md)")
    parser.add_argument("--seeds", type=int, default=3, help="how many seeds, counted from 0 (default: 3)")
    parser.add_argument(
        "--check-share", type=float, default=Settings.check_share, help="as for twisard serve"
    )
    parser.add_argument("--design", action="store_true", help="test on a part of the training file instead")
    options = parser.parse_args(arguments)
    messages, runs = Messages(options.data), []
    if options.design:
        n_train = np.count_nonzero(~messages.is_test)
        messages.intents, messages.is_test = messages.intents[:n_train], np.arange(n_train) % 6 == 0
    for seed in range(options.seeds):
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            runs.append(follow(messages, seed, options.check_share, Path(folder)))
    means = sum(runs) / len(runs)
    rows = [
        [f"week {week}" if week else "first day", *(f"{each:.1f}" for each in row)]
        for week, row in means.iterrows()
    ]
    print(markdown(["after", *means.columns], rows))


if __name__ == "__main__":
    main()
