"""The loops over rows: arrays in, arrays out. Small jobs run in NumPy, and never wait for Numba."""
