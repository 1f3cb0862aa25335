"""What the commands share about the files that they are given."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oddsmith.errors import InputError

if TYPE_CHECKING:
    from oddsmith.sources.files import FileTable


@dataclass(frozen=True)
class Input:
    """DATA, with the options for reading it."""

    path: str
    decimal: str | None = None
    dates: str | None = None
    header: bool | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    @contextlib.contextmanager
    def rereadable(self) -> Iterator["Input"]:
        from oddsmith.sources.files import rereadable

        with rereadable(self.path) as path:
            yield replace(self, path=path)

    def files(self) -> list[Path]:
        from oddsmith.sources.files import matching_files

        return matching_files("/dev/stdin" if self.path == "-" else self.path)

    def names(self) -> list[str]:
        from oddsmith.sources.files import column_names

        return column_names(**vars(self))

    def open(self, columns: Sequence[str], kinds: Any) -> "FileTable":
        from oddsmith.sources.files import open_table

        return open_table(columns=columns, kinds=kinds, **vars(self))


def split_names(given: Sequence[str] | None, columns: Sequence[str]) -> list[str]:
    """Commas separate names, unless they are part of one."""
    return [
        name.strip()
        for item in given or ()
        for name in ([item] if item in columns else item.split(","))
    ]


def check_output(out: Path | None, *inputs: Path) -> None:
    """Find a mistake in `--out` before the work, and never write over an input."""
    if out is None:
        return
    out = out.expanduser()
    if out.is_dir():
        raise InputError(f"Cannot write {out}: it is a folder.")
    if not out.absolute().parent.is_dir():
        raise InputError(f"Cannot write {out}: its folder does not exist.")
    if out.exists() and any(
        path.exists() and out.samefile(path) for path in map(Path.expanduser, inputs)
    ):
        raise InputError(f"{out} is an input, and would be overwritten. Choose another --out.")
