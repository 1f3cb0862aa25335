"""Plain records to and from a model file."""

from oddsmith.storage.archive import FORMAT_VERSION, read, write

__all__ = ["FORMAT_VERSION", "read", "write"]
