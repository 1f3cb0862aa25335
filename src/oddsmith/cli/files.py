"""What the commands share about the files that they are given."""

import os
from collections.abc import Sequence
from pathlib import Path

from oddsmith.errors import InputError


def split_names(given: Sequence[str] | None, columns: Sequence[str]) -> list[str]:
    """Commas separate names, unless they are part of one."""
    return [
        name.strip()
        for item in given or ()
        for name in ([item] if item in columns else item.split(","))
    ]


def check_output(out: Path | None, *inputs: str | Path) -> None:
    """Find a mistake in `--out` before the work, and never write over an input."""
    if out is None:
        return
    if out.is_dir():
        raise InputError(f"Cannot write {out}: it is a folder.")
    if not out.absolute().parent.is_dir():
        raise InputError(f"Cannot write {out}: its folder does not exist.")
    if out.exists() and any(os.path.exists(path) and out.samefile(path) for path in inputs):
        raise InputError(f"{out} is an input, and would be overwritten. Choose another --out.")
