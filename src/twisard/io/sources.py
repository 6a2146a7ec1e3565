"""The bytes and the text of a file, a pipe or standard input."""

from __future__ import annotations

import codecs
import gzip
import io
import math
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import charset_normalizer

STANDARD_STREAM = "-"
READ_BYTES = 2**20

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # strictest first: nearly any bytes are valid cp1252
_HIGH_BYTES = bytes(range(128, 256))


class Source:
    """A file that can be opened again and again. A pipe is copied to a temporary file to that end.

    With ``single_pass``, text from a pipe is read as it comes instead, and only once.
    """

    def __init__(self, path: str | Path, single_pass: bool = False) -> None:
        self.name = "standard input" if str(path) == STANDARD_STREAM else str(path)
        self.path = Path(path)
        self.done: float | None = None
        self._pipe: Any = None
        if str(path) == STANDARD_STREAM or not self.path.is_file():
            if str(path) == STANDARD_STREAM and sys.stdin.isatty():
                raise ValueError("standard input is a terminal; pipe a table in, or name a file")
            stream: Any = sys.stdin.buffer if str(path) == STANDARD_STREAM else self.path.open("rb")
            self._pipe = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
            self.opening = self._pipe.peek(8)[:8]
            if not single_pass or self.format != "text":
                self._spool()
        else:
            with self.path.open("rb") as stream:
                self.opening = stream.read(8)

    def _spool(self) -> None:
        with tempfile.NamedTemporaryFile(prefix="twisard-", delete=False) as copy:
            self.path = Path(copy.name)
            weakref.finalize(self, self.path.unlink, missing_ok=True)
            shutil.copyfileobj(self._pipe, copy)
        self._pipe = None

    @property
    def format(self) -> str:
        """The file's kind by its first bytes, whatever its name says: parquet, workbook or text."""
        if self.opening.startswith(b"PAR1") and self.opening[4:5] not in b",;\t|":  # not a column "PAR1"
            return "parquet"
        return "workbook" if self.opening.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) else "text"

    @contextmanager
    def _open(self) -> Iterator[tuple[Any, Any]]:
        with ExitStack() as stack:
            raw = self._pipe or stack.enter_context(self.path.open("rb"))
            zipped = self.opening.startswith(b"\x1f\x8b")
            yield raw, stack.enter_context(gzip.GzipFile(fileobj=raw)) if zipped else raw

    def text(self, encoding: str | None) -> Iterator[bytes]:
        """The text in pieces, as UTF-8 without a byte order mark."""
        decoder, lines = None, 1
        with self._open() as (raw, stream):
            try:
                while piece := stream.read(READ_BYTES):
                    if self._pipe is None:
                        self.done = raw.tell() / self.path.stat().st_size
                    # Plain ASCII says nothing about the encoding, so the choice waits for other bytes.
                    if decoder is None and (encoding or not piece.isascii()):
                        encoding = encoding or self._encoding_of(piece)
                        decoder = codecs.getincrementaldecoder(encoding)()
                    if decoder is not None:
                        piece = decoder.decode(piece).encode()
                    yield piece.removeprefix(codecs.BOM_UTF8) if lines == 1 else piece
                    lines += piece.count(b"\n")
                if decoder is not None:
                    decoder.decode(b"", final=True)
            except UnicodeDecodeError as error:
                line = lines + error.object.count(b"\n", 0, error.start)
                raise ValueError(
                    f"{self.name}, line {line}: this is not {encoding} text; name the right --encoding"
                ) from None
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise ValueError(f"{self.name} is a truncated or damaged gzip file ({error})") from None

    def _encoding_of(self, piece: bytes) -> str:
        if len(piece) == READ_BYTES:  # the piece may end in the middle of a character
            piece = piece[:-4] + piece[-4:].rstrip(_HIGH_BYTES).ljust(4)
        fitting = charset_normalizer.from_bytes(
            piece, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
        )
        if not fitting:
            raise self.not_a_table()
        return min((match.encoding for match in fitting), key=_ENCODINGS.index)

    def not_a_table(self) -> ValueError:
        """The error for a file of some other kind."""
        return ValueError(
            f"{self.name} is not a table in CSV, TSV, xlsx or Parquet form; if it is text in an encoding "
            "other than UTF-8, UTF-16 with a byte order mark, and cp1252, name it with --encoding"
        )
