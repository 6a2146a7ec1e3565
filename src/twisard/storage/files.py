"""Writing a model to its two files, and reading it back."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from twisard.explanation.summaries import Summaries
from twisard.latent.fitting import Parts
from twisard.model.calibration.fitted import Calibration
from twisard.model.calibration.rows import Basis
from twisard.model.default.scorer import PValueScorer
from twisard.model.examples import Examples
from twisard.model.fitted import FittedModel
from twisard.model.state import MissingState, ModelState
from twisard.storage.arrays import CheckedArrays, require, section
from twisard.storage.calibration import export_calibration, restore_calibration, restore_thresholds
from twisard.storage.container import (
    BLANK_CHECKSUM,
    FORMAT_VERSION,
    Contents,
    read_stamp,
    serialize,
)
from twisard.storage.examples import adopt_old_changes, export_examples, from_format_2, restore_examples
from twisard.storage.header import (
    export_classes,
    export_parameter,
    export_schema,
    restore_classes,
    restore_parameter,
    restore_schema,
)
from twisard.storage.latent import export_parts, restore_parts
from twisard.storage.migrations import migrate
from twisard.storage.pair import BEHIND, is_state_header, read_pair, write_pair
from twisard.storage.plan import export_plan, export_recipe, restore_plan
from twisard.storage.privacy import reasons_for_privacy, warn_if_private
from twisard.storage.queue import erase_from, matching, queue_path
from twisard.storage.sparse import export_held_out, export_map, restore_sparse_schema
from twisard.storage.state import export_counts, export_private, restore_state
from twisard.storage.summaries import export_summaries, restore_names, restore_summaries
from twisard.table.labels import NoLabels, OpenLabels
from twisard.table.schema import Schema

_ESTIMATORS = ("LatentClassifier", "NoveltyDetector", "OpenSetClassifier", "TWiSARD", "WiSARD")
_COUNTS_DISTINCT_ROWS = 3
"""The first format in which the copies of a row don't count toward the three rows of a mean."""


class SavedModel(NamedTuple):
    """All that the files hold."""

    estimator: str
    parameters: dict[str, Any]
    schema: Schema
    metadata: dict[str, Any]
    classes: np.ndarray
    learned: ModelState | Parts
    calibration: object = None
    summaries: Summaries | None = None

    def fitted(self, threads: int = 1) -> FittedModel:
        """A :class:`FittedModel` that predicts as this model does. It must be a calibrated default model."""
        given = self.parameters
        scorer = PValueScorer.checked(
            given["false_reject_rate"], given.get("class_rates"), given.get("max_error_rate")
        )
        labels = NoLabels() if self.estimator == "NoveltyDetector" else OpenLabels(given["unknown_label"])
        state = cast(ModelState, self.learned)
        return FittedModel(self.schema, self.metadata, state, scorer, self.calibration, labels, threads)


def estimator_name(kind: type) -> str:
    """The name under which a class is saved: that of twisard's own class, if this is a user's subclass."""
    return next(base.__name__ for base in kind.__mro__ if base.__name__ in _ESTIMATORS)


def write(path: str | os.PathLike[str], model: SavedModel, drop_taught: bool = False) -> str:
    """Write the model file and, if the model has its state, the state file. Return the first's checksum.

    Rows that were erased or forgotten are taken out of the review queue beside them first.
    """
    reasons = reasons_for_privacy(model.learned, model.classes)
    examples = model.learned.examples if isinstance(model.learned, ModelState) else Examples()
    pair, lessons = _contents(model), None if drop_taught else examples.lessons
    if examples.removed:
        erase_from(queue_path(path), partial(matching, schema=model.schema, hashes=examples.removed))
    checksum = write_pair(path, *pair, bool(reasons), lessons)
    warn_if_private(path, reasons)
    return checksum


def _contents(model: SavedModel) -> tuple[Contents, Contents | None]:
    """What the model file and the state file hold."""
    if isinstance(state := model.learned, Parts):
        return Contents(FORMAT_VERSION, _header(model), export_parts(state)), None
    calibration = model.calibration if isinstance(model.calibration, Calibration) else None
    whole = _arrays(state)
    header, public = _model_file_contents(model, whole, with_extras=True)
    if calibration and calibration.max_size and _file_bytes(header, public) > calibration.max_size:
        header, public = _model_file_contents(model, whole, with_extras=False)
    if state.missing_state:
        return Contents(
            FORMAT_VERSION, header | {"state_checksum": state.missing_state.checksum}, public
        ), None
    # The state file gets the arrays that the model file has only in part, or not at all.
    private = {
        name: array
        for name, array in whole.items()
        if name not in public or public[name].shape != array.shape
    }
    if "small_classes" in whole:
        private["level_sums"] = whole["level_sums"]
    private |= export_private(
        state, state.provisional or bool(calibration and calibration.basis == Basis.SERIES)
    )
    private_header: dict[str, Any] = {"kept_categories": state.held_names() if state.samples else {}}
    if taught := state.examples.taught:
        private_header["taught"] = [len(taught), state.examples.lessons[-1]]
    private |= section("examples", export_examples(state)) | export_held_out(model.schema)
    return Contents(FORMAT_VERSION, header, public), Contents(FORMAT_VERSION, private_header, private)


class Outline(NamedTuple):
    """What a model file's header tells, without the work of reading the model."""

    has_max_size: bool = False
    has_summaries: bool = False
    has_media: bool = False


def outline(path: str | os.PathLike[str]) -> Outline:
    """The outline of a model file. Whatever is wrong with the file is left for :func:`read` to report."""
    match (read_stamp(Path(path)) or ("", {}))[1]:
        case {"parameters": dict(parameters), "schema": dict(schema)} as header:
            return Outline(
                parameters.get("max_size") is not None, "categories" in header, bool(schema.get("embedders"))
            )
    return Outline()


