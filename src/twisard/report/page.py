"""The HTML reports of an evaluation and of a monitor. Each is one file that runs no script."""

import base64
import io
import os
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib.style
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from twisard.evaluation import wording
from twisard.evaluation.results import Evaluation
from twisard.monitoring.monitor import Monitor, findings
from twisard.report.canvas import BLUE, GREY, ORANGE
from twisard.report.result_plots import MOST_CLASSES_DRAWN, plot_confusion, plot_oscr, plot_rejection_rates
from twisard.storage.atomic import atomic_write

_CLASSES_IN_VIEW = 15
"""How many classes the report's table shows before the reader expands it."""
_DRIFT_PLOT_SIZE = 9.0, 2.8
"""The width and height of a drift plot, in inches."""
_MOST_EVIDENCE = 2.0
"""Plotted evidence is capped here. It keeps rising after an alarm, and would flatten the earlier curve."""


def write_report(result: Evaluation, path: str | os.PathLike[str], title: str = "this table") -> None:
    """Write an evaluation as one self-contained HTML file.

    Parameters
    ----------
    result : Evaluation
        The result of :func:`twisard.evaluation.evaluate`.
    path : str or path-like
        The file to write. If writing fails, an earlier file there is left as it was.
    title : str, default="this table"
        The name of the table, for the heading.
    """
    write_page(render_report(result, title), path)


def render_report(result: Evaluation, title: str = "this table") -> str:
    """Give the report on ``result`` as HTML. ``title`` names the table."""
    return render(
        "page.html",
        title=title,
        result=result,
        answer=wording.answer(result),
        procedure=wording.procedure(result),
        rates=wording.rates_table(result),
        bounds=wording.bounds_table(result),
        classes=wording.classes_table(result),
        comparison=wording.comparison_table(result),
        pictures=_pictures(result),
        classes_in_view=_CLASSES_IN_VIEW,
        classes_drawn=MOST_CLASSES_DRAWN,
    )


def write_drift_report(monitor: Monitor, path: str | os.PathLike[str], title: str) -> None:
    """Write a monitor's report to ``path``. ``title`` names the stream."""
    history, found = monitor.history(), monitor.summary()
    edges = [0, *history["last_row"]]

    def finish(ax: Axes) -> None:
        if found["drifted"]:
            ax.axvline(found["began_row"], color=ORANGE, linestyle=":", label="drift began")
            ax.axvline(found["alarm_row"], color=ORANGE, linewidth=1, label="alarm")
        ax.set(xlabel="row", xlim=(0, max(found["rows"], 1)))
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False)

    def draw_unknown(ax: Axes) -> None:
        ax.stairs(history["unknown_share"], edges, baseline=None, color=BLUE, label="unknown rows")
        ax.axhline(monitor.model.false_reject_rate, color=GREY, linestyle="--", label="false rejection rate")
        ax.set(ylabel="share of rows", ylim=(0, None))
        ax.yaxis.set_major_formatter(PercentFormatter(1, 0))
        finish(ax)

    def draw_evidence(ax: Axes) -> None:
        evidence = np.minimum(history["evidence"], _MOST_EVIDENCE)
        ax.stairs(evidence, edges, baseline=None, color=BLUE, label="evidence of drift")
        ax.axhline(1, color=GREY, linestyle="--", label="enough for an alarm")
        ax.set(ylabel="evidence", ylim=(-0.1, _MOST_EVIDENCE + 0.1))
        finish(ax)

    pictures = {
        "unknown": _svg_url(draw_unknown, *_DRIFT_PLOT_SIZE),
        "evidence": _svg_url(draw_evidence, *_DRIFT_PLOT_SIZE),
    }
    page = render("drift.html", title=title, findings=findings(monitor), found=found, pictures=pictures)
    write_page(page, path)


def render(template: str, **values: Any) -> str:
    """Fill in a template. Users' text is escaped."""
    templates = Environment(
        loader=PackageLoader("twisard.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    return templates.get_template(template).render(**values)


def write_page(page: str, path: str | os.PathLike[str]) -> None:
    with atomic_write(path) as stream:
        stream.write(page.encode(errors="replace"))


def _pictures(result: Evaluation) -> dict[str, str]:
    known, unseen, rate = result.known.p_value, result.unseen.p_value, result.false_reject_rate
    pictures = {"rates": _svg_url(lambda ax: plot_rejection_rates(known, unseen, rate=rate, ax=ax), 4.6, 3.8)}
    if result.ranking is not None:
        curves = {
            name: each.curve for name, each in (result.comparison or {result.method: result.ranking}).items()
        }
        pictures["oscr"] = _svg_url(lambda ax: plot_oscr(curves, ax=ax), 4.6, 3.8)
    if len(result.classes) > 1:
        side = min(4 + 0.3 * len(result.classes), 9.0)
        pictures["confusion"] = _svg_url(
            lambda ax: plot_confusion(result.confusion(), result.classes, ax=ax), side, side - 0.4
        )
    return pictures


def _svg_url(draw: Callable[[Axes], Any], width: float, height: float) -> str:
    """Draw a plot, and return it as the data URL of an SVG image."""
    drawing = io.BytesIO()
    # Text is left for the browser to set, since it has fonts for scripts that matplotlib lacks.
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "twisard", "svg.image_inline": True}
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure = Figure(figsize=(width, height), layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(drawing, format="svg", metadata={"Date": None}, bbox_inches="tight")
    return "data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode()
