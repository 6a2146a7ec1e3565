"""Printing results as the docs show them."""

from collections.abc import Iterable, Sequence


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *rows))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print("\n" + markdown(header, ([str(cell) for cell in row] for row in rows)), flush=True)
