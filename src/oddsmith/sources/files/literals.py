"""Arrow values from Python ones.

`pyarrow.array` and `pyarrow.scalar` import pandas wherever it is installed, as does any compute
function that is handed a Python value. That costs more than reading most files.
"""

from array import array
from collections.abc import Collection, Iterable
from itertools import accumulate

import pyarrow as pa
import pyarrow.compute as pc


def integers(values: Iterable[int]) -> pa.Array:
    packed = array("q", values)
    return pa.Array.from_buffers(pa.int64(), len(packed), [None, pa.py_buffer(packed)])


def strings(values: Collection[str]) -> pa.Array:
    encoded = [value.encode() for value in values]
    offsets = array("i", accumulate(map(len, encoded), initial=0))
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def string(value: str) -> pa.Scalar:
    return strings([value])[0]


def null_where(mask: pa.Array, values: pa.Array) -> pa.Array:
    return pc.if_else(mask, pa.nulls(1, values.type)[0], values)


def first_true(mask: pa.Array) -> int:
    return int(pc.indices_nonzero(mask)[0].as_py())
