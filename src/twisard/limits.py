"""The largest inputs that twisard takes. Anything past them is refused before memory is allocated."""

MAX_COLUMNS = 100_000
MAX_CLASSES = 50_000
MAX_ROWS = 2**31 - 1
MAX_RAMS = 65_535
MAX_ADDRESS_BITS = 4_096
MAX_RESOLUTION = 65_535
MAX_WIRES = 2**24
"""The limit on ``n_rams * address_bits``."""


def check_limit(what: str, value: int, limit: int) -> None:
    """Raise a ValueError that names ``what`` if ``value`` is past ``limit``."""
    if value > limit:
        raise ValueError(f"{what} is {value:,}, past the limit of {limit:,}")
