"""Fit and predict with Dask, on data frames, arrays and folders of files. It needs the extra ``dask``.

A fit has four steps: fix the encoding from a sample of all partitions, count each partition, merge the counts
in a tree, and calibrate. The result is the model that one process would make with that encoding.
"""

try:
    import dask.array
    import dask.dataframe
    import dask.distributed  # noqa: F401
except ImportError as error:
    raise ImportError("twisard.distributed needs Dask: pip install 'twisard[dask]'") from error

from twisard.distributed.collections import (
    fit,
    p_values,
    partial_fit,
    predict,
    predict_proba,
    recognize,
    score_samples,
)
from twisard.distributed.files import fit_table, predict_table

__all__ = [
    "fit",
    "fit_table",
    "p_values",
    "partial_fit",
    "predict",
    "predict_proba",
    "predict_table",
    "recognize",
    "score_samples",
]
