"""The monitor's report: one HTML file that needs nothing else, and runs no script."""

import os

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from twisard.monitoring.monitor import Monitor
from twisard.monitoring.wording import findings
from twisard.report.canvas import BLUE, GREY, ORANGE
from twisard.report.page import picture, render, write_page

_SIZE = 9.0, 2.8
_MOST_EVIDENCE = 2.0
"""It goes on rising after the alarm, and would flatten all that came before."""


def write_drift_report(monitor: Monitor, path: str | os.PathLike[str], title: str) -> None:
    """Write the report to ``path``. ``title`` names the stream."""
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

    pictures = {"unknown": picture(draw_unknown, *_SIZE), "evidence": picture(draw_evidence, *_SIZE)}
    page = render("drift.html", title=title, findings=findings(monitor), found=found, pictures=pictures)
    write_page(page, path)
