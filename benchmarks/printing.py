"""Printing results as the docs show them."""

from collections.abc import Iterable, Sequence


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]], n_left: int = 1) -> str:
    rule = ["---"] * n_left + ["---:"] * (len(header) - n_left)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *rows))


def ratio(value: float) -> str:
    """To two digits, or to the nearest whole number if that has more."""
    return f"{value:,.0f}" if value >= 9.95 else f"{value:#.2g}"


def duration(seconds: float) -> str:
    size, unit = (1, "s") if seconds >= 1 else (1e-3, "ms") if seconds >= 1e-3 else (1e-6, "µs")
    return f"{ratio(seconds / size)} {unit}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print("\n" + markdown(header, ([str(cell) for cell in row] for row in rows)), flush=True)
