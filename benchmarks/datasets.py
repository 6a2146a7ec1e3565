"""The public data sets of the benchmarks and the reproductions. docs/data.md describes and credits each."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import fetch_openml

EXTRA_COLUMNS = {
    "cifar100_lbp59": (),
    "dga": ("group",),
    "har46": ("subject", "split"),
    "har561": ("subject", "split"),
    "leaves_margin": (),
    "leaves_shape": (),
    "leaves_texture": (),
    "letter": (),
    "nslkdd_test": ("difficulty",),
    "nslkdd_train": ("difficulty",),
    "pendigits": ("split",),
    "satellite": (),
    "shuttle": (),
    "wals": ("name", "family", "genus", "macroarea"),
}
EMBEDDINGS = ("clinc150_minilm", "banking77_minilm", "grocery_dinov2")
ARCHIVES = (*EMBEDDINGS, "mnist")
_SMALL = "ames automobile dermatology ecoli glass hpc mpg olive page_blocks penguins tissue zoo"
EVERYDAY = tuple(f"everyday/{name}" for name in _SMALL.split())
NAMES = tuple(sorted((*EXTRA_COLUMNS, *ARCHIVES, *EVERYDAY)))

OPENML_IDS = {
    "har46": 1478,
    "har561": 1478,
    "leaves_margin": 1491,
    "leaves_shape": 1492,
    "leaves_texture": 1493,
    "letter": 6,
    "mnist": 554,
    "pendigits": 32,
    "satellite": 182,
    "shuttle": 40685,
}
# OpenML's copy of HAR has no column names, and numbers its activities from 1.
HAR_MEAN_COLUMNS = (
    *(first + axis for first in (1, 41, 81, 121, 161, 266, 294, 345, 373, 424, 452) for axis in range(3)),
    *(201, 214, 227, 240, 253, 503, 513, 516, 526, 529, 539, 542, 552),
)
HAR_ACTIVITIES = ("WALKING", "WALKING_UPSTAIRS", "WALKING_DOWNSTAIRS", "SITTING", "STANDING", "LAYING")
TRAINING_ROWS = {"mnist": 60_000, "pendigits": 7_494}


class DatasetUnavailableError(FileNotFoundError):
    """A data set is neither in the given folder nor to be had from OpenML."""


@dataclass(frozen=True)
class Dataset:
    """A labelled table.

    Attributes
    ----------
    name : str
    X : DataFrame
        The features.
    y : array of shape (rows,)
        The labels.
    extra : DataFrame
        Columns that are not features, such as ``subject`` and ``split``.
    """

    name: str
    X: pd.DataFrame
    y: np.ndarray
    extra: pd.DataFrame


def load(name: str, data_dir: str | Path | None = None) -> Dataset:
    """Read a data set from ``data_dir``, or without one download it from OpenML.

    An archive comes as one table, training rows first, with the extra column ``split``.
    """
    if name not in NAMES:
        raise ValueError(f"no data set is called {name!r}; there are {', '.join(NAMES)}")
    if data_dir is None:
        return _download(name)
    path = Path(data_dir) / (f"{name}.npz" if name in ARCHIVES else f"{name}.csv.gz")
    if not path.is_file():
        raise DatasetUnavailableError(f"{path} does not exist; docs/data.md says how to make it")
    return _read_archive(name, path) if name in ARCHIVES else _read_table(name, path)


def _read_table(name: str, path: Path) -> Dataset:
    # One WALS language has the code "nan".
    table = pd.read_csv(path, keep_default_na=False, na_values=[""])
    extra = [column for column in EXTRA_COLUMNS.get(name, ()) if column in table]
    labels = table["label"]
    y = labels.to_numpy() if pd.api.types.is_numeric_dtype(labels) else labels.to_numpy(dtype=str)
    X = table.drop(columns=["label", *extra])
    return Dataset(name, X, y, table[extra])


def _read_archive(name: str, path: Path) -> Dataset:
    with np.load(path) as archive:
        train, test = archive["x_train"], archive["x_test"]
        y = np.concatenate([archive["y_train"], archive["y_test"]])
    rows = np.concatenate([train, test]).reshape(len(y), -1)
    if rows.dtype == np.float16:
        rows = rows.astype(np.float32)
    X = pd.DataFrame(rows, columns=[f"x{index}" for index in range(rows.shape[1])])
    return Dataset(name, X, y.astype(np.int64) if y.dtype.kind == "u" else y, _split(len(y), len(train)))


def _split(n_rows: int, n_training: int) -> pd.DataFrame:
    return pd.DataFrame({"split": np.where(np.arange(n_rows) < n_training, "train", "test")})


def _download(name: str) -> Dataset:
    if name not in OPENML_IDS:
        raise DatasetUnavailableError(
            f"{name} is not fetched from OpenML: see docs/data.md for its source, then pass --data DIR"
        )
    try:
        X, labels = fetch_openml(data_id=OPENML_IDS[name], as_frame=True, return_X_y=True)
    except OSError as error:
        raise DatasetUnavailableError(f"{name} could not be fetched ({error}); see docs/data.md") from error
    y = labels.to_numpy(dtype=str)
    if np.strings.isdigit(y).all():
        y = y.astype(np.int64)
    if name.startswith("har"):
        y = np.array(HAR_ACTIVITIES)[y - 1]
    if name == "har46":
        X = X.iloc[:, np.sort(HAR_MEAN_COLUMNS) - 1]
    if name == "mnist":
        X = X.astype(np.uint8)
    extra = _split(len(y), TRAINING_ROWS[name]) if name in TRAINING_ROWS else pd.DataFrame(index=X.index)
    return Dataset(name, X, y, extra)
