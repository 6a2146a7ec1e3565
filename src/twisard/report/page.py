"""The evaluation report: one HTML file that needs nothing else, and runs no script."""

import base64
import io
import os
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib.style
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from twisard.evaluation import wording
from twisard.evaluation.results import Evaluation
from twisard.report.result_plots import MOST_CLASSES_DRAWN, plot_confusion, plot_oscr, plot_rejection_rates
from twisard.storage.atomic import atomic_write

CLASSES_IN_VIEW = 15


def render_report(result: Evaluation, title: str = "this table") -> str:
    """Give the report on ``result`` as HTML. ``title`` names the table."""
    return render(
        "page.html",
        title=title,
        result=result,
        answer=wording.answer(result),
        procedure=wording.procedure(result),
        rates=wording.rates_table(result),
        classes=wording.classes_table(result),
        comparison=wording.comparison_table(result),
        pictures=_pictures(result),
        classes_in_view=CLASSES_IN_VIEW,
        classes_drawn=MOST_CLASSES_DRAWN,
    )


def write_report(result: Evaluation, path: str | os.PathLike[str], title: str = "this table") -> None:
    """Write the report to ``path``. If that fails, an earlier file there stays whole."""
    write_page(render_report(result, title), path)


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
    pictures = {"rates": picture(lambda ax: plot_rejection_rates(known, unseen, rate=rate, ax=ax), 4.6, 3.8)}
    if result.ranking is not None:
        curves = {
            name: each.curve for name, each in (result.comparison or {result.method: result.ranking}).items()
        }
        pictures["oscr"] = picture(lambda ax: plot_oscr(curves, ax=ax), 4.6, 3.8)
    if len(result.classes) > 1:
        side = min(4 + 0.3 * len(result.classes), 9.0)
        pictures["confusion"] = picture(
            lambda ax: plot_confusion(result.confusion(), result.classes, ax=ax), side, side - 0.4
        )
    return pictures


def picture(draw: Callable[[Axes], Any], width: float, height: float) -> str:
    """Draw a plot, and give it as the data address of an SVG image."""
    drawing = io.BytesIO()
    # Text is left for the browser to set, since it has fonts for scripts that matplotlib lacks.
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "twisard", "svg.image_inline": True}
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure = Figure(figsize=(width, height), layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(drawing, format="svg", metadata={"Date": None}, bbox_inches="tight")
    return "data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode()
