"""Tables in files."""

from oddsmith.sources.files.opening import column_names, matching_files, open_table, rereadable
from oddsmith.sources.files.table import FileTable
from oddsmith.sources.files.writing import write_table

__all__ = ["FileTable", "column_names", "matching_files", "open_table", "rereadable", "write_table"]
