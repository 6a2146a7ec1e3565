"""Scoring fitted models on a labelled table, a chunk at a time, and comparing the answers of two."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy.stats import binomtest
from sklearn.base import is_classifier

from twisard.estimators.base import Model
from twisard.estimators.ram_model import RamModel, require_state
from twisard.io.frames import ModelColumns
from twisard.io.labels import Labels, distinct_texts, read_texts
from twisard.io.parts import Chunk
from twisard.io.tables import Table
from twisard.io.writers import add_columns
from twisard.model.state import ModelState
from twisard.native.threads import count_threads, spans
from twisard.parameters import option_name
from twisard.streaming.predicting import KNOWN
from twisard.table.cells import CellError, cell_text
from twisard.table.labels import UNKNOWN, are_text, hash_groups
from twisard.table.media import MEDIA, display_text
from twisard.table.names import fold, list_names
from twisard.table.rows import BLOCK_CELLS, Rows
from twisard.table.sampling import fingerprints
from twisard.table.schema import Bound

RIGHT, WRONG, REJECTED, DOUBTFUL, CAUGHT, MISSED = range(6)
"""What became of a row. The last two are for a row of a class that the model lacks."""
_MERIT = np.array([2, 0, 1, 1, 1, 0])
"""For each outcome: a row's own class is better than no class, which is better than another's. This doesn't
depend on the classes that a model has, so two models with different classes can be compared."""
_SIGNIFICANCE = 0.05
_FIRST_ROWS = 10
"""How many of the rows whose answers differ are kept to be shown."""


class Answers(NamedTuple):
    """A model's answers for some rows, as text, and the outcome of each."""

    texts: np.ndarray
    outcomes: np.ndarray


