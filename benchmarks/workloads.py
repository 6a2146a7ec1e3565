"""The inputs of `benchmarks.features`, and how a job on one is timed through each interface."""

import copy
import inspect
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

import twisard
from benchmarks import serving
from benchmarks.compiled import Compiled
from benchmarks.timing import median_seconds
from benchmarks.vectors import PHOTOS, read_items
from twisard.cli.app import app

SMALL, LARGE = "small", "large"
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
COMMANDS = {
    command.callback.__name__.replace("_", "-"): inspect.signature(command.callback).parameters
    for command in app.registered_commands
}
"""Each command's parameters."""
_START_UP_SECONDS = 4
"""For how long the imports are timed. Every command is held against them, so one run is too few."""
_ROWS_PER_EDIT, _ROWS_PER_SENTENCE, _ROWS_PER_PHOTO = 100, 10, 800
"""An input has one example to correct, one sentence and one photo for about so many new rows."""
WINDOW, _SAMPLES_PER_ROW, _STATES = 256, 64, 3
"""An input also has logs of a simulated motor, with so many samples for each of its rows."""


def _motor_log(n_samples: int) -> pd.DataFrame:
    """A stretch of each state, which hums at a frequency of its own."""
    time = np.arange(n_samples)
    state = time * _STATES // n_samples
    noise = np.random.default_rng(n_samples).normal(0, 0.5, n_samples)
    return pd.DataFrame({"vibration": np.sin(0.2 * (1 + state) * time) + noise, "label": state})


def windows(log: pd.DataFrame) -> np.ndarray:
    return log["vibration"].to_numpy().reshape(-1, 1, WINDOW)


