"""Classes as JSON."""

from typing import Any

import numpy as np

from twisard.table.labels import number_labels


def export_classes(classes: np.ndarray) -> dict[str, Any]:
    """Classes as JSON, with enough of their dtype to bring them back the same."""
    dtype = {"O": "object", "U": "str", "T": "str"}.get(classes.dtype.kind, classes.dtype.name)
    return {"dtype": dtype, "values": classes.tolist()}


def restore_classes(data: Any) -> np.ndarray:
    """The inverse of :func:`export_classes`, with a ValueError for anything else."""
    dtypes = {np.dtype(code).name for code in "?bBhHiIqQefd"} | {"object", "str"}
    if data["dtype"] not in dtypes or not isinstance(data["values"], list):
        raise ValueError("the classes have an unknown type")
    classes = np.array(data["values"], dtype=data["dtype"])
    if classes.ndim != 1 or number_labels(classes)[0].tolist() != data["values"]:
        raise ValueError("the classes are not distinct and in order")
    return classes
