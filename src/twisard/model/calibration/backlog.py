"""The rows that were learned or forgotten since a calibration, and when they call for a new one.

The counts take a row at once. All else that a score needs is fitted to thousands of rows, and one more hardly
moves it. So a calibration goes on answering, with the new counts, until a refresh is due.
"""

from dataclasses import dataclass, field

import numpy as np

from twisard.model.batch import Batch
from twisard.model.calibration.fitted import Calibration
from twisard.model.class_index import ClassIndex
from twisard.model.editing import Keyed
from twisard.model.fitted import FittedModel
from twisard.model.state import ModelState
from twisard.native.threads import spans
from twisard.table.rows import ArrayRows, Rows
from twisard.table.sampling import fingerprints
from twisard.table.schema import Bound

_SHARE_OF_ALL, _SHARE_OF_CLASS = 0.05, 0.1
"""A refresh is due once over this share of all rows, or of one class's rows, has changed. It then costs each
change about as much as calibrating twenty rows, however large the model is. A class has the larger share, or
among many classes one would always get there early by chance."""
_FAR, _USUAL_FAR, _MOST_FAR = 0.01, 0.02, 8
"""Rows that had a p-value this low before they were learned show drift, if they are more than this share of
the latest ones. A refresh is due once they are so many rows more, which hardly ever comes by chance."""


@dataclass
class Backlog:
    """The changes to a state since it was calibrated. Classes are given by their numbers at that time."""

    classes: ClassIndex
    """The classes as they were calibrated."""
    version: int
    """The version of the state that these changes lead to."""
    n_changed: np.ndarray
    """(classes + 1,): how many rows each class has gained, and lost."""
    is_usable: bool = True
    """Whether the calibration can still answer, since the classes are the same."""
    is_due: bool = False
    far_rows: float = 0.0
    """How many more of the latest rows were far from the known ones than usual."""
    rows: dict[int, tuple[int, bool]] = field(default_factory=dict)
    """For the fingerprint of each row that changed: its class, and whether it was learned or forgotten."""
    n_unfair: int = 0
    """How many more rows have been learned for being rejected."""
    n_earlier: int = 0
    """How many rows had changed when the model was saved, if it was saved without a refresh."""

    @classmethod
    def empty(cls, classes: ClassIndex, version: int) -> "Backlog":
        return cls(classes, version, np.zeros_like(classes.counts))

    @property
    def n_rows(self) -> int:
        return self.n_earlier + int(self.n_changed.sum())

    @property
    def is_large(self) -> bool:
        return bool(self.n_rows > _SHARE_OF_ALL * self.classes.counts.sum())

    def added_to(self, calibration: Calibration) -> Calibration:
        """The calibration, with those of its figures that count rows brought up to date."""
        figures = calibration.figures._replace(n_unfair=max(calibration.figures.n_unfair + self.n_unfair, 0))
        return calibration._replace(figures=figures, n_behind=self.n_rows)

    def note_counts(self, before: ClassIndex, after: ClassIndex) -> None:
        """Note how a change moved the sizes of the classes."""
        self.is_usable &= before.ids is after.ids or (
            np.array_equal(before.ids, after.ids) and np.array_equal(before.classes, after.classes)
        )
        if self.is_usable:
            # This is not done in place, since joblib may hand arrays back read-only.
            self.n_changed = self.n_changed + np.abs(after.counts - before.counts)
            self.is_due |= self.is_large or bool(
                (self.n_changed > _SHARE_OF_CLASS * self.classes.counts).any()
            )
        else:
            self.is_due = True

    def note_p_values(self, p_values: np.ndarray) -> None:
        """Note the p-values that rows had before they were learned. A row that was ruled out has 0."""
        excess = np.count_nonzero(p_values <= _FAR) - _USUAL_FAR * len(p_values)
        self.far_rows = max(self.far_rows + excess, 0.0)
        self.is_due |= bool(self.far_rows >= _MOST_FAR or not p_values.all())

    def note_batch(self, state: ModelState, batch: Batch, is_learned: bool) -> None:
        """Note the rows that ``state`` has just learned or forgotten."""
        (_, hashes, groups), numbers = Keyed.of(state, batch), self.classes.find(batch.classes)
        numbers = numbers[batch.class_numbers]
        if not is_learned:  # A row that has a copy left may well keep its label.
            rows, ids = state.row_hashes.find(hashes, groups)
            hashes, numbers = np.delete(
                [hashes, numbers], rows[ids == self.classes.ids[numbers[rows]]], axis=1
            )
        self.note_rows(hashes, numbers, is_learned)

    def note_rows(self, hashes: np.ndarray, numbers: np.ndarray, are_learned: bool) -> None:
        """Note which rows changed. One that comes and goes again was never part of the calibration."""
        for key, number in zip(hashes.tolist(), numbers.tolist(), strict=True):
            if are_learned or self.rows.pop(key, None) != (number, True):
                self.rows[key] = number, are_learned

    def is_felt_in(self, model: FittedModel, rows: Rows) -> bool:
        """Whether any of these rows was learned and lacks its label, or was forgotten and still has it.

        The ``model`` answers with the old calibration, and the counts alone did not suffice for such a row.
        """
        for span in spans(len(rows), model.state.plan.encoder.rows_to_read(self.classes.size)):
            changes = [*map(self.rows.get, fingerprints(block := rows.block(*span)).tolist())]
            if at := [place for place, change in enumerate(changes) if change]:
                numbers, are_learned = np.array([changes[place] for place in at]).T
                scores = model.judge(Bound(model.schema_, ArrayRows(block[at])))
                answers = np.where(scores.accepted, scores.nearest, len(self.classes.classes))
                if ((answers == numbers) != are_learned).any():
                    return True
        return False
