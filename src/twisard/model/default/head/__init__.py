"""The head: kernel ridge regression on landmarks, beside the RAMs of a model with several classes."""
