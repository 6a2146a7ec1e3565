"""Plots of what a model has learned. Each takes plain arrays or a callable, and draws on ``ax`` if given."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from twisard.report.canvas import BLUE, COLOURS, GREY, ORANGE, axes, plain


def plot_matching(
    own: ArrayLike,
    others: ArrayLike | None = None,
    thresholds: float | dict[str, float] | None = None,
    *,
    label: Any = None,
    bins: int = 25,
    ax: Axes | None = None,
) -> Axes:
    """Plot histograms of one class's matching, with its thresholds (Fig. 5 of Cardoso et al. 2017).

    Parameters
    ----------
    own : array
        Leave-one-out matching of the class's own rows.
    others : array, optional
        Matching of all other rows with that class.
    thresholds : float or dict of name to float, optional
        Rows to the left of a threshold are rejected.
    label : label, optional
        The class, for the title.
    bins : int, default=25
        The number of bins between 0 and 1.
    ax : Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    Axes
        The axes that were drawn on.
    """
    ax = axes(ax)
    edges = np.linspace(0, 1, bins + 1)
    for scores, name, colour in ((own, "own rows, left out", BLUE), (others, "other rows", ORANGE)):
        if scores is not None and np.size(scores):
            shares = np.histogram(scores, edges)[0] / np.size(scores)
            ax.stairs(shares, edges, color=colour, fill=True, alpha=0.15)
            ax.stairs(shares, edges, color=colour, linewidth=1.6, label=name)
    if thresholds is not None:
        named = thresholds if isinstance(thresholds, dict) else {"threshold": thresholds}
        for index, (name, value) in enumerate(named.items()):
            style = ("--", ":", "-.")[index % 3]
            ax.axvline(value, color="black", linestyle=style, label=f"{value:.2f}: {plain(name)}")
    ax.set(xlim=(-0.01, 1.01), xlabel="Matching", ylabel="Share of rows")
    if label is not None:
        ax.set_title(plain(label, 60))
    ax.legend()
    return ax


def plot_proximity(
    score: Callable[[np.ndarray], ArrayLike],
    X: ArrayLike,
    *,
    bounds: tuple[float, float, float, float] | None = None,
    grid: int = 150,
    title: str | None = None,
    colorbar: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot contours of proximity to a sample in two dimensions (Figs. 2 to 4 of Cardoso et al. 2017).

    Scores are scaled from 0, the farthest shown, to 1. A dotted line bounds the region above 0, where
    part of the picture is flat at 0.

    Parameters
    ----------
    score : callable
        Takes rows of shape (n, 2) and gives n numbers, higher for nearer, as ``model.score_samples`` does.
    X : array of shape (rows, 2)
        The sample, drawn as dots.
    bounds : (left, right, bottom, top), optional
        By default the sample's range, and a quarter more on each side.
    grid : int, default=150
        Points along each axis.
    title : str, optional
        The title of the plot.
    colorbar : bool, default=True
        Whether to add a colour bar.
    ax : Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    Axes
        The axes that were drawn on.
    """
    sample = np.asarray(X, dtype=np.float64)
    if sample.ndim != 2 or sample.shape[1] != 2:
        raise ValueError(f"contours need rows of 2 columns, got shape {sample.shape}")
    if bounds is None:
        low, high = np.nanmin(sample, axis=0), np.nanmax(sample, axis=0)
        margin = np.where(high > low, (high - low) / 4, 1.0)
        bounds = (low[0] - margin[0], high[0] + margin[0], low[1] - margin[1], high[1] + margin[1])
    across, up = np.meshgrid(np.linspace(*bounds[:2], grid), np.linspace(*bounds[2:], grid))
    scores = np.asarray(score(np.c_[across.ravel(), up.ravel()]), dtype=np.float64).reshape(grid, grid)
    finite = scores[np.isfinite(scores)]
    least, most = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    proximity = (np.clip(scores, least, most) - least) / ((most - least) or 1.0)

    ax = axes(ax)
    filled = ax.contourf(across, up, proximity, np.linspace(0, 1, 11), cmap="Blues")
    if 0.01 < np.mean(proximity == 0) < 1:
        ax.contour(across, up, proximity > 0, [0.5], colors=GREY, linestyles=":", linewidths=1)
    ax.scatter(sample[:, 0], sample[:, 1], s=9, color=ORANGE, edgecolors="white", linewidths=0.3)
    ax.set(xlim=bounds[:2], ylim=bounds[2:])
    if title is not None:
        ax.set_title(plain(title, 60))
    if colorbar:
        ax.figure.colorbar(filled, ax=ax, label="Proximity")
    return ax


