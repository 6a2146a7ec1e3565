"""The bytes and the text of a file, a pipe or standard input."""

import codecs
import gzip
import io
import re
import sys
import tempfile
import weakref
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from twisard.parameters import option_name

STANDARD_STREAM = "-"
MAX_RECORD_BYTES = 2**25
"""The longest record. It bounds the memory that a missing line end or closing quote can take."""
MAX_JSON_BYTES = 2**28
"""The longest JSON list, which may all be on one line. Parsed, it takes about ten times as much memory."""
_COPY_BYTES = 2**20
_JSON = re.compile(r"(\ufeff|\xef\xbb\xbf)?\s*[\[{]")

# Bytes that do not decode become a lone surrogate, which valid text never holds, so their line can be found.
codecs.register_error("twisard.mark", lambda error: ("\udcff", error.end))  # type: ignore[attr-defined]


class Source:
    """A file that can be read many times. A pipe is first copied to a temporary file.

    With ``single_pass``, text from a pipe is read as it comes instead, and only once.
    """

    def __init__(self, path: str | Path, encoding: str | None = None, single_pass: bool = False) -> None:
        is_stdin = str(path) == STANDARD_STREAM
        if is_stdin and sys.stdin.isatty():
            raise ValueError("standard input is a terminal; pipe a table in, or name a file")
        self.name = "standard input" if is_stdin else str(path)
        self.path, self.encoding = Path(path), encoding
        self.found: str | None = None
        """The encoding that some of the text turned out to have, if not UTF-8."""
        self.share_read: float | None = None
        self._pipe: Any = None
        if is_stdin or not self.path.is_file():
            stream: Any = sys.stdin.buffer if is_stdin else self.path.open("rb")
            self._pipe = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
            self._signature = self._pipe.peek(8)[:8]
            if not single_pass or self.format != "text":
                self._copy(iter(partial(self._pipe.read, _COPY_BYTES), b""))
        else:
            with self.path.open("rb") as stream:
                self._signature = stream.read(8)

    def _copy(self, pieces: Iterable[bytes]) -> None:
        with tempfile.NamedTemporaryFile(prefix="twisard-", delete=False) as copy:
            weakref.finalize(self, Path(copy.name).unlink, missing_ok=True)
            copy.writelines(pieces)
        self.path, self._pipe = Path(copy.name), None

    def keep(self, text: Iterable[bytes]) -> bool:
        """If this is a pipe, save its whole ``text`` in UTF-8 to be read again, and return True."""
        if is_pipe := self._pipe is not None:
            self._copy(text)
            self._signature, self.encoding = b"", "utf-8"
        return is_pipe

    @property
    def format(self) -> str:
        """The file's kind by its first bytes, whatever its name says: parquet, workbook or text."""
        if self._signature.startswith(b"PAR1") and self._signature[4:5] not in b",;\t|":  # not a column name
            return "parquet"
        return "workbook" if self._signature.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) else "text"

    def blocks(self, size: int) -> Iterator[tuple[int, bytes]]:
        """Yield blocks of whole lines of about ``size`` characters, as (first line number, UTF-8 bytes)."""
        line = 1
        try:
            with self._pipe or self.path.open("rb") as raw, self._as_text(raw) as text:
                while start := text.read(size):
                    may_be_json = line == 1 and bool(_JSON.match(start))
                    end = text.readline(MAX_JSON_BYTES if may_be_json else MAX_RECORD_BYTES)
                    if may_be_json and len(end) == MAX_JSON_BYTES:
                        raise self.too_much_json()
                    block = self._to_utf8(start + end)
                    if len(end) == MAX_RECORD_BYTES and not may_be_json:
                        line += count_lines(start.encode())
                        raise ValueError(f"{self.name}, line {line}: the line is too long")
                    self.share_read = None if self._pipe else raw.tell() / self.path.stat().st_size
                    yield line, block.removeprefix(codecs.BOM_UTF8) if line == 1 else block
                    line += count_lines(block)
        except UnicodeEncodeError as error:
            line += count_lines(error.object[: error.start].encode())
            raise ValueError(
                f"{self.name}, line {line}: this is not {self.encoding} text; "
                f"name the right {option_name('encoding')}, such as cp1252"
            ) from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"{self.name} is a truncated or damaged gzip file ({error})") from None

    def _as_text(self, raw: Any) -> io.TextIOWrapper:
        """Text in the given encoding, or as its byte order mark says. Latin-1 passes other bytes through."""
        stream = gzip.GzipFile(fileobj=raw) if self._signature.startswith(b"\x1f\x8b") else raw
        if self.encoding is None and stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            self.encoding = self.found = "utf-16"
        return io.TextIOWrapper(stream, self.encoding or "latin-1", "twisard.mark", newline="")

    def _to_utf8(self, lines: str) -> bytes:
        if self.encoding is not None or lines.isascii():
            return lines.encode()
        import charset_normalizer

        # With chunk_size=0 no language statistics are taken: the first encoding that decodes is chosen.
        match = charset_normalizer.from_bytes(
            lines.encode("latin-1"),
            steps=1,
            chunk_size=0,
            cp_isolation=["utf_8", "cp1252"],
            preemptive_behaviour=False,
        ).best()
        if match is None:
            raise self.not_a_table()
        self.found = self.found if match.encoding == "utf_8" else match.encoding
        return str(match).encode()

    def too_much_json(self) -> ValueError:
        """The error for a JSON list that is too long to read whole."""
        return ValueError(
            f"{self.name} is past the limit of {MAX_JSON_BYTES:,} bytes for one JSON list; "
            "save it as JSON Lines, with an object on each line"
        )

    def not_a_table(self) -> ValueError:
        """The error for a file of some other kind."""
        return ValueError(
            f"{self.name} is not a table in CSV, TSV, JSON, xlsx, Parquet or ARFF form; if it is text in "
            f"an encoding other than UTF-8, UTF-16 with a byte order mark, and cp1252, "
            f"name it with {option_name('encoding')}"
        )


def count_lines(text: bytes) -> int:
    """The number of line ends: LF, CRLF or CR."""
    codes = np.frombuffer(text, np.uint8)  # NumPy counts several times faster than bytes.count
    lf, cr = b"\n\r"
    lone_cr = np.count_nonzero((codes[:-1] == cr) & (codes[1:] != lf)) if b"\r" in text else 0
    return int(np.count_nonzero(codes == lf) + lone_cr + text.endswith(b"\r"))
