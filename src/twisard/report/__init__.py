"""Plots, and the HTML page that ``twisard evaluate --report`` writes. They need the extra ``report``."""

from twisard.embedding.libraries import require

for _module in ("matplotlib", "jinja2"):
    require(_module, "report", "a plot or a report")

from twisard.report.event_plots import plot_events
from twisard.report.model_plots import plot_matching, plot_projection, plot_prototypes, plot_proximity
from twisard.report.result_plots import plot_confusion, plot_oscr, plot_rejection_rates

__all__ = [
    "plot_confusion",
    "plot_events",
    "plot_matching",
    "plot_oscr",
    "plot_projection",
    "plot_prototypes",
    "plot_proximity",
    "plot_rejection_rates",
]
