"""Plots, and the HTML page that ``twisard evaluate --report`` writes."""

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
