"""The routines that Numba compiles. Importing any of them imports Numba."""
