"""The demos: train on some classes of digits, messages or vibrations, and test on all classes."""

from importlib.resources import files
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

from twisard.discovery.description import Group
from twisard.estimators.open_set import OpenSetClassifier
from twisard.monitoring.event_results import Events
from twisard.monitoring.event_stream import events

TAUGHT = (0, 1, 2, 3, 4, 5)
SECONDS, _RATE, _WINDOW = 10, 4000, 1000
"""How long each of the pump's states lasts, its samples a second, and the samples in a window."""
_TEXT_RATE = 0.1
"""The false rejection rate that the docs advise for messages, whose intents lie close together."""


class Demo(NamedTuple):
    """What two models answered for the same test images.

    Attributes
    ----------
    n_training : int
    images : ndarray of shape (rows, 8, 8)
        Ink from 0 to 16.
    truth, ours, forest : ndarray of shape (rows,)
        The digits, the answers of `OpenSetClassifier` with -1 for unknown, and those of a random forest.
    """

    n_training: int
    images: np.ndarray
    truth: np.ndarray
    ours: np.ndarray
    forest: np.ndarray


def run_demo(seed: int = 0) -> Demo:
    """Fit both models, untuned, on the taught digits among 70% of scikit-learn's bundled images."""
    X, y = load_digits(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=seed)
    taught = np.isin(y_train, TAUGHT)
    models = OpenSetClassifier(random_state=seed), RandomForestClassifier(random_state=seed)
    ours, forest = (model.fit(X_train[taught], y_train[taught]).predict(X_test) for model in models)
    return Demo(int(taught.sum()), X_test.reshape(-1, 8, 8), y_test, ours, forest)


class SignalDemo(NamedTuple):
    """What a model makes of a simulated pump's day.

    Attributes
    ----------
    states : list of str
        The pump's state in each stretch of ``SECONDS`` seconds.
    n_samples : int
        How many samples the model was taught.
    events : Events
        Those that the model raises, with their times in seconds.
    reason : str
        The first reason why the middle of the last unknown event is unfamiliar.
    """

    states: list[str]
    n_samples: int
    events: Events
    reason: str


def run_signal_demo(seed: int = 0) -> SignalDemo:
    """Fit on a healthy and an unbalanced pump, and find the events in a log that has a third state."""
    random, states = (
        np.random.default_rng(seed),
        ["healthy", "unbalanced", "healthy", "worn bearing", "healthy"],
    )
    taught, today = _simulate_pump(["healthy", "unbalanced"] * 3, random), _simulate_pump(states, random)
    model = OpenSetClassifier(window=_WINDOW, random_state=seed)
    model.fit(taught.drop(columns="state"), taught["state"])
    found = events(model, today, time="time", normal="healthy")
    middles = [(event.start + event.end) // 2 for event in found if event.label == "unknown"]
    reason = str(model.explain(today[middles[-1] :][:_WINDOW], 1)[0].reasons[0]) if middles else ""
    return SignalDemo(states, len(taught), found, reason)


def _simulate_pump(states: list[str], random: np.random.Generator) -> pd.DataFrame:
    """A shaft that turns 25 times a second. A worn bearing knocks 3.6 times a turn, and rings at 1,400 Hz."""
    state = np.repeat(states, SECONDS * _RATE)
    time = np.arange(len(state)) / _RATE
    turns, since_knock = 25 * time, time % (1 / 90)
    vibration = np.where(state == "unbalanced", 1.5, 1) * np.sin(2 * np.pi * turns) + random.normal(
        0, 0.5, len(time)
    )
    vibration += (
        (state == "worn bearing") * 2 * np.exp(-600 * since_knock) * np.sin(2 * np.pi * 1400 * since_knock)
    )
    return pd.DataFrame({"time": time, "vibration": vibration, "state": state})


class TextDemo(NamedTuple):
    """A model's answers and discovered groups for support messages.

    Attributes
    ----------
    taught, new : data frames
        The ``text`` and ``intent`` of each message. The new ones also have an ``answer`` and a ``group``.
    groups : list of Group
        The groups that were found among the rejected messages.
    """

    taught: pd.DataFrame
    new: pd.DataFrame
    groups: list[Group]


def run_text_demo(seed: int = 0) -> TextDemo:
    """Fit on a few messages of some intents, then answer and group new ones, some of other intents.

    The messages were written for this demo by a language model, and their intents are model-labelled.
    """
    with files("twisard").joinpath("demo_messages.csv").open(encoding="utf-8") as stream:
        messages = pd.read_csv(stream)
    taught, new = (messages[messages["split"] == part] for part in ("train", "test"))
    model = OpenSetClassifier(_TEXT_RATE, random_state=seed).fit(taught[["text"]], taught["intent"])
    decision = model.decide(new)
    groups = model.discover(new, decision=decision)
    described = model.describe_groups(new, groups, decision=decision)
    return TextDemo(taught, new.assign(answer=decision.label, group=groups), described)
