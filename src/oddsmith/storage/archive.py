"""The model file: an uncompressed ZIP of `model.json` and raw little-endian arrays."""

import json
import os
import zipfile
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from numpy.typing import NDArray

from oddsmith.atomic import atomic_write
from oddsmith.errors import InputError, ModelFileError
from oddsmith.storage.records import decode, encode

T = TypeVar("T")

FORMAT_VERSION = 2
ADDED_FIELDS = {2: {"Facts": {"on_edge": False}}}
"""What each version added to the records, with the value that older files stand for."""

LARGEST_MANIFEST = 2**28


def write(path: str | os.PathLike[str], content: Any) -> None:
    arrays: list[NDArray[Any]] = []

    def store(array: NDArray[Any]) -> str:
        arrays.append(array)
        return f"arrays/{len(arrays) - 1}"

    manifest = {"format": "oddsmith", "version": FORMAT_VERSION, "content": encode(content, store)}
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("model.json"), json.dumps(manifest, allow_nan=False))
        for number, array in enumerate(arrays):
            archive.writestr(zipfile.ZipInfo(f"arrays/{number}"), array.tobytes())


def read(path: str | os.PathLike[str], build: Callable[[Any], T]) -> T:
    """`build` makes the result from the content. Whatever it raises means a damaged file."""
    name = os.fspath(path)
    with open(name, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return build(_content(archive, os.fstat(file.fileno()).st_size, name))
        except ModelFileError:
            raise
        except zipfile.BadZipFile as error:
            raise ModelFileError(f"{name} is damaged, or is not an oddsmith model.") from error
        except Exception as error:
            cause = (
                str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            )
            raise ModelFileError(
                f"{name} is damaged, or is not an oddsmith model ({cause[:200]})."
            ) from error


def _content(archive: zipfile.ZipFile, budget: int, name: str) -> Any:
    def fetch(member: str) -> bytes:
        """Nothing is compressed, and no more is read in all than the file holds."""
        nonlocal budget
        entry = archive.getinfo(member)
        budget -= entry.file_size
        too_large = budget < 0 or (member == "model.json" and entry.file_size > LARGEST_MANIFEST)
        if too_large or entry.compress_type != zipfile.ZIP_STORED:
            raise ModelFileError(
                f"{name} is compressed or would unpack to more than its size, which no "
                "model file does."
            )
        return archive.read(entry)

    manifest = json.loads(fetch("model.json"))
    if manifest["format"] != "oddsmith" or manifest["version"] < 1:
        raise InputError("its format is unknown")
    if manifest["version"] > FORMAT_VERSION:
        raise ModelFileError(
            f"{name} has format version {manifest['version']}, from a newer oddsmith. This one "
            f"reads up to version {FORMAT_VERSION}, so upgrade it."
        )
    for version in range(manifest["version"] + 1, FORMAT_VERSION + 1):
        text = json.dumps(manifest)
        manifest = json.loads(text, object_hook=partial(_with_fields, ADDED_FIELDS[version]))
    return decode(manifest["content"], fetch)


def _with_fields(added: Mapping[str, Any], node: dict[str, Any]) -> dict[str, Any]:
    if node.get("is") in added:
        node["fields"] |= added[node["is"]]
    return node
