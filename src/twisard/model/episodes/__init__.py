"""From the answers on the rows of a log to episodes: the evidence in each, its limits, and its sums."""
