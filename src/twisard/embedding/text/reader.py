"""The cells of a text column as strings."""

from numbers import Number
from typing import Any

from twisard.table.cells import cell_text


class TextReader:
    """Takes strings, UTF-8 bytes, and the numbers that a spreadsheet makes of messages such as "404"."""

    def key(self, item: Any) -> bytes:
        return self.load(item).encode()

    def load(self, item: Any) -> str:
        if not isinstance(item, str | bytes | Number):
            raise ValueError(f"expected text, got {type(item).__name__}")
        return cell_text(item).strip()
