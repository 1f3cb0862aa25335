"""Tables in files: CSV, Parquet and xlsx."""
