"""The largest inputs that twisard takes. Anything past them is refused before memory is allocated."""

MAX_COLUMNS = 100_000
MAX_CLASSES = 50_000
MAX_ROWS = 2**31 - 1
MAX_RAMS = 65_535
MAX_ADDRESS_BITS = 4_096
MAX_RESOLUTION = 65_535
MAX_WIRES = 2**24
"""The limit on ``n_rams * address_bits``."""
MAX_CHANNELS = 256
MAX_SAMPLES = 2**24
"""The limit on one signal, over all its channels. A longer recording must be cut into windows."""
MAX_SIGNAL_BYTES = 2**25
"""Of the signals that are learned at once, about so many bytes are kept, to be shown."""


def check_limit(what: str, value: int, limit: int) -> None:
    """Raise a ValueError that names ``what`` if ``value`` is past ``limit``."""
    if value > limit:
        raise ValueError(f"{what} is {value:,}, past the limit of {limit:,}")
