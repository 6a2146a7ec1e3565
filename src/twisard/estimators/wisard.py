"""WiSARD, the closed-set classifier."""

from functools import partial
from typing import Any

import numpy as np

from twisard.estimators.locking import reads
from twisard.estimators.ram_model import RamClassifier
from twisard.model.batch import Batch
from twisard.model.paper_scorers import ClosedScorer
from twisard.model.plan import Plan
from twisard.model.planning.paper import paper_plan
from twisard.native.threads import count_threads
from twisard.parameters import make_generator
from twisard.table.labels import ClosedLabels


class WiSARD(RamClassifier):
    """The n-tuple classifier of Aleksander et al., as in Cardoso et al., section 2.2. It never rejects.

    Parameters
    ----------
    n_rams : int, default=200
        The paper's delta: how many RAMs each class has.
    address_bits : int, optional
        The paper's beta: how many input bits make an address. Longer addresses generalise less.
        By default four for each column, but at least 12 and at most 28.
    resolution : int, default=32
        The paper's gamma: how many bits a numeric column becomes. 1 suits data that is already binary.
    feature_range : (low, high), optional
        Two numbers, or two arrays with a number for each column. By default each column's training range.
        Values outside it are never clipped: they get addresses of their own.
    bleaching : bool, default=True
        Break a tie by ignoring addresses seen once, then twice, and so on. Without it the first class wins.
    categorical : names, positions or a mask, optional
        Numeric columns to treat as categories. Text columns always are.
    keep : names, positions or a mask, optional
        Columns to use although they look like row numbers, IDs, timestamps or free text.
    random_state : int, default=0
        Seeds the wiring.
    n_jobs : int, optional
        How many threads to use: one by default, -1 for all cores. Answers don't depend on it.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The known classes, sorted.
    class_counts_ : ndarray of shape (classes,)
        How many rows of each class the model has learned.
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
    >>> WiSARD().fit([[0.0], [0.1], [0.9], [1.0]], ["low", "low", "high", "high"]).predict([[0.05]]).tolist()
    ['low']
    """

    def __init__(
        self,
        n_rams: int = 200,
        address_bits: int | None = None,
        resolution: int = 32,
        *,
        feature_range: Any = None,
        bleaching: bool = True,
        categorical: Any = None,
        keep: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_rams = n_rams
        self.address_bits = address_bits
        self.resolution = resolution
        self.feature_range = feature_range
        self.bleaching = bleaching
        self.categorical = categorical
        self.keep = keep
        self.random_state = random_state
        self.n_jobs = n_jobs

    @reads
    def predict(self, X: Any) -> np.ndarray:
        """Name the class that matches each row best (Cardoso et al., Eq. 2b).

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns), or a dict for one row
            The rows to answer. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (rows,)
            A known class for each row.
        """
        state = self._trained_state()
        return state.class_index.classes[self._map(X, partial(self._scorer().choose, state))[0]]

    def _plan(self, batch: Batch, n_rows: int) -> Plan:
        return paper_plan(batch, self, make_generator(self.random_state), count_threads(self.n_jobs))

    def _scorer(self) -> ClosedScorer:
        if not isinstance(self.bleaching, bool | np.bool_):
            raise ValueError(f"bleaching must be True or False, got {self.bleaching!r}")
        return ClosedScorer(self.bleaching)

    def _labels(self) -> ClosedLabels:
        return ClosedLabels()
