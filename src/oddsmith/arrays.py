"""Array types, and the little that the array API standard leaves out."""

import importlib
from typing import Any, TypeAlias

import array_api_compat
import numpy as np
from numpy.typing import NDArray
from scipy import special

Array: TypeAlias = Any
"""An array of any library that follows the array API, on any device."""

Floats: TypeAlias = NDArray[np.floating[Any]]
Integers: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Selection: TypeAlias = slice | Integers


def namespace(array: Array) -> Any:
    if isinstance(array, np.ndarray | np.generic):
        return np
    return array_api_compat.array_namespace(array)


def is_foreign(array: object) -> bool:
    """Whether this is an array that should stay in its own library, on its own device."""
    return not isinstance(array, np.ndarray | np.generic) and bool(
        array_api_compat.is_array_api_obj(array) and not array_api_compat.is_dask_array(array)
    )


def to_host(array: Array) -> NDArray[Any]:
    if type(array) is np.ndarray or not is_foreign(array):
        return np.asarray(array)
    if array_api_compat.is_torch_array(array):
        return np.asarray(array.detach().cpu())
    return np.from_dlpack(array, device="cpu")


def to_device(values: NDArray[Any], array: Array) -> Array:
    """Put host `values` where `array` lives."""
    if isinstance(array, np.ndarray):
        return values
    return namespace(array).asarray(values, device=array_api_compat.device(array), copy=True)


def take(array: Array, rows: Selection, axis: int = 0) -> Array:
    """Select along the first axis, or the last."""
    if isinstance(rows, slice):
        rows = slice(*rows.indices(array.shape[axis]))
        return array[rows, ...] if axis == 0 else array[..., rows]
    if isinstance(array, np.ndarray) and not array.flags.c_contiguous:  # `take` would copy it whole
        if array.flags.f_contiguous:
            return array.T.take(rows, axis=-1 - axis).T
        return array[rows] if axis == 0 else array[..., rows]
    return namespace(array).take(array, to_device(rows, array), axis=axis)


def total(values: Array, weight: Array | None = None) -> float:
    if isinstance(values, np.ndarray):
        return float(np.add.reduce(values if weight is None else values @ weight, axis=None))
    return float(namespace(values).sum(values if weight is None else values * weight))


def log1p(x: Array) -> Array:
    """ln(1 + x) for x ≥ 0, with what rounding took put back, in half the library's time."""
    both = 1 + x
    value = namespace(x).log(both)
    value += x - (both - 1)
    return value


def log_ndtr(z: Array) -> Array:
    """ln Ψ(z), on the device where the library has it."""
    if isinstance(z, np.ndarray):
        return special.log_ndtr(z)
    if array_api_compat.is_torch_array(z):
        return importlib.import_module("torch.special").log_ndtr(z)
    if array_api_compat.is_cupy_array(z):
        return importlib.import_module("cupyx.scipy.special").log_ndtr(z)
    return to_device(special.log_ndtr(to_host(z)), z)
