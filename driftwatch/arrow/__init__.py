"""Arrow arrays and tables, whatever they were read from: their buffers, and casts to the plain types."""