@dataclass(eq=False)
class Workload:
    """Rows to learn and new rows, with all that the jobs need of them. Each thing is made when first used."""

    X: pd.DataFrame
    y: np.ndarray
    new: pd.DataFrame
    new_y: np.ndarray
    folder: Path
    data: Path | None = None
    least_seconds: float = 0.1
    """For how long a quick job is repeated."""
    servers: ExitStack = field(default_factory=ExitStack)

    def seconds(
        self, job: Callable[..., object], prepare: Callable[[], tuple] = tuple, warm_up: bool = True
    ) -> float:
        return median_seconds(job, prepare, self.least_seconds, warm_up)

    @cache  # noqa: B019
    def fitted(self, name: str) -> Any:
        """A public estimator that has learned the rows, or a watcher that has seen the new ones."""
        if hasattr(kind := getattr(twisard, name), "fit"):
            return kind().fit(self.X, self.y)
        (watcher := kind(self.model)).update(self.new)
        return watcher

    @property
    def model(self) -> twisard.OpenSetClassifier:
        return self.fitted("OpenSetClassifier")

    @cached_property
    def forest(self) -> RandomForestClassifier:
        return RandomForestClassifier(random_state=0).fit(self.X, self.y)

    @cached_property
    def groups(self) -> np.ndarray:
        return self.model.discover(self.new)

    @cached_property
    def other(self) -> twisard.OpenSetClassifier:
        """A model of the new rows that can be merged."""
        return copy.deepcopy(self.model).blank().partial_fit(self.new, self.new_y)

    @property
    def part(self) -> tuple[pd.DataFrame, np.ndarray]:
        """A third of the learned rows, and their labels."""
        return self.X[::3], self.y[::3]

    @cached_property
    def recent(self) -> tuple[pd.DataFrame, np.ndarray]:
        """The new rows of known classes, and their labels."""
        is_known = np.isin(self.new_y, self.y)
        return self.new[is_known], self.new_y[is_known]

    @cached_property
    def edits(self) -> pd.DataFrame:
        """Some examples, each with the label of another class."""
        examples = self.model.examples()[: 1 + len(self.new) // _ROWS_PER_EDIT]
        return examples.assign(label=self.model.classes_[-1])

    @cached_property
    def evaluation(self) -> Any:
        from twisard.evaluation import evaluate

        return evaluate(*self.part)

    @cached_property
    def sentences(self) -> list[str]:
        return list(dict.fromkeys(self._items("banking", "dev")[0]))[
            : 1 + len(self.new) // _ROWS_PER_SENTENCE
        ]

    @cached_property
    def photos(self) -> list[bytes]:
        return self._items(PHOTOS, "test")[0][: 1 + len(self.new) // _ROWS_PER_PHOTO]

    @cached_property
    def router(self) -> twisard.OpenSetClassifier:
        texts, labels = self._items("banking", "train")
        step = max(len(texts) // min(len(self.X), 2000), 1)
        return twisard.OpenSetClassifier().fit(texts[::step], labels[::step])

    @cached_property
    def sorter(self) -> twisard.OpenSetClassifier:
        photos, labels = self._items(PHOTOS, "train")
        return twisard.OpenSetClassifier().fit(photos[6:14], labels[6:14])

    @cached_property
    def log(self) -> pd.DataFrame:
        return _motor_log(len(self.X) * _SAMPLES_PER_ROW)

    @cached_property
    def new_log(self) -> pd.DataFrame:
        return _motor_log(len(self.new) * _SAMPLES_PER_ROW)

    @cached_property
    def motor(self) -> twisard.OpenSetClassifier:
        return twisard.OpenSetClassifier(window=WINDOW).fit(self.log[["vibration"]], self.log["label"])

    def _items(self, name: str, part: str) -> tuple[list, np.ndarray]:
        if self.data is None:
            raise FileNotFoundError("text and photos need --data")
        return read_items(self.data, name, part)

    @cache  # noqa: B019
    def path(self, name: str) -> Path:
        """The file that a command's word in braces stands for."""
        path = self.folder / name
        tables = {
            "train.csv": lambda: self.X.assign(label=self.y),
            "new.csv": lambda: self.new.assign(label=self.new_y),
            "part.csv": lambda: self.part[0].assign(label=self.part[1]),
            "recent.csv": lambda: self.recent[0].assign(label=self.recent[1]),
            "log.csv": lambda: self.log,
            "new_log.csv": lambda: self.new_log,
            "edits.csv": lambda: self.edits,
            "sentences.csv": lambda: pd.DataFrame({"text": self.sentences}),
        }
        if name in tables:
            tables[name]().to_csv(path, index=False)
        elif name in ("model", "other", "router", "motor"):
            getattr(self, name).save(path)
        elif name in twisard.__all__:
            self.fitted(name).save(path)
        return path

    def words(self, line: str) -> list[str]:
        """A command's arguments, up to any remark in parentheses. A word in braces is a value or a file."""
        values = {
            "{id}": lambda: self.edits["id"].iloc[0],
            "{label}": lambda: self.model.classes_[0],
            "{name}": lambda: "renamed",
        }
        words = [
            str(values[word]() if word in values else self.path(word[1:-1]) if word[0] == "{" else word)
            for word in line.partition("(")[0].split()
        ]
        return words + ["--jobs", "1"] * ("jobs" in COMMANDS[words[0]])

    def started(self, line: str) -> AbstractContextManager[serving.Running]:
        """A command that serves a copy of the model, which it may change."""
        name, model, *others = self.words(line)
        folder = tempfile.mkdtemp(dir=self.folder)
        own, _ = (shutil.copy(model + suffix, folder) for suffix in ("", ".state"))
        return serving.started("-m", "twisard", name, own, *others, "--port", 0)

    def clear_outputs(self) -> None:
        for path in self.folder.glob("out*"):
            path.unlink()

    @cache  # noqa: B019
    def server(self, line: str | None) -> serving.Running:
        """A running command, or with None a server that does nothing."""
        running = self.servers.enter_context(
            self.started(line) if line else serving.started("-c", serving.EMPTY_SERVER)
        )
        serving.call(running, "/recognize", self.rows)  # With a review page, the unknown ones then wait.
        return running

    @cached_property
    def rows(self) -> dict[str, Any]:
        """The new rows, as a request has them."""
        return {"rows": self.new.to_dict("records")}


class Peer(NamedTuple):
    """Another library's way to do a job, or a floor: the least that any way would do."""

    name: str
    job: Callable[[Workload], object]
    times: int = 1


class Row(NamedTuple):
    """A feature through one interface. ``measure`` gives our seconds and the peer's."""

    feature: str
    interface: str
    against: str
    measure: Callable[[Workload], tuple[float, float]]
    sizes: tuple[str, ...] = (SMALL, LARGE)


def _seconds_of(peer: Peer, work: Workload) -> float:
    return peer.times * _once_a_run(peer.job, work)


@cache
def _once_a_run(job: Callable[[Workload], object], work: Workload) -> float:
    return work.seconds(partial(job, work))


def call(feature: str, peer: Peer, job: Callable[[Workload], object]) -> Row:
    """Anything in Python."""
    return Row(feature, "Python", peer.name, lambda w: (w.seconds(partial(job, w)), _seconds_of(peer, w)))


def method(name: str, peer: Peer, arguments: Callable[[Workload], tuple] = lambda w: (w.new,)) -> Row:
    """A method that leaves its object as it is. Without a class before it, it is the default model's."""
    owner, _, own = name.rpartition(".")
    return call(
        f"`{name}`", peer, lambda w: getattr(w.fitted(owner or "OpenSetClassifier"), own)(*arguments(w))
    )


def change(name: str, peer: Peer, arguments: Callable[[Workload], tuple] = lambda w: (w.X, w.y)) -> Row:
    """A method that changes a model. It runs on a copy, and is followed by a prediction of one row."""
    owner, _, own = name.rpartition(".")

    def measure(work: Workload) -> tuple[float, float]:
        def job(model: Any, given: tuple) -> None:
            getattr(model, own)(*given)
            model.predict(work.new[:1])

        original = work.fitted(owner or "OpenSetClassifier")
        ours = work.seconds(job, lambda: (copy.deepcopy(original), arguments(work)), warm_up=False)
        return ours, _seconds_of(peer, work)

    return Row(f"`{name}`", "Python", peer.name, measure)


def python(*arguments: object) -> None:
    """Run Python in a new process, on one thread. Drift, which has the status 3, is no failure."""
    words = [sys.executable, *map(str, arguments)]
    done = subprocess.run(words, env=os.environ | ONE_THREAD, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 3):
        raise RuntimeError(done.stderr.strip().rpartition("\n")[2])


@cache
def _start_up() -> float:
    return median_seconds(
        partial(python, "-c", "import pandas, sklearn.ensemble"), least_seconds=_START_UP_SECONDS
    )


def command(line: str, peer: Peer | None = None, sizes: tuple[str, ...] = (SMALL, LARGE)) -> Row:
    """One run of a command, against a start of Python with pandas and scikit-learn, plus the peer's job.

    A server is timed until it is ready.
    """

    def measure(work: Workload) -> tuple[float, float]:
        words = work.words(line)
        work.clear_outputs()
        with ExitStack() as running:
            if "port" in COMMANDS[words[0]]:
                job = partial(running.enter_context, work.started(line))
            else:
                job = partial(python, "-m", "twisard", *words)
            ours = median_seconds(job, warm_up=False)
        return ours, _start_up() + (_seconds_of(peer, work) if peer else 0)

    words, _, remark = line.removesuffix(")").partition("(")
    return Row(
        f"`{words.split()[0]}`" + f", {remark}" * bool(remark),
        "command",
        "imports" + f" + {peer and peer.name}" * bool(peer),
        measure,
        sizes,
    )


def http(path: str, peer: Peer | None = None, body: Callable[[Workload], Any] = lambda w: None) -> Row:
    """A request to a running server, against an empty route, plus the peer's job."""

    def measure(work: Workload) -> tuple[float, float]:
        server = work.server(
            "serve {model} --max-rows 100000" + " --review" * (not path.startswith("/recognize"))
        )
        ours = work.seconds(partial(serving.call, server, path), lambda: (body(work),))
        empty = work.seconds(partial(serving.call, work.server(None), "/recognize", body(work) or {}))
        return ours, empty + (_seconds_of(peer, work) if peer else 0)

    return Row(f"`{path}`", "HTTP", "empty route" + f" + {peer and peer.name}" * bool(peer), measure)


def in_c(feature: str, peer: Peer, given: Callable[[Workload], tuple] = lambda w: (w.model, w.new)) -> Row:
    """The given rows, one at a time, through the given model's exported header."""

    def measure(work: Workload) -> tuple[float, float]:
        model, rows = given(work)
        each = Compiled(model, work.folder).seconds_per_row(rows, max(work.least_seconds, 0.01))
        return each * len(rows), _seconds_of(peer, work)

    return Row(feature, "C", peer.name, measure)
