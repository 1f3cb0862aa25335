"""Write a file completely or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from oddsmith.errors import InputError


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Give a stream whose bytes replace `path` only if the block ends without an error."""
    given = Path(path).expanduser()
    if given.is_dir():
        raise InputError(f"Cannot write {given}: it is a folder.")
    if given.exists() and not given.is_file():
        # A pipe or a device is there to be written to, and must not be replaced.
        with given.open("wb") as stream:
            yield stream
        return

    target = given.resolve()  # so that a symbolic link stays one
    draft = target.with_name(f".{target.name[:50]}.{os.urandom(6).hex()}.tmp")
    try:
        stream = draft.open("xb")
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"Cannot write {given}: there is no folder {given.parent}.") from None
    except OSError as error:
        raise InputError(f"Cannot write {given}: {error.strerror}.") from None
    try:
        with stream:
            with suppress(FileNotFoundError):
                draft.chmod(target.stat().st_mode & 0o777)  # a private file stays private
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
