"""From a summary to a verdict: the reference, its history of statistics, the forecast and the one rule."""
