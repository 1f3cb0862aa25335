"""A Gaussian cut off by linear constraints: its moments, by expectation propagation."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from oddsmith.arrays import Floats
from oddsmith.covariance import Covariance, IndefiniteError, Inverse
from oddsmith.covariance.narrowed import Narrowed
from oddsmith.objectives.constraints import Constraints

TOLERANCE = 1e-3
MAX_STEPS = 300

FAINTEST = 1e-7
"""The least precision of a site, as a share of its cavity's. With none it would have no mean."""

_NODES, _WEIGHTS = (part[:, None] for part in np.polynomial.legendre.leggauss(32))
_DEPTH = 50.0  # twice the fall in log density that leaves nothing to count


@dataclass(frozen=True, eq=False)
class Truncation:
    """Each constraint's site is a measurement of its combination. `sites` has their precisions,
    and then precision × value. A pin's is exact, whatever it says."""

    constraints: Constraints
    sites: Floats

    @classmethod
    def of_pins(cls, constraints: Constraints) -> "Truncation":
        return cls(constraints, np.ones((2, len(constraints))))

    @property
    def cuts(self) -> bool:
        """Whether it leaves anything but a Gaussian."""
        return not self.constraints.pinned.all()

    @property
    def noise(self) -> Floats:
        return np.where(self.constraints.pinned, 0, 1 / self.sites[0])

    @property
    def values(self) -> Floats:
        return np.where(
            self.constraints.pinned, self.constraints.lower, self.sites[1] / self.sites[0]
        )

    def narrowed(self, covariance: Inverse, shape: tuple[int, ...]) -> Narrowed:
        products = self.constraints.products(covariance, shape)[0]
        return Narrowed(covariance, self.constraints.matrix, products, self.noise)


def truncated(
    constraints: Constraints,
    mean: Floats,
    covariance: Inverse,
    marginal: Covariance,
    sites: Floats | None = None,
) -> tuple[Floats, Narrowed, Truncation]:
    """The mean of what the `constraints` leave of N(`mean`, `marginal`), from earlier `sites`.

    It also narrows the `covariance`, which is the same but for being given any ancillary
    parameters. All sites are matched at once, with damping where that overshoots.
    """
    products, inner = constraints.products(marginal, mean.shape)
    centre, free, least = constraints.of(mean), ~constraints.pinned, FAINTEST / inner.diagonal()
    sites = np.array([least, least * centre]) if sites is None else sites
    sites = np.where(sites[0] >= least, sites, [least, least * centre])
    damping, before = 1.0, np.inf
    for _ in range(MAX_STEPS):
        truncation = Truncation(constraints, sites)
        noise, values = truncation.noise, truncation.values
        lower, failed = lapack.dpotrf(inner + np.diag(noise), lower=1)
        if failed:
            raise IndefiniteError
        root = lapack.dtrtri(lower, lower=1)[0]
        pulls, both = root.T @ (root @ (values - centre)), 1 / np.einsum("ij,ij->j", root, root)
        # Each cavity is the prediction of a measurement from the others.
        cavity, wider = values - pulls * both, np.maximum(both - noise, 1e-9 * both)
        tilted, variance = _moments(cavity, wider, constraints.lower, constraints.upper)
        miss = np.abs(tilted - values + noise * pulls) / np.sqrt(variance)
        miss += np.abs(np.log(variance * (1 / wider + sites[0]))) / 2
        if (worst := miss.max(initial=0, where=free)) < TOLERANCE:
            break
        damping, before = min(1, 1.2 * damping) if worst < before else max(0.05, damping / 2), worst
        precision = np.maximum(1 / variance - 1 / wider, FAINTEST / wider)
        matched = np.array([precision, precision * tilted + (tilted - cavity) / wider])
        sites = np.where(free, sites + damping * (matched - sites), sites)
    else:
        raise IndefiniteError
    given = products if marginal is covariance else constraints.products(covariance, mean.shape)[0]
    narrowed = Narrowed(covariance, constraints.matrix, given, noise)
    return mean + np.tensordot(pulls, products, 1), narrowed, truncation


def _moments(mean: Floats, variance: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """Those of a truncated normal. Quadrature keeps its digits far in a tail and on a short
    interval, where the closed form cancels."""
    std = np.sqrt(variance)
    sign, near, far = facing((lower - mean) / std, (upper - mean) / std)
    start, top = np.maximum(near, -np.sqrt(_DEPTH)), np.maximum(near, 0)
    length = np.minimum(far - start, top - start + _DEPTH / (np.sqrt(top**2 + _DEPTH) + top))
    steps = (_NODES + 1) / 2 * length
    mass = _WEIGHTS * np.exp(-steps * (start + steps / 2))
    mass /= mass.sum(axis=0)
    average = (mass * steps).sum(axis=0)
    return mean + sign * std * (start + average), variance * (mass * (steps - average) ** 2).sum(0)


def facing(low: Floats, high: Floats) -> tuple[Floats, Floats, Floats]:
    """The sign that puts most of an interval above zero, and its ends then."""
    flip = low < -high
    return 1.0 - 2 * flip, np.where(flip, -high, low), np.where(flip, -low, high)
