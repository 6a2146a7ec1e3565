"""Fit, update and apply models on files, a chunk at a time, so that a table need not fit in memory."""

from twisard.streaming.fitting import fit_table
from twisard.streaming.predicting import predict_table
from twisard.streaming.updating import Update, forget_table, learn_table

__all__ = ["Update", "fit_table", "forget_table", "learn_table", "predict_table"]
