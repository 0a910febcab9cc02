"""What a verdict amounts to for a reader: its sentences, slice, onset, examples, partitions and impact."""
