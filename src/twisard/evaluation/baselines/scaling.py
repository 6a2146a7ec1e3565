"""Turn any table into the complete, numeric, evenly scaled rows that classic methods need."""

from typing import Any, Self

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder

from twisard.table.schema import Schema

MOST_CATEGORIES = 100
# In training ranges. Much further out, squared distances and the float32 of the forests would overflow.
FARTHEST = 1e30


class TableScaler:
    """Min-max scaling, median imputation and one-hot categories, all fitted on the training rows.

    The columns and their kinds are those that twisard's own models would use. Values outside the training
    range are not clipped, so that the baselines keep that evidence of novelty too.
    """

    def __init__(self, categorical: Any = None, keep: Any = None) -> None:
        self.categorical = categorical
        self.keep = keep

    def fit(self, X: Any) -> Self:
        """Learn the columns, their ranges and their categories."""
        self.schema = Schema.infer(X, categorical=self.categorical, keep=self.keep)
        imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
        one_hot = OneHotEncoder(handle_unknown="ignore", max_categories=MOST_CATEGORIES, sparse_output=False)
        self._columns = ColumnTransformer(
            [
                ("numbers", make_pipeline(imputer, MinMaxScaler()), ~self.schema.categorical),
                ("categories", one_hot, self.schema.categorical),
            ]
        ).fit(self._cells(X))
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Give the scaled rows, as float64."""
        with np.errstate(over="ignore"):
            rows = self._columns.transform(self._cells(X))
        return np.ascontiguousarray(np.clip(rows, -FARTHEST, FARTHEST))

    def _cells(self, X: Any) -> np.ndarray:
        rows = self.schema.bind(X)
        return np.asarray(rows.block(0, len(rows)), dtype=np.float64)
