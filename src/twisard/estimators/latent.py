"""Smith's method as a scikit-learn classifier."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from twisard.estimators.base import Model
from twisard.latent.cells import LATENT, latent_numbers
from twisard.latent.decisions import Custom, Rounding
from twisard.latent.fitting import MAX_DIRECTIONS, Parts, Settings, blocks, fit_parts, project
from twisard.model.decision import Decision
from twisard.native.threads import count_threads
from twisard.parameters import check_count, make_generator
from twisard.storage import files
from twisard.storage.arrays import require
from twisard.table import labels
from twisard.table.schema import Schema


class LatentRecognition(NamedTuple):
    """What ``LatentClassifier.recognize`` gives.

    Attributes
    ----------
    label : ndarray of shape (rows,)
        Each row's known or latent class.
    nearest : ndarray of shape (rows,)
        The known class whose mean projection is nearest.
    code : ndarray of shape (rows, directions)
        The integer codes.
    """

    label: np.ndarray
    nearest: np.ndarray
    code: np.ndarray


class LatentClassifier(ClassifierMixin, Model):
    """Name classes that training never showed, with a decision function in place of ``sign``.

    Smith's ``f(sum_i alpha_i k(x_i, x) + b)``: a row is projected, and f turns the projection into integer
    codes. Codes that training rows took mean their most frequent class. Every other code is a latent class,
    between or beyond the known ones.

    Parameters
    ----------
    projection : {"fisher", "perceptron", "kernel"} or array-like, default="fisher"
        Fisher's discriminant, a perceptron, the kernel form with a Gaussian kernel, or your own weights, of
        shape (columns,) or (directions, columns), for the columns in use in their own units. The perceptron
        is averaged, and sets the classes in the order of Fisher's discriminant. The kernel's terms are up to
        500 means of training rows, and rows far from all of them share one code.
    decision : {"round", "cuts"}, array-like or callable, default="round"
        ``round(y / step + offset)``; cuts midway between the class means (Eq. 2); your own cuts, of shape
        (cuts,) or (directions, cuts); or a function from projections, of shape (rows, directions), to whole
        numbers. A model with a function can be pickled, but not saved.
    n_directions : int, default=None
        How many directions to project on; the paper has one. None chooses up to eight by leave-one-out
        accuracy when the projection, step and offset are all learned, and is otherwise one, or as many as
        your weights have.
    step, offset : float or array-like of shape (directions,), default=None
        For ``decision="round"``. None learns them.
    gamma : float, default=None
        For ``projection="kernel"``: the kernel is ``exp(-gamma |x - x'|^2)`` on standardised columns. None
        takes the inverse of the mean squared distance between two rows.
    stray_share : float, default=0.05
        A class leaves latent the codes that few of its rows took, up to this share of its rows.
    unknown_label : default="auto"
        Training rows with this label (by default, the text "unknown") are left out.
    categorical : list of names or positions, default=None
        Numeric columns to treat as categories.
    keep : list of names or positions, default=None
        Columns to use although they look like IDs.
    random_state : int, default=0
        Seeds the sample of a large table, the perceptron and the kernel's rows.
    n_jobs : int, default=None
        Threads for projecting new rows; -1 for all.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The known classes, sorted.
    class_counts_ : ndarray of shape (classes,)
        How many rows of each class the model has learned.
    unknown_label_ : text or number
        The label that stands for "unknown", which no known or latent class has.
    n_directions_ : int
        How many directions the rows are projected on.
    weights_ : ndarray of shape (directions, features)
        A weight for each numeric column, in its own units, and for each category. For the kernel form, alpha.
    bias_ : ndarray of shape (directions,)
        What is added to each projection.
    decision_ : callable
        The fitted f, with ``step`` and ``offset``, or ``cuts``.
    class_means_ : ndarray of shape (classes, directions)
        The mean projection of each class, or NaN for a class of fewer than three distinct rows.
    schema_ : Schema
        The columns in use, their kinds, and those that were left out.
    metadata_ : dict
        JSON values that are saved with the model. The commands keep the name of the label column here.
    n_features_in_ : int
        How many columns the training rows had.
    feature_names_in_ : ndarray of shape (columns,)
        Their names, if they had any.

    Examples
    --------
    >>> model = LatentClassifier([1.0], step=10, offset=0).fit([[0], [1], [30], [31]], list("aabb"))
    >>> model.predict([[2], [19], [29]]).tolist()
    ['a', 'latent 2', 'b']
    """

    classes_: np.ndarray
    class_counts_: np.ndarray

    def __init__(
        self,
        projection: str | ArrayLike = "fisher",
        decision: str | ArrayLike | Callable[[np.ndarray], np.ndarray] = "round",
        *,
        n_directions: int | None = None,
        step: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        gamma: float | None = None,
        stray_share: float = 0.05,
        unknown_label: Any = "auto",
        categorical: Any = None,
        keep: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.projection = projection
        self.decision = decision
        self.n_directions = n_directions
        self.step = step
        self.offset = offset
        self.gamma = gamma
        self.stray_share = stray_share
        self.unknown_label = unknown_label
        self.categorical = categorical
        self.keep = keep
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Learn the projection, the decision function, and the codes of the known classes.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The training rows. They may have categories and empty cells.
        y : array-like of shape (rows,)
            The class of each row, as text or whole numbers.

        Returns
        -------
        self
        """
        settings = Settings(*(getattr(self, name) for name in Settings._fields))
        settings.check()
        count_threads(self.n_jobs)
        if self.n_directions is not None:
            check_count("n_directions", self.n_directions, MAX_DIRECTIONS)
        schema = Schema.infer(X, categorical=self.categorical, keep=self.keep)
        rows = schema.bind(X)
        classes, numbers = labels.OpenLabels(self.unknown_label).number(y, len(rows))
        if not len(classes):
            raise ValueError("every row is labelled as unknown, so there is no class to learn")
        numbers[numbers == len(classes)] = -1
        self._adopt(classes, fit_parts(rows, schema, numbers, settings, make_generator(self.random_state)))
        self._set_schema(schema, {})
        return self

    def project(self, X: Any) -> np.ndarray:
        """Project rows, as the sum inside Smith's Eq. 1 does.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns), or a dict for one row
            The rows to answer. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (rows, directions)
            The projection of each row.
        """
        check_is_fitted(self)
        features, projection = self._parts[:2]
        return project(self.schema_.bind(X), self.schema_, features, projection, count_threads(self.n_jobs))

    def codes(self, X: Any) -> np.ndarray:
        """Project rows, and apply the decision function.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns), or a dict for one row
            The rows to answer. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (rows, directions)
            The integer codes of each row. They don't depend on the other rows of the batch.
        """
        projected = self.project(X)
        return self.decision_(projected)

    def predict(self, X: Any) -> np.ndarray:
        """Name a known class or a latent class for each row.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns), or a dict for one row
            The rows to answer. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (rows,)
            Among text labels a latent class is named by its codes, as ``"latent -2"`` or ``"latent 0 3"``.
            Among numbers it is a negative number below every known class. It is never in ``classes_``.
        """
        return self._label(self.codes(X))[0]

    def decide(self, X: Any) -> Decision:
        """Find all that the model can say of each row, in one pass.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns), or a dict for one row
            The rows to answer. Named columns are matched by name.

        Returns
        -------
        Decision
            Each row's answer, nearest class, score and codes, and whether its class is known.
        """
        return self._decide(self.project(X))

    def recognize(self, X: Any) -> LatentRecognition:
        """Answer each row, and give its nearest known class and its codes.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns), or a dict for one row
            The rows to answer. Named columns are matched by name.

        Returns
        -------
        LatentRecognition
            The arrays ``label``, ``nearest`` and ``code``, which unpack in that order.
        """
        decision = self.decide(X)
        return LatentRecognition(decision.label, decision.nearest, np.asarray(decision.code))

    def score_samples(self, X: Any) -> np.ndarray:
        """Tell how familiar each row is.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns), or a dict for one row
            The rows to answer. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (rows,)
            Minus the projected distance to the nearest class mean, in within-class standard deviations.
        """
        return -self._nearest(self.project(X))[1]

    def summary(self) -> dict[str, Any]:
        """Describe what the model is and holds, as ``twisard inspect`` does.

        Returns
        -------
        dict
            Plain JSON values: the rows, classes and columns, the projection and the decision function.
        """
        check_is_fitted(self)
        own = {} if isinstance(self.decision_, Custom) else self.decision_._asdict()
        return {
            "model": type(self).__name__,
            "rows": int(self.class_counts_.sum()),
            "classes": dict(zip(map(str, self.classes_.tolist()), self.class_counts_.tolist(), strict=True)),
            "columns": dict(zip(self.schema_.columns, self.schema_.kinds, strict=True)),
            "left_out": dict(self.schema_.left_out),
            "projection": self.projection if isinstance(self.projection, str) else "given weights",
            "decision": "round" if isinstance(self.decision_, Rounding) else "cuts" if own else "function",
            "n_directions": self.n_directions_,
            **{name: array.tolist() for name, array in own.items()},
            "known_codes": len(self._parts.cells.owner),
            "training_rows_kept": len(self._parts.projection.anchors),
        }

    def save(self, path: str | os.PathLike[str], *, drop_taught: bool = False) -> None:
        """Write the fitted model to one file, atomically. :func:`twisard.load` reads it.

        If a class has fewer than three distinct rows, only the file's owner can read it, and a
        :class:`twisard.PrivateFileWarning` says so.

        Parameters
        ----------
        path : str or path
            The model file.
        drop_taught : bool, default=False
            Whether to replace a model that has taught examples. By default that raises a ValueError.
        """
        check_is_fitted(self)
        files.write(
            path, self._as_saved(self.schema_, self.metadata_, self.classes_, self._parts), drop_taught
        )

    def _empty_decision(self) -> Decision:
        check_is_fitted(self)
        return self._decide(self._parts.classes.means[:1]).where(slice(0))

    def _decide(self, projected: np.ndarray) -> Decision:
        codes, (nearest, distance) = self.decision_(projected), self._nearest(projected)
        label, accepted = self._label(codes)
        return Decision(label, self.classes_[nearest], -distance, distance * np.nan, accepted, codes)

    def _label(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's label, and whether that is a known class."""
        owners = self._parts.cells.owners_of(codes)
        latent = owners == LATENT
        distinct, inverse = np.unique(codes[latent], axis=0, return_inverse=True)
        owners[latent] = len(self.classes_) + inverse.ravel()
        known = labels.with_unknown(self.classes_, self.unknown_label_)
        return np.concatenate([known[:-1], _latent_names(distinct, known)])[owners], ~latent

    def _nearest(self, projected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nearest, distance = np.empty(len(projected), dtype=np.intp), np.empty(len(projected))
        for start, stop in blocks(len(projected), len(self.classes_)):
            nearest[start:stop], distance[start:stop] = self._parts.classes.nearest(projected[start:stop])
        return nearest, distance

    def _adopt(self, classes: np.ndarray, parts: Parts) -> None:
        self.unknown_label_ = labels.choose_unknown(classes, self.unknown_label)
        self.classes_, self._parts = classes, parts
        self.weights_, self.bias_ = parts.projection.weights, parts.projection.bias
        self.n_directions_, self.decision_ = len(self.bias_), parts.decision
        self.class_means_ = np.where(parts.classes.small[:, None], np.nan, parts.classes.means)
        self.class_counts_ = parts.classes.counts

    def _restore(self, saved: files.SavedModel) -> None:
        require(
            labels.non_targeted_label(self.unknown_label) not in saved.classes.tolist(), "unknown is a class"
        )
        self._adopt(saved.classes, cast(Parts, saved.learned))
        self._set_schema(saved.schema, saved.metadata)


def _latent_names(codes: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """A label for each row of codes, of the same kind as the labels ``taken`` and never one of them."""
    texts = [label for label in taken.tolist() if isinstance(label, str)]
    if not texts:
        numbers = min(int(taken.min()), 0) - 1 - latent_numbers(codes)
        return numbers.astype(np.result_type(taken, np.int64))
    prefix = "latent "
    while any(text.startswith(prefix) for text in texts):
        prefix = "new " + prefix
    return np.array([prefix + " ".join(map(str, row)) for row in codes.tolist()], dtype=taken.dtype.kind)
