"""The tests of a verdict. Tests of one sort form a check, which is computed as a whole, in arrays."""
