"""Tables set aside for later: in memory while they are small, and then on disk."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

MEMORY_BYTES = 2**28


class Spool:
    """A queue of tables with the same columns. Whoever owns the folder removes its files."""

    def __init__(self, stem: Path, compression: str | None = None) -> None:
        self._stem = stem
        self._options = pa.ipc.IpcWriteOptions(compression=compression)
        self._parts: list[pa.Table | Path] = []
        self._room = MEMORY_BYTES
        self._names: list[str] = []

    def append(self, table: pa.Table) -> None:
        self._names = table.column_names
        self._room -= table.get_total_buffer_size()
        if self._room >= 0:
            self._parts.append(table)
            return
        path = self._stem.with_suffix(f".{len(self._parts)}.arrow")
        with pa.ipc.new_file(str(path), table.schema, options=self._options) as writer:
            writer.write_table(table)
        self._parts.append(path)

    def scan(self, columns: list[str]) -> Iterator[pa.Table]:
        for part in self._parts:
            yield self._load(part, columns)

    def drain(self) -> Iterator[pa.Table]:
        """Scan for the last time, giving back each table's room on the way."""
        while self._parts:
            part = self._parts.pop(0)
            yield self._load(part, self._names)
            if isinstance(part, Path):
                part.unlink()

    def _load(self, part: pa.Table | Path, columns: list[str]) -> pa.Table:
        if not isinstance(part, Path):
            return part.select(columns)
        positions = {name: index for index, name in enumerate(self._names)}
        options = pa.ipc.IpcReadOptions(included_fields=[positions[name] for name in columns])
        with pa.OSFile(str(part)) as source:
            return pa.ipc.open_file(source, options=options).read_all().select(columns)