class Score:
    """One model's outcomes, added up by label."""

    def __init__(self, model: Model, columns: ModelColumns, normal: Collection[str], exact: bool) -> None:
        """``normal`` are the labels that a novelty detector should accept."""
        self.columns, self._model, self._normal = columns, model, normal
        self.is_detector = not is_classifier(model)
        self._classes = set() if self.is_detector else set(map(cell_text, model.classes_.tolist()))
        self._labels = Labels(model.classes_, getattr(model, "unknown_label_", UNKNOWN), exact)
        self._outcomes: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(_MERIT), np.int64))
        self._taken_for: dict[str, Counter[str]] = defaultdict(Counter)
        self._state: ModelState | None = None
        self._group = columns.role("group")
        # A row's hash includes its group, so without that column the learned rows can't be told.
        if isinstance(model, RamModel) and (self._group is not None or not columns.trained_role("group")):
            with suppress(ValueError):
                self._state = require_state(model, "tell which rows it learned")
        self._n_learned = 0

    def add(self, chunk: Chunk, label: int) -> Answers:
        """Answer some rows, whose labels are in the column at ``label``, and count their outcomes."""
        model, (texts, indices) = self._model, distinct_texts(chunk, label)
        names = []
        for index, text in enumerate(texts):
            try:
                names.append(self._name(text))
            except ValueError as error:
                raise ValueError(f"{chunk.where(int((indices == index).argmax()))}: {error}") from None
        try:
            frame = self.columns.frame(chunk)
            rows = model.schema_.bind(frame, count_threads(model.n_jobs), getattr(model, "embedder", None))
        except CellError as error:
            raise chunk.explain(error) from None
        decision = model.decide(Bound(model.schema_, rows))
        self._count_learned(chunk, rows)

        is_known = np.array([name in (self._normal if self.is_detector else self._classes) for name in names])
        is_known, accepted = is_known[indices], decision.accepted
        classes, nearest = np.unique(decision.nearest, return_inverse=True)
        answers = np.array(
            [KNOWN if self.is_detector else cell_text(each) for each in classes.tolist()], object
        )
        answers = np.where(accepted, answers[nearest], UNKNOWN)
        is_right = self.is_detector | (answers == np.array(names, object)[indices])
        outcomes = np.select(
            [~is_known & accepted, ~is_known, decision.doubtful, ~accepted, is_right],
            [MISSED, CAUGHT, DOUBTFUL, REJECTED, RIGHT],
            WRONG,
        )
        for (index, outcome, answer), n_rows in Counter(
            zip(indices.tolist(), outcomes.tolist(), answers.tolist(), strict=True)
        ).items():
            self._outcomes[names[index]][outcome] += n_rows
            if outcome in (WRONG, MISSED) and not self.is_detector:
                self._taken_for[names[index]][answer] += n_rows
        return Answers(answers, outcomes)

    def _name(self, text: str) -> str:
        """The label as the model spells it. If its classes are numbers, a word is a class that it lacks."""
        if self.is_detector:
            return text
        try:
            return cell_text(self._labels.resolve(text))
        except ValueError:
            if are_text(self._model.classes_):
                raise
            return text

    def _count_learned(self, chunk: Chunk, rows: Rows) -> None:
        if self._state is not None and self.columns.log is None:  # A log is learned in other windows.
            pieces = spans(len(rows), max(BLOCK_CELLS // len(self._model.schema_.sources), 1))
            hashes = np.concatenate([fingerprints(rows.block(*span)) for span in pieces])
            texts = None if self._group is None else read_texts(chunk, self._group, "group")
            groups = hash_groups(texts, len(rows))
            found = self._state.row_hashes.find(
                hashes, np.zeros(len(rows), np.uint64) if groups is None else groups
            )
            self._n_learned += len(np.unique(found[0]))

    def figures(self) -> dict[str, Any]:
        """The counts as plain JSON values, with the classes that fared worst first."""
        total = sum(self._outcomes.values(), np.zeros(len(_MERIT), np.int64)).tolist()
        classes: list[dict[str, Any]] = [
            {
                "label": label,
                "known": bool(counts[:CAUGHT].any()),
                "rows": int(counts.sum()),
                "right": int(counts[[RIGHT, CAUGHT]].sum()),
                "wrong": int(counts[[WRONG, MISSED]].sum()),
                "taken_for": max(
                    sorted(self._taken_for[label]), key=self._taken_for[label].__getitem__, default=None
                ),
            }
            for label, counts in sorted(self._outcomes.items())
        ]
        # One right and one wrong row are added, so that a class of a single missed row is not the weakest.
        classes.sort(key=lambda each: (each["right"] + 1) / (each["rows"] + 2))
        return {
            "estimator": type(self._model).__name__,
            "accuracy": (total[RIGHT] + total[CAUGHT]) / sum(total),
            "known": {"rows": sum(total[:CAUGHT])}
            | dict(zip(("right", "wrong", "rejected", "doubtful"), total[:CAUGHT], strict=True)),
            "unseen": {"rows": sum(total[CAUGHT:]), "caught": total[CAUGHT], "missed": total[MISSED]},
            "learned_rows": None if self._state is None else self._n_learned,
            "classes": classes,
        }


class Trial:
    """One or two models on one labelled table. Rows with an empty label are skipped.

    ``label`` names the column of labels, and is by default the models' own. ``known`` has the labels of the
    rows that a novelty detector should accept.
    """

    def __init__(
        self, models: Sequence[Model], table: Table, label: str | None, exact: bool, known: Sequence[str]
    ) -> None:
        aside = [] if label is None else [table.position(label)]
        columns = [ModelColumns(table, model, aside) for model in models]
        self._table, self._label = table, _find_label(columns, label)
        has_detector = not all(map(is_classifier, models))
        if known and not has_detector:
            raise ValueError(
                f"{option_name('known')} is for a novelty detector: a classifier knows its classes"
            )
        normal = _normal_labels(table, self._label, known) if has_detector else ()
        self._scores = [Score(*pair, normal, exact) for pair in zip(models, columns, strict=True)]
        self.number_positions = columns[0].number_positions
        self._n_rows = self._n_skipped = 0
        self._changes: Counter[str] = Counter()
        self._first: list[dict[str, Any]] = []

    def run(self) -> Iterator[pa.Table]:
        """Score the table. Yields the rows that one model gets wrong, or that two answer differently."""
        for whole in self._table.chunks():
            texts, indices = distinct_texts(whole, self._label)
            chunk = whole.take(np.flatnonzero(np.array([text != "" for text in texts])[indices]))
            self._n_rows, self._n_skipped = (
                self._n_rows + len(chunk),
                self._n_skipped + len(whole) - len(chunk),
            )
            if len(chunk):
                answers = [score.add(chunk, self._label) for score in self._scores]
                listed, added = self._compare(chunk, *answers) if len(answers) > 1 else _mistakes(*answers)
                cells = self._scores[0].columns.passed_through(chunk).take(listed)
                yield add_columns(
                    cells, {name: pa.array(each, pa.large_string()) for name, each in added.items()}
                )
        if not self._n_rows:
            column = self._table.names[self._label]
            empty = ValueError(f"{self._table.name}: the column {column!r} has no labels")
            raise empty if self._n_skipped else self._table.no_rows()

    def _compare(self, chunk: Chunk, old: Answers, new: Answers) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        gains = _MERIT[new.outcomes] - _MERIT[old.outcomes]
        if self._scores[0].is_detector == self._scores[1].is_detector:
            listed = np.flatnonzero(old.texts != new.texts)
        else:  # A detector names no class, so its answers can only be better or worse.
            listed = np.flatnonzero(gains)
        changes = np.array(["worse", "neither", "better"], object)[np.sign(gains[listed]) + 1]
        self._changes.update(changes.tolist())
        added = {"old_answer": old.texts[listed], "new_answer": new.texts[listed], "change": changes}
        labels, indices = distinct_texts(chunk, self._label)
        texts = [field.position for field in self._scores[0].columns.fields if field.kind in MEDIA]
        for at, row in enumerate(listed[: _FIRST_ROWS - len(self._first)].tolist()):
            item = display_text(chunk.cells[texts[0]][row].as_py()) if texts else None
            about = {"where": chunk.where(row), "text": item, "label": labels[indices[row]]}
            self._first.append(about | {name: values[at] for name, values in added.items()})
        return listed, added

    def figures(self) -> dict[str, Any]:
        """What ``run`` found, as plain JSON values."""
        figures = {
            "label": self._table.names[self._label],
            "rows": self._n_rows,
            "unlabelled_rows": self._n_skipped,
            "models": [score.figures() for score in self._scores],
        }
        if len(self._scores) == 1:
            return figures
        better, worse = self._changes["better"], self._changes["worse"]
        # The sign test: if the models were equally good, each change would go either way with even odds.
        p_value = float(binomtest(better, better + worse).pvalue) if better + worse else 1.0
        comparison = {
            "different": self._changes.total(),
            "better": better,
            "worse": worse,
            "p_value": p_value,
            "beyond_chance": p_value < _SIGNIFICANCE,
            "first_rows": self._first,
        }
        return figures | {"comparison": comparison}


def _mistakes(answers: Answers) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    listed = np.flatnonzero(~np.isin(answers.outcomes, (RIGHT, CAUGHT)))
    return listed, {"answer": answers.texts[listed]}


def _find_label(columns: Sequence[ModelColumns], given: str | None) -> int:
    """The position of the labels: the column given, or else the one that the models were fitted with."""
    table, option = columns[0].table, option_name("label")
    found = {position for each in columns if (position := each.role("label", given)) is not None}
    if len(found) > 1:
        raise ValueError(f"the models were fitted with different columns of labels; choose one with {option}")
    if not found:
        usual = next(filter(None, (each.trained_role("label") for each in columns)), None)
        lacks = f"has no column {usual!r}" if usual else "needs a column of labels"
        raise ValueError(f"{table.name} {lacks}; name the column of labels with {option}")
    label = found.pop()
    if any(field.position == label for each in columns for field in each.fields):
        raise ValueError(f"{table.names[label]!r} is one of the model's inputs, so it cannot be the label")
    return label


def _normal_labels(table: Table, label: int, given: Sequence[str]) -> set[str]:
    """What a detector should accept: the labels given, else "normal" or "known", else all but "unknown"."""
    texts = sorted({text for chunk in table.chunks() for text in distinct_texts(chunk, label)[0]} - {""})
    if given:
        if missing := set(given).difference(texts):
            raise ValueError(f"no row is labelled {min(missing)!r}; the labels are {list_names(texts)}")
        return set(given)
    if normal := {text for text in texts if fold(text) in ("normal", KNOWN)}:
        return normal
    if texts and UNKNOWN not in map(fold, texts):
        raise ValueError(
            f"a novelty detector has no classes, so say which of the labels {list_names(texts)} "
            f"it should accept, with {option_name('known')} LABEL"
        )
    return {text for text in texts if fold(text) != UNKNOWN}
