"""Tables in files: CSV, Parquet and xlsx."""

from oddsmith.sources.files.opening import column_names, open_table
from oddsmith.sources.files.table import FileTable
from oddsmith.sources.files.writing import write_table

__all__ = ["FileTable", "column_names", "open_table", "write_table"]
