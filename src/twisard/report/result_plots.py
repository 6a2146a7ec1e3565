"""Plots of how a model did on test rows. Each takes plain arrays, and draws on ``ax`` if given."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike
from scipy.sparse import coo_array

from twisard.report.canvas import BLUE, COLOURS, GREY, ORANGE, axes, plain

MOST_CLASSES_DRAWN = 25
"""The default number of classes in a confusion plot. With many more, the cells are too small to read."""


def plot_oscr(curves: Mapping[str, tuple[ArrayLike, ArrayLike]], *, ax: Axes | None = None) -> Axes:
    """Plot known rows named correctly against unknown rows accepted, as the threshold moves.

    Parameters
    ----------
    curves : dict of name to (unknown_accepted, known_correct)
        As :func:`twisard.evaluation.oscr_curve` gives them. The first is drawn boldest.
    ax : Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    Axes
        The axes that were drawn on.
    """
    ax = axes(ax)
    lines = []
    for index, (accepted, correct) in enumerate(curves.values()):
        lines += ax.plot(
            accepted,
            correct,
            color=COLOURS[index % len(COLOURS)],
            linewidth=1.2 if index else 2.4,
            zorder=2 if index else 3,
        )
    ax.set(xlim=(-0.01, 1), ylim=(0, 1.01), xlabel="Unknown rows accepted", ylabel="Known rows recognised")
    _in_percent(ax)
    ax.legend(lines, [plain(name, 40) for name in curves], loc="lower right", fontsize="small")
    return ax


def plot_rejection_rates(
    known_p_values: ArrayLike,
    unknown_p_values: ArrayLike | None = None,
    *,
    rate: float | None = None,
    up_to: float = 0.25,
    ax: Axes | None = None,
) -> Axes:
    """Plot the share of rows rejected against the promised false rejection rate.

    The promise is kept where the known rows' line is on or below the diagonal.

    Parameters
    ----------
    known_p_values : array
        P-values of test rows of known classes.
    unknown_p_values : array, optional
        P-values of rows of unseen classes.
    rate : float, optional
        The rate in use, to be marked.
    up_to : float, default=0.25
        The largest promised rate shown.
    ax : Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    Axes
        The axes that were drawn on.
    """
    ax = axes(ax)
    promised = np.linspace(0, min(1.0, max(up_to, 1.25 * (rate or 0))), 251)
    ax.plot(promised, promised, color=GREY, linestyle="--", linewidth=1, label="promise")
    for p_values, name, colour in ((known_p_values, "known", BLUE), (unknown_p_values, "unknown", ORANGE)):
        if p_values is not None and np.size(p_values):
            ordered = np.sort(np.ravel(p_values))
            rejected = np.searchsorted(ordered, promised, side="right") / len(ordered)
            ax.plot(promised, rejected, color=colour, linewidth=2, label=f"{name} rows")
            if rate is not None:
                ax.scatter(rate, np.mean(ordered <= rate), color=colour, zorder=3, clip_on=False)
    ax.set(xlim=(0, promised[-1]), xlabel="Promised false rejection rate", ylabel="Rows rejected")
    ax.set_ylim(bottom=0)
    _in_percent(ax)
    ax.legend(fontsize="small")
    return ax


def plot_confusion(
    matrix: ArrayLike | coo_array,
    classes: ArrayLike,
    *,
    most: int = MOST_CLASSES_DRAWN,
    ax: Axes | None = None,
) -> Axes:
    """Plot a confusion matrix with a row and a column for the unknown, in percent of each row.

    Parameters
    ----------
    matrix : array or sparse matrix of shape (classes + 1, classes + 1)
        Counts, as :func:`twisard.evaluation.open_set_confusion` gives them.
    classes : array of shape (classes,)
        The labels of the known classes, in the order of the matrix.
    most : int, default=25
        With more classes, those with the most mistakes are drawn, and the others share a row and a column.
    ax : Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    Axes
        The axes that were drawn on.
    """
    counts = coo_array(matrix)
    names = [plain(label, 24) for label in np.asarray(classes, dtype=object)]
    if counts.shape != (len(names) + 1,) * 2:
        raise ValueError(
            f"{len(names)} classes need a matrix of {len(names) + 1} squared, got {counts.shape}"
        )
    if len(names) > most + 1:
        counts, names = _pool_classes(counts, names, most)
    names.append("unknown")
    shares = counts.toarray() / np.maximum(counts.sum(axis=1), 1)[:, None]

    ax = axes(ax)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    size = 10 if len(names) <= 12 else 7.5
    for row, column in zip(*np.nonzero(shares), strict=True):
        share = shares[row, column]
        text = f"{100 * share:.0f}" if share > 0.005 else "·"
        colour = "white" if share > 0.55 else "black"
        ax.text(column, row, text, ha="center", va="center", color=colour, fontsize=size)
    ax.axhline(len(names) - 1.5, color=ORANGE, linewidth=1)
    ax.axvline(len(names) - 1.5, color=ORANGE, linewidth=1)
    ax.set_xticks(
        range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor", fontsize=size + 1
    )
    ax.set_yticks(range(len(names)), names, fontsize=size + 1)
    ax.set(xlabel="Answer, in percent of the row", ylabel="True class")
    return ax


def _in_percent(ax: Axes) -> None:
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(color="#e4e4e4")


def _pool_classes(counts: coo_array, names: list[str], most: int) -> tuple[coo_array, list[str]]:
    """Keep the classes with the most mistakes, as truth or as answer, and add up the others."""
    mistakes = (counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal())[:-1]
    kept = np.sort(np.argsort(-mistakes, kind="stable")[:most])
    place = np.full(len(names) + 1, most)
    place[kept], place[-1] = np.arange(most), most + 1
    pooled = coo_array((counts.data, (place[counts.row], place[counts.col])), shape=(most + 2, most + 2))
    return pooled, [*(names[index] for index in kept), f"any of {len(names) - most:,} others"]