def plot_prototypes(
    prototypes: ArrayLike,
    classes: ArrayLike,
    shape: tuple[int, int],
    *,
    n_columns: int = 10,
    figure: Figure | None = None,
) -> Figure:
    """Draw DRASiW prototypes as pictures, on one grey scale.

    Parameters
    ----------
    prototypes : array of shape (classes, pixels)
        As ``model.prototypes()`` gives them.
    classes : array of shape (classes,)
        The labels, which become the pictures' titles.
    shape : (height, width)
        The size of a picture in pixels.
    n_columns : int, default=10
        Pictures in a row.
    figure : Figure, optional
        The figure to draw on. By default a new one is made.

    Returns
    -------
    Figure
        The figure, with one set of axes for each class.
    """
    pixels, labels = np.asarray(prototypes, dtype=np.float64), np.asarray(classes, dtype=object)
    if pixels.shape != (len(labels), math.prod(shape)):
        raise ValueError(
            f"{len(labels)} pictures of {shape[0]} by {shape[1]} cannot come from shape {pixels.shape}"
        )
    n_columns = min(n_columns, len(labels))
    n_rows = math.ceil(len(labels) / n_columns)
    if figure is None:
        import matplotlib.pyplot as plt

        figure = plt.figure(figsize=(1.1 * n_columns, 1.35 * n_rows), layout="constrained")
    darkest, lightest = np.nanmax(pixels), np.nanmin(pixels)
    for index, label in enumerate(labels):
        ax = figure.add_subplot(n_rows, n_columns, index + 1, xticks=[], yticks=[])
        ax.imshow(pixels[index].reshape(shape), cmap="gray_r", vmin=lightest, vmax=darkest)
        ax.set_title(plain(label, 14), fontsize="medium")
    return figure


def plot_projection(
    projection: ArrayLike,
    labels: ArrayLike | None = None,
    decide: Callable[[np.ndarray], ArrayLike] | None = None,
    *,
    known: dict[int, Any] | None = None,
    bins: int = 60,
    ax: Axes | None = None,
) -> Axes:
    """Plot rows along Smith's projection, over the bands of his decision function (his Figs. 1 and 2).

    Parameters
    ----------
    projection : array of shape (rows,) or (rows, 1)
        Each row's value in one direction.
    labels : array of shape (rows,), optional
        Rows with the same label share a histogram.
    decide : callable, optional
        Takes projected values of shape (n,) and gives their integer codes, which are written above the bands.
    known : dict of code to label, optional
        The codes that are known classes. The other bands are latent classes, and are shaded.
    bins : int, default=60
        The number of bins in each histogram.
    ax : Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    Axes
        The axes that were drawn on.
    """
    values = np.asarray(projection, dtype=np.float64)
    if values.ndim > 1 and values.shape[1:] != (1,):
        raise ValueError(f"plot one direction at a time: the projection has shape {values.shape}")
    values = values.ravel()
    margin = np.ptp(values) / 12 or 1.0
    edges = np.linspace(values.min() - margin, values.max() + margin, bins + 1)
    names = np.full(len(values), "rows") if labels is None else np.asarray(labels, dtype=object).astype(str)
    distinct = list(dict.fromkeys(names))

    ax = axes(ax)
    legend: list[tuple[Any, str]] = []
    for index, name in enumerate(distinct):
        counts = np.histogram(values[names == name], edges)[0]
        bars = ax.stairs(counts, edges, fill=True, alpha=0.7, color=COLOURS[index % len(COLOURS)], zorder=2)
        if labels is not None and len(distinct) <= len(COLOURS):
            legend.append((bars, plain(name)))
    if decide is not None:
        shaded = _draw_bands(ax, decide, known, edges[0], edges[-1])
        legend += [(band, "latent class") for band in shaded[:1]]
    ax.set(xlim=(edges[0], edges[-1]), ylim=(0, 1.3 * ax.get_ylim()[1]), xlabel="Projection", ylabel="Rows")
    if legend:
        ax.legend(*zip(*legend, strict=True), loc="upper center", ncols=3, fontsize="small")
    return ax


def _draw_bands(
    ax: Axes,
    decide: Callable[[np.ndarray], ArrayLike],
    known: dict[int, Any] | None,
    left: float,
    right: float,
) -> list[Any]:
    """Draw a band for each interval that has one code, and return the shaded bands of the latent classes."""
    line = np.linspace(left, right, 4001)
    codes = np.asarray(decide(line)).ravel().astype(np.int64)
    starts = np.r_[0, np.flatnonzero(np.diff(codes)) + 1]
    borders = np.r_[line[starts], right]
    shaded = [
        ax.axvspan(borders[band], borders[band + 1], color="#e8e8e8", linewidth=0, zorder=0)
        for band, code in enumerate(codes[starts])
        if known is not None and code not in known
    ]
    if len(starts) <= 60:
        for border in borders[1:-1]:
            ax.axvline(border, color=GREY, linewidth=0.6, zorder=1)
    every = math.ceil(len(starts) / 16)
    top = ax.secondary_xaxis("top")
    top.set_xticks(
        ((borders[:-1] + borders[1:]) / 2)[::every], [str(code) for code in codes[starts][::every]]
    )
    top.tick_params(length=0)
    top.set_xlabel("Code")
    return shaded
