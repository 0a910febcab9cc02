"""Rows that are pushed to a service over HTTP."""
