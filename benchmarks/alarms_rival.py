"""nonconform on a nearest-neighbour detector, on the batches of benchmarks.alarms. It needs Python 3.12."""

import argparse
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.neighbors import NearestNeighbors

from benchmarks.alarm_batches import NOMINAL, Alarm, measure


class NeighbourDistance(BaseEstimator):
    """The distance to the nearest row, in standardised columns."""

    def __init__(self, random_state: Any = None) -> None:
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: Any = None) -> Self:
        self.scales_ = np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
        self.search_ = NearestNeighbors(n_neighbors=1).fit(X / self.scales_)
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return self.search_.kneighbors(X / self.scales_)[0][:, 0]


def fit(X: pd.DataFrame, y: np.ndarray) -> Alarm:
    from nonconform import ConformalDetector, Split

    columns = pd.get_dummies(X).columns

    def numbers(rows: pd.DataFrame) -> np.ndarray:
        return pd.get_dummies(rows).reindex(columns=columns, fill_value=0).to_numpy(float)

    # As many calibration rows as twisard has.
    split = Split(n_calib=min(len(X) // 3, 12_000))
    detector = ConformalDetector(NeighbourDistance(), split, score_polarity="higher_is_anomalous", seed=0)
    detector.fit(numbers(X))
    return lambda rows: np.asarray(detector.select(numbers(rows), alpha=NOMINAL))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    measure(fit, arguments.data, arguments.seeds)
