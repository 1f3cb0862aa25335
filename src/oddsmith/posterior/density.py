"""Laplace's approximation of any log density."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from oddsmith.arrays import Floats
from oddsmith.errors import InputError
from oddsmith.posterior.distribution import LaplaceApproximation

Function = Callable[[Any], Any]


def laplace(
    log_f: Function,
    start: ArrayLike,
    gradient: Function | None = None,
    hessian: Function | None = None,
    names: Sequence[str] | None = None,
) -> LaplaceApproximation:
    """The Gaussian at the mode of an unnormalised density.

    Parameters
    ----------
    log_f : callable
        The log density, of a one-dimensional array. It may be −inf or NaN outside its support.
    start : array-like
        Where the search for the mode begins.
    gradient, hessian : callable, optional
        The derivatives of `log_f`. Finite differences stand in for those not given.
    names : sequence of str, optional
        The coordinates' names.

    Examples
    --------
    >>> fit = laplace(lambda z: 4 * np.log(z[0]) - 2 * z[0], [1.0])
    >>> print(fit.mean.round(6), fit.std.round(6))
    [2.] [1.]
    """
    point = np.array(start, float, ndmin=1)
    names = list(names or (f"x{j}" for j in range(point.size)))
    if point.ndim != 1 or len(names) != len(point):
        raise InputError(
            "`start` must be a number or a vector, with one of `names` for each entry."
        )

    def depth(z: Floats) -> float:
        value = -float(np.asarray(log_f(z)).item())
        return value if np.isfinite(value) else np.inf

    with np.errstate(all="ignore"):
        if depth(point) == np.inf:
            raise InputError("The log density is not finite at `start`.")
        slope = gradient and (lambda z: -np.reshape(gradient(z), -1))
        point = optimize.minimize(depth, point, jac=slope, method="BFGS").x
        # Newton's method polishes it, in axes along which the density has unit variance.
        axes = np.diag([_reach(depth, point, axis) for axis in np.eye(len(point))])
        for _ in range(100):
            first, second = _derivatives(depth, point, axes, gradient, hessian)
            values, vectors = np.linalg.eigh(second) if np.isfinite(second).all() else ([0], axes)
            if not values[0] > 1e-10:
                break
            axes = axes @ vectors / np.sqrt(values)
            step = -(first @ vectors) / np.sqrt(values)
            if np.abs(step).max() < 1e-6 and np.abs(np.log(values)).max() < 1e-3:
                point = point + axes @ step
                if not _is_rounded(depth, point, axes):
                    break
                volume = np.linalg.slogdet(axes)[1] + len(point) / 2 * np.log(2 * np.pi)
                return LaplaceApproximation(names, point, axes, float(volume - depth(point)))
            lengths = (point + axes @ step / 2**k for k in range(60))
            level = depth(point) + 1e-14 * abs(depth(point))
            point = next((z for z in lengths if depth(z) <= level), point)
    raise InputError(
        f"The search ended at {np.array2string(point, precision=4, threshold=8)}, which is not a "
        "maximum with curvature in every direction: it is a saddle, a minimum, a flat or a "
        "boundary, or the density rises without end. Try another `start`, or other coordinates."
    )


def _reach(depth: Callable[[Floats], float], point: Floats, axis: Floats) -> float:
    """Roughly the density's standard deviation along one axis."""
    length, centre = 1e-3 * max(1.0, abs(float(point @ axis))), depth(point)
    for _ in range(60):
        bend = abs(depth(point + length * axis) + depth(point - length * axis) - 2 * centre)
        if 1e-4 < bend < 1e-1:
            return float(length / np.sqrt(bend))
        length *= 3 if bend <= 1e-4 else 0.25
    return length


def _is_rounded(depth: Callable[[Floats], float], point: Floats, axes: Floats) -> bool:
    """Whether the curvature describes the top, as it does not for −z⁴ or −|z|."""
    bends = [depth(point + a) + depth(point - a) - 2 * depth(point) for a in 0.1 * axes.T]
    return all(bend == np.inf or 0.5 < 100 * bend < 2 for bend in bends)


def _derivatives(
    depth: Callable[[Floats], float],
    point: Floats,
    axes: Floats,
    gradient: Function | None,
    hessian: Function | None,
) -> tuple[Floats, Floats]:
    """The gradient and Hessian of `depth` with respect to steps along the columns of `axes`."""
    size, h = len(point), 0.01

    def rate(function: Function, axis: Floats) -> Any:
        far, near = (function(point + k * axis) - function(point - k * axis) for k in (2 * h, h))
        return (8 * near - far) / (12 * h)

    def bend(axis: Floats) -> float:
        far, near = (depth(point + k * axis) + depth(point - k * axis) for k in (2 * h, h))
        return (16 * near - far - 30 * depth(point)) / (12 * h * h)

    def slope(z: Floats) -> Floats:
        assert gradient
        return np.asarray(-np.reshape(gradient(z), size) @ axes)

    first = slope(point) if gradient else np.array([rate(depth, axis) for axis in axes.T])
    if hessian:
        second = -axes.T @ np.reshape(hessian(point), (size, size)) @ axes
    elif gradient:
        second = np.array([rate(slope, axis) for axis in axes.T])
    else:
        second = np.diag([bend(axis) for axis in axes.T])
        for i, j in itertools.combinations(range(size), 2):
            both = bend(axes[:, i] + axes[:, j])
            second[i, j] = second[j, i] = (both - second[i, i] - second[j, j]) / 2
    return first, (second + second.T) / 2
