"""Writing a model to its file, and reading it back from any version."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from twisard.latent.parts import Parts
from twisard.model.state import ModelState
from twisard.model.threshold_scorer import Thresholds
from twisard.storage.arrays import CheckedArrays, require, section
from twisard.storage.container import FORMAT_VERSION, Contents, read_model, write_model
from twisard.storage.labels import export_classes, restore_classes
from twisard.storage.latent import export_parts, restore_parts
from twisard.storage.parameters import export_parameter, restore_parameter
from twisard.storage.plan import export_plan, restore_plan
from twisard.storage.schema import export_schema, restore_schema
from twisard.storage.state import export_state, restore_state
from twisard.table.schema import Schema

_MIGRATIONS: dict[int, Callable[[Contents], Contents]] = {}
"""For each earlier format, the step to the next."""


class SavedModel(NamedTuple):
    """All that a file holds."""

    estimator: str
    parameters: dict[str, Any]
    schema: Schema
    metadata: dict[str, Any]
    classes: np.ndarray
    learned: ModelState | Parts
    calibration: object = None


def write(path: str | os.PathLike[str], model: SavedModel) -> None:
    learned, fields = model.learned, dict[str, Any](classes=export_classes(model.classes))
    if isinstance(learned, Parts):
        arrays = export_parts(learned)
    else:
        arrays = export_plan(learned.plan) | export_state(learned)
        if learned.samples:
            fields["categories"] = {str(code): name for code, name in learned.sampled_names().items()}
    if isinstance(model.calibration, Thresholds):
        arrays |= section("thresholds", model.calibration._asdict())
    parameters = {name: export_parameter(value, name) for name, value in model.parameters.items()}
    header = {"estimator": model.estimator, "parameters": parameters, "schema": export_schema(model.schema)}
    write_model(path, header | {"metadata": model.metadata, "state": fields}, arrays)


def read(path: str | os.PathLike[str]) -> SavedModel:
    contents = read_model(path)
    with checking(path):
        for version in range(contents.version, FORMAT_VERSION):
            contents = _MIGRATIONS[version](contents)
        header, stored = contents.header, CheckedArrays(contents.arrays)
        name, schema = header["estimator"], restore_schema(header["schema"])
        parameters = {name: restore_parameter(value) for name, value in header["parameters"].items()}
        require(isinstance(header["metadata"], dict), "its metadata is not a JSON object")
        classes = restore_classes(header["state"]["classes"])
        common = name, parameters, schema, header["metadata"], classes
        if name == "LatentClassifier":
            return SavedModel(*common, restore_parts(stored, len(schema.columns), len(classes)))
        state = restore_state(stored, restore_plan(stored, schema.categorical), classes, name != "WiSARD")
        if state.samples:
            state.names = {int(code): text for code, text in header["state"]["categories"].items()}
            require(all(isinstance(text, str) for text in state.names.values()), "a category is not text")
        if name != "TWiSARD" or not (stored := stored.section("thresholds")):
            return SavedModel(*common, state)
        n_rams = state.plan.wiring.n_rams
        least_hits = stored.take("least_hits", np.float64, len(classes), low=0, high=n_rams)
        reached = stored.take("reached", np.int64, len(classes), n_rams + 1, low=0, high=2**31)
        return SavedModel(*common, state, Thresholds(least_hits, reached))


@contextmanager
def checking(path: str | os.PathLike[str]) -> Iterator[None]:
    """Report whatever goes wrong with a file's fields as damage to that file."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged: its contents are inconsistent ({reason})") from None
