"""Replaying a table's own history through a monitor: the nightly gate, the backtest, and guesses for a new table."""
