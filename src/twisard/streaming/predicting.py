"""Write a table with a model's answers beside its rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
import pandas as pd
import pyarrow as pa

from twisard.embedding.cache import untracked
from twisard.embedding.flaws import passing_over_damage, warn_of_damage
from twisard.io.frames import ModelColumns
from twisard.io.parts import Chunk
from twisard.io.tables import Table
from twisard.io.writers import add_columns, write_table
from twisard.model.decision import Decision
from twisard.model.default.scorer import PValueScorer
from twisard.model.fitted import FittedModel
from twisard.storage.files import estimator_name
from twisard.table.labels import NoLabels

if TYPE_CHECKING:
    from twisard.estimators.base import Model
    from twisard.estimators.open_set import OpenSetClassifier
    from twisard.estimators.rejecting import RejectingModel

KNOWN, UNKNOWN, DOUBTFUL = "known", "unknown", "doubtful"
_SAMPLE_SIZE = 100
"""How many unknown rows are kept to be explained. This tells a column's share to within a tenth."""


class Answered(NamedTuple):
    """A chunk of rows with their answers, as `twisard predict` writes them."""

    cells: pa.Table
    n_unknown: int
    n_doubtful: int
    unknown_rows: pd.DataFrame
    """A random sample of the unknown rows, in the form that the model takes. Of a log there is none."""
    damage: list[str]
    """What is wrong with each photo that could not be read. A Dask worker's warning would reach no user."""


class Tally(Counter[str]):
    """How many rows were "known", "unknown" and "doubtful"."""

    unknown_rows: pd.DataFrame | None = None
    """A random sample of the unknown rows, indexed by their random keys."""

    def count_top_columns(self, model: RejectingModel) -> Counter[str]:
        """Count how often each column is the least familiar one in the sampled rows."""
        with untracked(), passing_over_damage(warns=False):
            explained = [] if self.unknown_rows is None else model.explain(self.unknown_rows, 1)
        return Counter(explanation.columns[0] for explanation in explained if explanation.columns)


def predict_table(model: Model | FittedModel, table: Table, output: str | Path | None) -> Tally:
    """Write a table's columns with a model's answers beside them, a chunk at a time.

    A row whose photo or sound cannot be read is answered as unknown, and a warning names the file.

    Parameters
    ----------
    model : fitted estimator
        The model that answers.
    table : twisard.io.tables.Table
        The rows to answer.
    output : str, path or None
        The file to write, in the format of its suffix. None writes CSV to standard output.

    Returns
    -------
    collections.Counter
        How many rows were "known", how many "unknown", and how many "doubtful" because of a
        ``max_error_rate``. Each row is counted once.
    """
    columns = ModelColumns(table, model)
    return write_answers(model, columns, answer_chunks(model, columns, table.chunks()), output)


def answer_chunks(
    model: Model | FittedModel, columns: ModelColumns, chunks: Iterable[Chunk]
) -> Iterator[Answered]:
    """Yield each chunk with the model's answers beside it."""
    for chunk in chunks:
        with chunk.naming_lines(), passing_over_damage(warns=False) as errors:
            decision = model.decide(frame := columns.frame(chunk))
        damage = [error.problem if columns.table.medium else str(chunk.explain(error)) for error in errors]
        cells = add_columns(columns.passed_through(chunk), _answer_columns(model, decision))
        unknown = np.flatnonzero(is_unknown(decision))
        keys = np.random.default_rng(len(unknown)).random(0 if columns.log else len(unknown))
        first = np.argsort(keys)[:_SAMPLE_SIZE]
        sample = frame.iloc[unknown[first]].set_axis(keys[first])
        yield Answered(cells, len(unknown), int(decision.doubtful.sum()), sample, damage)


def write_answers(
    model: Model | FittedModel, columns: ModelColumns, chunks: Iterable[Answered], output: str | Path | None
) -> Tally:
    """Write answered chunks, or just the header if there are none, and tally their rows."""
    table, tally, problems = columns.table, Tally(), list[str]()

    def answered() -> Iterator[pa.Table]:
        for cells, n_unknown, n_doubtful, rows, damage in chunks:
            problems.extend(damage)
            if n_unknown:
                tally.unknown_rows = pd.concat([tally.unknown_rows, rows]).sort_index().head(_SAMPLE_SIZE)
            tally.update({KNOWN: len(cells) - n_unknown - n_doubtful, UNKNOWN: n_unknown})
            if n_doubtful:
                tally[DOUBTFUL] += n_doubtful
            yield cells
        if not tally:
            nothing = pa.array([], pa.large_string())
            header = pa.table([nothing] * len(table.names), names=table.names)
            yield add_columns(header, _answer_columns(model, _empty_decision(model)))

    write_table(output, answered(), columns.number_positions)
    warn_of_damage(problems, model.schema_.kinds)
    return tally


def is_unknown(decision: Decision) -> np.ndarray:
    """Whether each row is unfamiliar. A doubtful row gets no class either, but is no sign of a new one."""
    return ~(decision.accepted | decision.doubtful)


def confidence_fields(model: Model | FittedModel) -> list[str]:
    """The attributes of a decision, beyond its tuple, that mean something for this model."""
    if _kind(model) != "OpenSetClassifier":
        return []
    if not isinstance(model, FittedModel):
        from twisard.estimators.ram_model import answering_model  # This imports scikit-learn.

        if not len(model.classes_):
            return []
        model = answering_model(cast("OpenSetClassifier", model))
    if not model.calibration.has_confidence:
        return []
    has_bound = cast(PValueScorer, model.scorer).max_error_rate is not None
    return ["confidence", "doubtful"] if has_bound else ["confidence"]


def _answer_columns(model: Model | FittedModel, decision: Decision) -> dict[str, np.ndarray | pa.Array]:
    """The columns that `twisard predict` adds."""
    label, nearest, _, p_value, accepted, code = decision
    if _kind(model) == "NoveltyDetector":
        return {"prediction": pa.array([UNKNOWN, KNOWN]).take(accepted.astype(np.int8)), "p_value": p_value}
    if _kind(model) == "WiSARD":
        return {"prediction": _label_column(label)}
    if nearest.dtype == bool:  # Match the predictions, which are 0 and 1 beside -1 for unknown.
        nearest = nearest.astype(label.dtype)
    columns = {"prediction": _label_column(label), "nearest": _label_column(nearest)}
    if code is None:
        return columns | {name: getattr(decision, name) for name in ("p_value", *confidence_fields(model))}
    names = ["code"] if code.shape[1] == 1 else [f"code_{index + 1}" for index in range(code.shape[1])]
    return columns | dict(zip(names, code.T, strict=True))


def _kind(model: Model | FittedModel) -> str:
    """The name of the estimator, which for a FittedModel is inferred from its labels."""
    if isinstance(model, FittedModel):
        return "NoveltyDetector" if isinstance(model.labels, NoLabels) else "OpenSetClassifier"
    return estimator_name(type(model))


def _empty_decision(model: Model | FittedModel) -> Decision:
    if isinstance(model, FittedModel):
        return model.empty_decision()
    from twisard.estimators.base import empty_decision  # This imports scikit-learn.

    return empty_decision(model)


def _label_column(labels: np.ndarray) -> pa.Array:
    if labels.dtype.kind not in "OU":
        return pa.array(labels)
    indices, distinct = pd.factorize(labels)
    return pa.array([str(label) for label in distinct], pa.large_string()).take(
        pa.array(indices, mask=indices < 0)
    )
