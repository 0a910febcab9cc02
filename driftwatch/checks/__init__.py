"""The checks, a family a file. Each declares its statistics as data and measures them; none of them judges."""
