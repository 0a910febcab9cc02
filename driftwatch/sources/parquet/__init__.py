"""Reading Parquet by row group, with only the columns and groups that are needed."""
