"""The model file: an uncompressed ZIP of `model.json` and raw little-endian arrays.

A document is plain JSON data, but for its NumPy arrays and its numbers that are not finite.
"""

import json
import math
import os
import zipfile
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from oddsmith.atomic import atomic_write
from oddsmith.errors import InputError, ModelFileError
from oddsmith.storage import legacy
from oddsmith.storage.fields import Node, take

T = TypeVar("T")

FORMAT_VERSION = 3
LARGEST_MANIFEST = 2**28


def write(path: str | os.PathLike[str], document: Node) -> None:
    arrays: list[NDArray[Any]] = []
    manifest = {"format": "oddsmith", "version": FORMAT_VERSION, **_as_json(document, arrays)}
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("model.json"), json.dumps(manifest, allow_nan=False))
        for number, array in enumerate(arrays):
            archive.writestr(zipfile.ZipInfo(f"arrays/{number}"), array.tobytes())


def _as_json(value: Any, arrays: list[NDArray[Any]]) -> Any:
    """Arrays are appended to `arrays`, and leave a reference behind."""
    match value.item() if isinstance(value, np.generic) else value:
        case dict():
            return {key: _as_json(item, arrays) for key, item in value.items()}
        case list() | tuple():
            return [_as_json(item, arrays) for item in value]
        case np.ndarray():
            arrays.append(array := value.astype(value.dtype.newbyteorder("<"), copy=False))
            member = f"arrays/{len(arrays) - 1}"
            return {"member": member, "dtype": array.dtype.str, "shape": array.shape}
        case float(number) if not math.isfinite(number):
            return {"not_finite": repr(number)}
        case scalar:
            return scalar


def _from_json(fetch: Callable[[str], bytes], node: Node) -> Any:
    if "not_finite" in node:
        return float(node["not_finite"])
    if "member" not in node:
        return node
    if (dtype := np.dtype(node["dtype"])).kind not in "fiub":
        raise InputError("an array holds no numbers")
    array = np.frombuffer(fetch(node["member"]), dtype).reshape(node["shape"])
    if np.isnan(array).any():
        raise InputError("an array holds NaN")
    return array.copy()


def read(path: str | os.PathLike[str], build: Callable[[Node], T]) -> T:
    """`build` makes the result from the document. Whatever it raises means a damaged file."""
    name = os.path.expanduser(path)
    with open(name, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return build(_document(archive, os.fstat(file.fileno()).st_size, name))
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


def _document(archive: zipfile.ZipFile, budget: int, name: str) -> Node:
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

    text = fetch("model.json")
    heading = json.loads(text)
    if heading["format"] != "oddsmith" or (version := take(heading, "version", int)) < 1:
        raise InputError("its format is unknown")
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"{name} has format version {version}, from a newer oddsmith. This one "
            f"reads up to version {FORMAT_VERSION}, so upgrade it."
        )
    document: Node = json.loads(text, object_hook=partial(_from_json, fetch))
    return document if version == FORMAT_VERSION else legacy.migrate(document["content"])
