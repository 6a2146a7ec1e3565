"""What calibration must know of how rows were picked, since only a fair sample shows how new rows score."""

from typing import NamedTuple

import numpy as np

from twisard.model.kept_rows import KeptRows
from twisard.model.row_hashes import RowHashes


class FairRows(NamedTuple):
    """The learned rows that are no fair sample, and the recent rows that are the fairest one."""

    unfair: np.ndarray = np.empty(0, np.int64)
    """The sorted fingerprints of kept rows that were learned for having been rejected."""
    streak: int = 0
    """How far rejected rows have outweighed accepted ones lately, in batches too small to judge alone."""
    recent: KeptRows | None = None
    """The rows that were given to ``recalibrate``, in order. ``copies`` is 1 for those that it learned."""

    def plus(self, other: "FairRows") -> "FairRows":
        """For a merged model. This one's recalibration stands, if it has one."""
        unfair = np.union1d(self.unfair, other.unfair) if len(other.unfair) else self.unfair
        return FairRows(unfair, self.streak, self.recent or other.recent)

    def relabel(self, new_ids: np.ndarray) -> "FairRows":
        """Class ``c`` becomes ``new_ids[c]``, or is dropped if that is negative."""
        return self._replace(
            recent=(self.recent and self.recent.relabel(new_ids, new_ids.max(initial=-1) + 1)) or None
        )

    def after_forgetting(self, gone: np.ndarray, learned: RowHashes, ids: np.ndarray) -> "FairRows":
        """Without the fingerprints that have ``gone``, given the rows and the class ``ids`` that are left."""
        if (recent := self.recent) is not None:
            stays = recent.copies == 0
            stays[learned.find(recent.hashes, recent.groups)[0]] = True
            recent = recent.select(stays & np.isin(recent.ids, ids)) or None
        return FairRows(self.unfair[~np.isin(self.unfair, gone)], 0, recent)
