"""The review page's back end: the queue of rejected rows, their display, and changes to the model."""
