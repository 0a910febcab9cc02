"""Endless data: the monitor, its incidents and its stored state."""
