"""Prevent CSV formula injection: a leading apostrophe makes a spreadsheet treat a cell as text."""

import pyarrow as pa
import pyarrow.compute as pc

_FORMULA = r"\s*[-+=@](?s:.)|[\t\r]"
_HARMLESS = r"^\s*([-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?%?|-+|\++)?\s*$"


def guard(text: pa.Array) -> pa.Array:
    """Put an apostrophe before each cell that a spreadsheet would run. Numbers are untouched."""
    risky = pc.and_not(
        pc.match_substring_regex(text, f"^({_FORMULA})"), pc.match_substring_regex(text, _HARMLESS)
    )
    return pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)


def unguard(text: pa.Array) -> pa.Array:
    """Undo `guard`, so that a table that twisard wrote reads back as the same labels and categories."""
    if not pc.any(pc.starts_with(text, "'")).as_py():
        return text
    return pc.replace_substring_regex(text, f"^'({_FORMULA})", r"\1")
