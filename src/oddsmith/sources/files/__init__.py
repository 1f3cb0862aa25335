"""Tables in files: CSV, Parquet and xlsx.

The names are imported on first use, so that `atomic` can be had without Arrow.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from oddsmith.sources.files.atomic import atomic_write
    from oddsmith.sources.files.opening import column_names, open_table
    from oddsmith.sources.files.table import FileTable, Kind
    from oddsmith.sources.files.writing import write_table

__all__ = ["FileTable", "Kind", "atomic_write", "column_names", "open_table", "write_table"]

_MODULES = {
    "FileTable": "table",
    "Kind": "table",
    "atomic_write": "atomic",
    "column_names": "opening",
    "open_table": "opening",
    "write_table": "writing",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
