"""The checks, one a file. `registry` lists them."""
