"""Finite data: fit and compare, on threads or on Dask."""
