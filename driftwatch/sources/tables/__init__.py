"""Delta and Iceberg tables. Their libraries say which files make up a version; the Parquet reader reads them."""
