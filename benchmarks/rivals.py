"""The methods that only the benchmarks compare with, beside twisard's own baselines.

Each gives, for the ``new`` rows, the nearest class and a score that is higher for more familiar rows.
"""

import numpy as np
from lightgbm import LGBMClassifier
from scipy.special import logsumexp
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import normalize

from twisard.evaluation.baselines.estimator import TableScaler


def lightgbm(X, y, new):
    """LightGBM with its defaults, by the log odds of its best class."""
    scaler, (classes, codes) = TableScaler().fit(X), np.unique(y, return_inverse=True)
    model = LGBMClassifier(verbose=-1, n_jobs=1).fit(scaler.transform(X), codes).booster_
    logits = model.predict(scaler.transform(new), raw_score=True)
    logits = np.c_[np.zeros(len(logits)), logits] if logits.ndim == 1 else logits
    ordered = np.sort(logits, axis=1)
    return classes[logits.argmax(axis=1)], ordered[:, -1] - logsumexp(ordered[:, :-1], axis=1)


def centroid(X, y, new):
    """The cosine to the nearest class mean."""
    classes, units = np.unique(y), normalize(X)
    cosines = normalize(new) @ normalize([units[y == name].mean(axis=0) for name in classes]).T
    return classes[cosines.argmax(axis=1)], cosines.max(axis=1)


def unit_ridge(X, y, new):
    """Exact ridge regression on rows of unit length, with the kernel exp(-distance²) and a penalty of 0.1."""
    classes = np.unique(y)
    model = KernelRidge(alpha=0.1, kernel="rbf", gamma=1).fit(normalize(X), (y[:, None] == classes) * 1.0)
    outputs = model.predict(normalize(new))
    return classes[outputs.argmax(axis=1)], outputs.max(axis=1)


RIVALS = {"LightGBM": lightgbm, "cosine centroid": centroid, "exact kernel ridge": unit_ridge}
