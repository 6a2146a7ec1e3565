"""Signals whose classes are known by construction."""

import numpy as np
import pandas as pd

TONES = {"low": 0.04, "middle": 0.11, "high": 0.23, "new": 0.37}
"""In cycles per sample."""
KNOWN = ("low", "middle", "high")


def hum(state, n_samples, random, n_channels=1):
    """Noise on every channel, and the state's tone on the last."""
    samples = random.normal(size=(n_channels, n_samples))
    samples[-1] += 2 * np.sin(2 * np.pi * (TONES[state] * np.arange(n_samples) + random.random()))
    return samples


def windows(states=KNOWN, each=30, n_samples=128, n_channels=1, seed=0):
    random, y = np.random.default_rng(seed), np.tile(states, each)
    return np.array([hum(state, n_samples, random, n_channels) for state in y]), y


def log(states=KNOWN, each=4000, seed=0, rate=1000):
    """A frame with the columns time, x and y, and the state of each row."""
    random = np.random.default_rng(seed)
    x, y = np.hstack([hum(state, each, random, 2) for state in states]).round(4)
    return pd.DataFrame({"time": np.arange(len(x)) / rate, "x": x, "y": y}), np.repeat(states, each)
