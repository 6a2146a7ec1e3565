"""The parameters that WiSARD and tWiSARD share."""

from typing import Any

from twisard.estimators.base import MemoryModel
from twisard.estimators.parameters import check_count, make_generator
from twisard.limits import MAX_ADDRESS_BITS, MAX_RAMS, MAX_RESOLUTION, MAX_WIRES, check_limit
from twisard.model.planning.paper import paper_design
from twisard.model.state import Batch, Design
from twisard.native.threads import count_threads
from twisard.table.schema import Schema


class PaperModel(MemoryModel):
    """A model whose encoding and wiring are the paper's."""

    n_rams: int
    address_bits: int | None
    resolution: int
    feature_range: Any
    random_state: Any

    def _shape(self, n_columns: int) -> tuple[int, int, int]:
        n_rams = check_count("n_rams", self.n_rams, MAX_RAMS)
        address_bits = min(max(4 * n_columns, 12), 28) if self.address_bits is None else self.address_bits
        address_bits = check_count("address_bits", address_bits, MAX_ADDRESS_BITS)
        check_limit("n_rams times address_bits", n_rams * address_bits, MAX_WIRES)
        return n_rams, address_bits, check_count("resolution", self.resolution, MAX_RESOLUTION)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        self._shape(1)

    def _choose_design(self, batch: Batch, schema: Schema, n_rows: int) -> Design:
        random, threads = make_generator(self.random_state), count_threads(self.n_jobs)
        shape = self._shape(len(schema.columns))
        return paper_design(batch, schema.categorical, shape, self.feature_range, random, threads)
