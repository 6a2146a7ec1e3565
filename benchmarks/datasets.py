"""The public data sets of the benchmarks and the reproductions. docs/data.md credits each.

A table is NAME.csv.gz: CSV with a header row and the class in the column ``label``. ``EXTRA_COLUMNS`` are set
aside, and every other column is a feature. Only an empty cell is missing. Shapes are rows by features.

har561          10,299 x 561, training rows and then test rows, labelled with ``HAR_ACTIVITIES``. A column
                name that repeats gets # and its column number. OpenML's copy has no extra columns.
har46           Its columns with a lower-case "mean" in their name.
dga             167 x 7: H2, CH4, C2H2, C2H4, C2H6, CO and CO2 in raw ppm, with the source's "-" as 0. IEC TC
                10's 50 normal and 117 faulty rows, and none of those that Mirowski generated. ``group`` is
                the fault type or the source table.
pendigits       10,992 x 16: 7,494 train rows, then 3,498 test rows.
letter, satellite, shuttle
                20,000 x 16, 6,435 x 36 and 58,000 x 9: the published training and test rows in one table.
leaves_*        1,600 x 64 (texture: 1,599), a file for each kind of feature. Their rows are not aligned.
nslkdd_*        KDDTrain+ and KDDTest+, 125,973 and 22,544 x 41. protocol_type, service and flag are text,
                and the label is "normal" or the attack type.
wals            2,662 x 192. The label is the WALS code, and one code is "nan". Each feature (1A, 2A, ...)
                holds the number of its value; 85% of the cells are empty.
everyday/*      101 to 5,472 rows. IDs, and columns that restate the label, are dropped from penguins, ecoli,
                glass, mpg and olive.
mixed/*         93 to 12,000 rows of business and survey tables, in their published order, with one column
                chosen as the class. Classes of under five rows, IDs, and columns that restate the class are
                dropped, and longer tables are sampled. Text columns are loaded as categories, since some are
                empty in all the rows of a few classes.
cifar100_lbp59  10,000 x 59. For each image in grey, counts of the uniform local binary patterns
                (scikit-image's nri_uniform, P=8, R=1) over the inner 30 by 30 pixels. It has the shape of
                the tWiSARD paper's LBP88, but is not that table, and its features are weak.

An archive is NAME.npz, with x_train, y_train, x_test and y_test. It is loaded as one table with a ``split``.

mnist             60,000 and 10,000 images of 28 by 28, as uint8.
clinc150_minilm   15,000 and 5,500 x 384, from data_full.json: all-MiniLM-L6-v2, mean-pooled, of unit length,
                  as float16. The 1,000 test rows labelled "oos" are out of scope, and training has none.
banking77_minilm  9,003 and 3,080, made in the same way.
grocery_dinov2    2,640 and 2,485: dinov2-small's class token for a centre crop, of unit length.

Other benchmarks read four more:

spectra/tecator.csv.gz    215 near-infrared spectra of meat in 100 columns, with the column fat.
intents/NAME_PART.csv.gz  Columns text and label, for TEXTOIR's banking, oos and stackoverflow, and for its
                          train, dev and test.
grocery_photos.zip        train/CLASS/ and test/CLASS/, with a random 10 and 5 photos of each of 81 classes,
                          scaled to 224 pixels.
one_class.npz             A random 78 of OutFormer's tables (OddBench and OvRBench) of up to 6,000 rows. Each
                          has NAME.train, of normal rows, NAME.test, and NAME.anomaly, which marks the latter.
"""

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
_BUSINESS = (
    "anneal attrition authorship car cars93 churn collins cps crime eucalyptus fert flights halloffame hotel "
    "krvsk loans mlb planes produc so storms tumor wage weather"
)
MIXED = tuple(f"mixed/{name}" for name in _BUSINESS.split())
NAMES = tuple(sorted((*EXTRA_COLUMNS, *ARCHIVES, *EVERYDAY, *MIXED)))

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
    if name in MIXED:
        X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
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