def read(path: str | os.PathLike[str], with_state: bool, queue: Path | None = None) -> SavedModel:
    """Read and check a model file and, if ``with_state``, its state file.

    ``queue`` is the model's review queue, if it is not beside it. Only a model of version 0.2.0 needs it.
    """
    model, state = read_pair(path, with_state)
    if is_state_header(model.header):
        raise ValueError(f"{path} is a model's state: give the model file, which has the name without .state")
    if "monitor" in model.header:
        raise ValueError(f"{path} is a monitor's file, and not a model")
    with checking(path):
        if isinstance(state, Contents):
            model = Contents(model.version, state.header | model.header, model.arrays | state.arrays)
        _, header, arrays, _ = migrate(model)
        stored, name = CheckedArrays(arrays), header["estimator"]
        schema = restore_sparse_schema(header["schema"], stored) or restore_schema(header["schema"])
        parameters = {name: restore_parameter(value) for name, value in header["parameters"].items()}
        require(isinstance(header["metadata"], dict), "its metadata is not a JSON object")
        classes = restore_classes(header["classes"])
        common = name, parameters, schema, header["metadata"], classes
        if name == "LatentClassifier":
            return SavedModel(*common, restore_parts(stored, len(schema.columns), len(classes)))
        absent, is_old = None, model.version < _COUNTS_DISTINCT_ROWS
        if isinstance(state, str) and "state_checksum" in header:
            absent = MissingState(
                state,
                header["state_checksum"],
                int(stored.take("n_kept_rows", np.int64, low=0)),
                "level_sums" in stored,
                None if is_old else _class_numbers(stored, "small_classes", len(classes)),
                _class_numbers(stored, "thinly_kept", len(classes) - 1),
            )
        plan = restore_plan(stored, schema)
        learned = restore_state(stored, plan, classes, name != "WiSARD", absent)
        learned.names = {} if absent else restore_names(header["kept_categories"])
        if name == "WiSARD":
            return SavedModel(*common, learned, ())
        if not absent:
            examples = stored.section("examples")
            learned.examples = (
                restore_examples(examples, learned, schema)
                if examples
                else from_format_2(header.get("kept_examples", {}), schema)
            )
            adopt_old_changes(learned, schema, header["metadata"], queue or queue_path(path), is_old)
        part, restore = (
            ("thresholds", restore_thresholds) if name == "TWiSARD" else ("calibration", restore_calibration)
        )
        calibration = restore(stored.section(part), learned) if stored.section(part) else None
        if absent and not absent.has_sums:
            require(
                isinstance(calibration, Calibration) and calibration.max_size,
                "the array level_sums is missing",
            )
        # Older summaries counted copies as rows, so they are made again if the state is there.
        if not (summaries := stored.section("summaries")) or (is_old and not absent):
            return SavedModel(*common, learned, calibration)
        return SavedModel(
            *common, learned, calibration, restore_summaries(summaries, learned, header["categories"])
        )


def _class_numbers(stored: CheckedArrays, name: str, highest: int) -> tuple[int, ...]:
    """A list of classes, which the file has only if it is not empty."""
    return tuple(stored.take(name, np.int64, None, low=0, high=highest).tolist()) if name in stored else ()


@contextmanager
def checking(path: str | os.PathLike[str]) -> Iterator[None]:
    """Report whatever goes wrong with a file's fields as damage to that file."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged: its contents are inconsistent ({reason})") from None


def least_file_bytes(model: SavedModel) -> int:
    """The size of a default model's file, without what only explanations and prototypes need."""
    return _file_bytes(*_model_file_contents(model, None, with_extras=False))


def _file_bytes(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> int:
    return len(serialize(header | {"state_checksum": BLANK_CHECKSUM}, arrays)[0])


def _header(model: SavedModel) -> dict[str, Any]:
    return {
        "estimator": model.estimator,
        "parameters": {name: export_parameter(value, name) for name, value in model.parameters.items()},
        "schema": export_schema(model.schema),
        "metadata": model.metadata,
        "classes": export_classes(model.classes),
    }


def _arrays(state: ModelState) -> dict[str, np.ndarray]:
    return export_counts(state) | export_plan(state.plan) | export_recipe(state.plan.recipe)


def _model_file_contents(
    model: SavedModel, whole: dict[str, np.ndarray] | None, with_extras: bool
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The model file's header and arrays. ``whole`` has the whole state's arrays, if they are at hand."""
    header, state, calibration = _header(model), cast(ModelState, model.learned), model.calibration
    answering = calibration.answering(state) if isinstance(calibration, Calibration) else state
    arrays = (whole if whole and answering is state else _arrays(answering)) | export_calibration(calibration)
    if isinstance(calibration, Calibration) and calibration.n_behind:
        header[BEHIND] = True
    arrays |= export_map(model.schema)
    if model.estimator != "WiSARD":  # Only WiSARD needs the counts to predict, since it breaks ties by them.
        del arrays["memory.counts"]
    if with_extras and model.summaries is not None:
        arrays |= section("summaries", export_summaries(model.summaries, state))
        header["categories"] = model.summaries.names
    # Other models need the level sums to classify a row that matches nothing.
    if len(model.classes) == 1 or (isinstance(calibration, Calibration) and calibration.classifier):
        if not with_extras:
            arrays.pop("level_sums", None)
        elif "level_sums" in arrays and "small_classes" in arrays:
            arrays["level_sums"] = np.where(state.small_classes()[:-1, None], 0, arrays["level_sums"])
    return header, arrays
