"""Which bits each RAM reads: the mapping m of Cardoso et al., section 2.2."""

from typing import NamedTuple

import numpy as np

from twisard.limits import MAX_ADDRESS_BITS, MAX_RAMS, MAX_WIRES


class Wiring(NamedTuple):
    """One wiring for all classes. A wire reads the bit ``level[channel] >= cut``."""

    starts: np.ndarray
    """(n_rams + 1,), int64: RAM ``r`` has the wires from ``starts[r]`` to ``starts[r + 1]``."""
    channels: np.ndarray
    """(wires,), int32: the channel that each wire reads."""
    cuts: np.ndarray
    """(wires,), int32: the level at which each wire's bit is set, from 1 to the resolution."""
    key_bits: int = 64
    """How many leading bits of an address's key are kept. Fewer make a smaller file, and more false hits."""

    @property
    def n_rams(self) -> int:
        return len(self.starts) - 1

    @classmethod
    def from_lengths(
        cls, lengths: np.ndarray, channels: np.ndarray, cuts: np.ndarray, key_bits: int = 64
    ) -> "Wiring":
        """Assign the wires to RAMs in order, ``lengths[r]`` of them to RAM ``r``."""
        starts = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)
        return cls(starts, channels.astype(np.int32), cuts.astype(np.int32), key_bits)

    def of_rams(self, rams: np.ndarray) -> "Wiring":
        """The wiring of just these RAMs, in the given order."""
        wires = np.concatenate([np.arange(self.starts[ram], self.starts[ram + 1]) for ram in rams])
        return self.from_lengths(
            np.diff(self.starts)[rams], self.channels[wires], self.cuts[wires], self.key_bits
        )

    def first(self, n_rams: int) -> "Wiring":
        """The wiring of the first ``n_rams`` RAMs."""
        end = self.starts[n_rams]
        return Wiring(self.starts[: n_rams + 1], self.channels[:end], self.cuts[:end], self.key_bits)

    def check(self, n_channels: int, resolution: int) -> None:
        """Raise a ValueError unless kernels can follow this wiring without leaving their arrays."""
        lengths = np.diff(self.starts)
        if not (
            1 <= self.n_rams <= MAX_RAMS
            and self.starts[0] == 0
            and self.starts[-1] == len(self.channels) == len(self.cuts) <= MAX_WIRES
            and ((lengths >= 1) & (lengths <= MAX_ADDRESS_BITS)).all()
            and ((self.channels >= 0) & (self.channels < n_channels)).all()
            and ((self.cuts >= 1) & (self.cuts <= resolution)).all()
        ):
            raise ValueError("the wiring doesn't fit the encoding")


def draw_bits(n_bits: int, n_wires: int, random: np.random.Generator) -> np.ndarray:
    """Choose the input bit of each wire, joining as many random permutations of the bits as needed."""
    whole, rest = divmod(n_wires, n_bits)
    last = random.choice(n_bits, rest, replace=False)
    if not whole:
        return last
    return np.concatenate([random.permuted(np.tile(np.arange(n_bits), (whole, 1)), axis=1).ravel(), last])
