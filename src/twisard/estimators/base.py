"""What every model on RAMs can do: learn, forget, merge, match and be saved."""

import copy
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from twisard.encoding.encoder import Encoded
from twisard.estimators.saving import Saveable
from twisard.limits import MAX_ROWS, check_limit
from twisard.model.blocks import naming_infinities, rows_to_read
from twisard.model.state import Batch, Design, Knowledge
from twisard.native.threads import count_threads, in_threads, spans
from twisard.storage.arrays import Stored
from twisard.storage.state import export_design, export_knowledge, restore_knowledge
from twisard.table import labels
from twisard.table.rows import Rows
from twisard.table.schema import Schema

BlockWork = Callable[[np.ndarray, Encoded], tuple[np.ndarray, ...]]


class MemoryModel(Saveable, BaseEstimator):
    """The base of the estimators that count addresses. A subclass supplies the design and the decision."""

    categorical: Any
    keep: Any
    n_jobs: int | None
    _keeps_sample: ClassVar[bool] = True
    _knowledge: Knowledge

    def _check_parameters(self) -> None:
        """Raise a ValueError for a bad parameter, before any work."""
        count_threads(self.n_jobs)

    def _choose_design(self, batch: Batch, schema: Schema, n_rows: int) -> Design:
        """The encoding and wiring for ``n_rows`` rows like those of ``batch``."""
        raise NotImplementedError

    def _calibrate(self, knowledge: Knowledge, batch: Batch | None = None) -> Any:
        """What the decision needs besides the counts. ``batch``, if given, is all that was learned."""

    def _number_labels(self, y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
        return labels.number_labels(labels.check_labels(y, n_rows))

    def _read(self, schema: Schema, X: Any, y: Any, groups: Any) -> Batch:
        rows = schema.bind(X)
        return Batch(
            rows, schema.columns, *self._number_labels(y, len(rows)), labels.hash_groups(groups, len(rows))
        )

    def _start(self, X: Any, y: Any, groups: Any, n_rows: int | None) -> tuple[Schema, Batch, Knowledge]:
        self._check_parameters()
        schema = Schema.infer(X, categorical=self.categorical, keep=self.keep)
        batch = self._read(schema, X, y, groups)
        if not len(batch.classes):
            raise ValueError("every row is labelled as unknown, so there is no class to learn")
        design = self._choose_design(batch, schema, max(n_rows or 0, len(batch.rows)))
        return schema, batch, Knowledge(design, sampled=self._keeps_sample)

    def _adopt(self, schema: Schema, knowledge: Knowledge) -> Self:
        self._set_schema(schema)
        self._knowledge, self.metadata_ = knowledge, {}
        return self

    def _fit(self, X: Any, y: Any, groups: Any = None, *, calibrate: bool = True) -> Self:
        schema, batch, blank = self._start(X, y, groups, None)
        knowledge = blank.count(batch, count_threads(self.n_jobs))
        if calibrate:
            knowledge.calibration = self._calibrate(knowledge, batch)
        return self._adopt(schema, knowledge)

    def _learn(self, X: Any, y: Any, groups: Any = None) -> Self:
        if not self.__sklearn_is_fitted__():
            return self._fit(X, y, groups, calibrate=False)
        self._check_parameters()
        knowledge, threads = self._knowledge, count_threads(self.n_jobs)
        new = knowledge.count(self._read(self.schema_, X, y, groups), threads)
        if knowledge.register.size:
            knowledge.add(new, threads)
        else:
            self._knowledge = new
        return self

    def _forget(self, X: Any, y: Any, groups: Any = None) -> Self:
        knowledge = self._fitted()
        self._check_parameters()
        batch = self._read(self.schema_, X, y, groups)
        knowledge.subtract(knowledge.count(batch, count_threads(self.n_jobs), to_forget=True))
        return self

    def fit_encoding(self, X: Any, y: Any = None, *, n_rows: int | None = None, groups: Any = None) -> Self:
        """Fix the columns, encoding and wiring from a sample, and learn no rows.

        The model is then ready for ``partial_fit`` and ``merge``. ``n_rows`` is how many rows it will learn
        in all, which the default models use to keep their size within bounds.
        """
        check_limit("n_rows", n_rows or 0, MAX_ROWS)
        schema, _, blank = self._start(X, y, groups, n_rows)
        return self._adopt(schema, blank)

    def blank(self) -> Self:
        """A new model with this one's parameters, encoding and wiring, and no rows."""
        knowledge = self._fitted().blank()
        model = copy.copy(self)
        model._knowledge, model.metadata_ = knowledge, copy.deepcopy(self.metadata_)
        return model

    def merge(self, other: Self) -> Self:
        """Add the rows that ``other`` has learned to this model, and return this model.

        Both must come from one ``fit`` or ``fit_encoding``, through ``blank``, a copy or a saved file.
        """
        knowledge = self._fitted()
        self._check_parameters()
        if type(other) is not type(self):
            raise ValueError(
                f"can't merge models of two kinds: {type(other).__name__} into {type(self).__name__}"
            )
        theirs = other._fitted()
        if reason := _difference(self.schema_, knowledge.design, other.schema_, theirs.design):
            raise ValueError(
                f"can't merge models with different encodings: {reason}. "
                "Train each part on blank() of one model"
            )
        knowledge.add(theirs, count_threads(self.n_jobs))
        return self

    def matching(self, X: Any) -> np.ndarray:
        """Eq. 2a: the share of RAMs in which each class has seen each row's address.

        Returns
        -------
        ndarray of shape (rows, classes), in [0, 1], with columns in the order of ``classes_``
        """
        knowledge = self._fitted()
        n_classes, n_rams = len(knowledge.register.classes), knowledge.design.wiring.n_rams
        return self._map(X, lambda _, encoded: (knowledge.hits(encoded.levels)[:, :n_classes] / n_rams,))[0]

    def prototypes(self) -> np.ndarray:
        """DRASiW: each class's mental image, in the original units.

        A mental image counts how often each input bit was set, which in a thermometer gives the mean level.

        Returns
        -------
        ndarray of shape (classes, columns in use), with NaN in categorical columns
        """
        knowledge = self._fitted()
        register = knowledge.register
        return knowledge.design.encoder.decode(
            knowledge.level_sums[register.numbers[:-1]] / register.counts[:-1, None]
        )

    def summary(self) -> dict[str, Any]:
        """What the model is and holds, as plain JSON values."""
        knowledge, schema = self._fitted(), self.schema_
        register, lengths = knowledge.register, np.diff(knowledge.design.wiring.starts)
        return {
            "model": type(self).__name__,
            "rows": int(register.counts.sum()),
            "classes": dict(zip(map(str, register.classes.tolist()), register.counts.tolist(), strict=False)),
            "non_targeted_rows": int(register.counts[-1]),
            "columns": dict(zip(schema.columns, schema.kinds, strict=True)),
            "left_out": dict(schema.left_out),
            "n_rams": len(lengths),
            "address_bits": sorted({int(lengths.min()), int(lengths.max())}),
            "resolution": knowledge.design.encoder.thermometer.resolution,
            "addresses": int(knowledge.memory.addresses.sum()),
            "memory_bytes": knowledge.memory.nbytes
            + (knowledge.by_group.nbytes if knowledge.by_group else 0),
            "training_rows_kept": len(knowledge.sample) if knowledge.samples else 0,
        }

    def _fitted(self) -> Knowledge:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")
        return self._knowledge

    def _trained(self) -> Knowledge:
        knowledge = self._fitted()
        if not len(knowledge.register.classes):
            raise NotFittedError("the model has an encoding but no classes: learn or merge some rows first")
        return knowledge

    def _calibration(self) -> Any:
        """The calibration, made when first needed after a change, so that a stream of updates pays once."""
        knowledge = self._trained()
        if knowledge.calibration is None:
            knowledge.calibration = self._calibrate(knowledge)
        return knowledge.calibration

    def _map(self, X: Any, work: BlockWork) -> tuple[np.ndarray, ...]:
        """Encode ``X`` a block at a time, and join the arrays that ``work`` gives for each block."""
        return self._map_rows(self.schema_.bind(X), work)

    def _map_rows(self, rows: Rows, work: BlockWork) -> tuple[np.ndarray, ...]:
        encoder = self._knowledge.design.encoder

        def run(start: int, stop: int) -> tuple[np.ndarray, ...]:
            block = rows.block(start, stop)
            with naming_infinities(self.schema_.columns, start):
                encoded = encoder.encode(block)
            return work(block, encoded)

        n_rows = len(rows)
        if n_rows <= 64:
            return run(0, n_rows)
        # One row tells the shapes, so that each block can go straight into its place.
        results = tuple(np.empty((n_rows, *first.shape[1:]), first.dtype) for first in run(0, 1))

        def fill(span: tuple[int, int]) -> None:
            for result, part in zip(results, run(*span), strict=True):
                result[span[0] : span[1]] = part

        threads = count_threads(self.n_jobs)
        largest = rows_to_read(encoder, self._knowledge.register.size)
        in_threads(fill, spans(n_rows, largest, threads, smallest=256), threads)
        return results

    def _export(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        header, arrays = export_knowledge(self._knowledge)
        return header | {"classes": labels.export_classes(self._knowledge.register.classes)}, arrays

    def _restore(self, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        classes, categorical = labels.restore_classes(header["classes"]), self.schema_.categorical
        self._knowledge = restore_knowledge(
            header, Stored(arrays), classes, categorical, sampled=self._keeps_sample
        )

    def __sklearn_is_fitted__(self) -> bool:
        return "_knowledge" in self.__dict__

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def _difference(schema: Schema, design: Design, other_schema: Schema, other: Design) -> str | None:
    """Why two models' counts can't be added, or None."""
    if (schema.columns, schema.kinds) != (other_schema.columns, other_schema.kinds):
        return "their columns differ"
    if design is other:
        return None
    ours, theirs = export_design(design), export_design(other)
    differing = {
        name for name in ours | theirs if not np.array_equal(ours.get(name, ()), theirs.get(name, [0]))
    }
    if "encoding.cuts.resolution" in differing:
        return "their resolutions differ"
    if any(not name.startswith("wiring") for name in differing):
        return "their ranges and scales were fitted to different rows"
    return "their wirings differ (n_rams, address_bits or random_state)" if differing else None
