"""The colours, axes and label escaping that all plots share."""

from typing import Any

from matplotlib.axes import Axes

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#666666"
COLOURS = (BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")


def axes(ax: Axes | None) -> Axes:
    """Give ``ax``, or the axes of a new figure."""
    if ax is not None:
        return ax
    # Imported late: pyplot picks a window system, which a caller with its own figure does not need.
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def plain(label: Any, width: int = 28) -> str:
    """Make a label safe to draw: on one line, at most ``width`` long, and never read as mathematics."""
    text = "".join(character if character.isprintable() else " " for character in str(label))
    if len(text) > width:
        # Long labels often share their beginning, so the end stays too.
        text = f"{text[: width // 2]}…{text[-((width - 1) // 2) :]}"
    return text.replace("$", r"\$")
