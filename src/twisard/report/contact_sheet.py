"""A sheet of thumbnails in titled groups, for people to look at."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import IO, Any

from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont

from twisard.embedding.embedder import is_missing
from twisard.embedding.photos import thumbnail
from twisard.limits import check_limit

_SIDE, _GAP, _COLUMNS = 128, 8, 8
_FONT_SIZE, _TITLE_HEIGHT = 16, 32
_MAX_LINES = 400
"""The most lines of thumbnails. A sheet is then some 60,000 pixels high, about the most that viewers open."""


def contact_sheet(groups: Iterable[tuple[str, Sequence[Any]]], stream: IO[bytes]) -> None:
    """Write one PNG with each group's title above its photos. Missing photos are skipped."""
    shown = [(title, [item for item in items if not is_missing(item)]) for title, items in groups]
    lines = [max(1, -(-len(items) // _COLUMNS)) for _, items in shown]
    check_limit("the number of lines of thumbnails", sum(lines), _MAX_LINES)
    pitch = _SIDE + _GAP
    height = _GAP + len(shown) * _TITLE_HEIGHT + sum(lines) * pitch
    sheet = Image.new("RGB", (_GAP + _COLUMNS * pitch, height), "white")
    # Matplotlib's font has far more scripts than Pillow's own.
    pen, font = ImageDraw.Draw(sheet), ImageFont.truetype(str(findfont("DejaVu Sans")), _FONT_SIZE)
    top = 0
    for (title, items), n_lines in zip(shown, lines, strict=True):
        pen.text((_GAP, top + _GAP), " ".join(title.split()), "black", font)
        top += _TITLE_HEIGHT
        for place, item in enumerate(items):
            picture, (line, column) = thumbnail(item, _SIDE), divmod(place, _COLUMNS)
            across, down = (_SIDE - picture.width) // 2, (_SIDE - picture.height) // 2
            sheet.paste(picture, (_GAP + column * pitch + across, top + line * pitch + down))
        top += n_lines * pitch
    sheet.save(stream, "PNG")
