"""Fit, update and apply models on files, a chunk at a time, so that a table need not fit in memory."""

from typing import TYPE_CHECKING

from twisard.lazy import on_first_use

if TYPE_CHECKING:
    from twisard.streaming.fitting import fit_table
    from twisard.streaming.predicting import predict_table
    from twisard.streaming.updating import Update, forget_table, learn_table

# Predicting needs no scikit-learn, which the others import.
__all__, __getattr__, __dir__ = on_first_use(
    __name__,
    {
        "fitting": ["fit_table"],
        "predicting": ["predict_table"],
        "updating": ["Update", "forget_table", "learn_table"],
    },
)
