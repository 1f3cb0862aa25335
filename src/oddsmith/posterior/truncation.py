"""A Gaussian cut off by linear constraints: its moments by expectation propagation, and draws."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import special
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
    sign, near, far = _facing((lower - mean) / std, (upper - mean) / std)
    start, top = np.maximum(near, -np.sqrt(_DEPTH)), np.maximum(near, 0)
    length = np.minimum(far - start, top - start + _DEPTH / (np.sqrt(top**2 + _DEPTH) + top))
    steps = (_NODES + 1) / 2 * length
    mass = _WEIGHTS * np.exp(-steps * (start + steps / 2))
    mass /= mass.sum(axis=0)
    average = (mass * steps).sum(axis=0)
    return mean + sign * std * (start + average), variance * (mass * (steps - average) ** 2).sum(0)


def _facing(low: Floats, high: Floats) -> tuple[Floats, Floats, Floats]:
    """The sign that puts most of an interval above zero, and its ends then."""
    flip = low < -high
    return 1.0 - 2 * flip, np.where(flip, -high, low), np.where(flip, -low, high)


class Gibbs:
    """Draws of the combinations that have limits, from the Gaussian that EP's sites stand in for.

    `mean` and `covariance` are EP's. Each chain moves along directions that whiten them, and so
    forgets its start in a few sweeps.
    """

    SWEEPS = 8
    MOST_WHITENED = 64
    """With more limits than this, any oblique move is stopped at once by one of them."""

    def __init__(self, truncation: Truncation, covariance: Floats) -> None:
        self.truncation, self.std = truncation, np.sqrt(covariance.diagonal())
        values, vectors = np.linalg.eigh(covariance / np.outer(self.std, self.std))
        kept = values > 1e-10
        self.independent, vectors, values = kept.all(), vectors[:, kept], values[kept]
        self._inverse = vectors / values @ vectors.T
        self._root = vectors * np.sqrt(values) @ vectors.T

    @functools.cached_property
    def inverse(self) -> Floats:
        """Of the covariance, on its span."""
        return np.asarray(self._inverse / np.outer(self.std, self.std))

    def __call__(self, means: Floats, gaussian: Floats, random: np.random.Generator) -> Floats:
        """One draw for each row of `means`. `gaussian` has a draw of EP's to start each from."""
        limits, (precision, shift), std = (
            self.truncation.constraints,
            self.truncation.sites,
            self.std,
        )
        low, high = (((end - means) / std).T for end in (limits.lower, limits.upper))
        curvature = self._inverse - np.diag(precision * std**2)
        slope = ((precision * means - shift) * std).T
        if self.independent:  # folded back at the limits
            z = ((gaussian - means) / std).T
            z = np.clip(np.minimum(np.maximum(z, 2 * low - z), 2 * high - z), low, high)
        else:
            z = np.zeros_like(low)
        oblique = len(std) <= self.MOST_WHITENED or not self.independent
        directions = self._root if oblique else np.eye(len(std))
        z, low, high = map(np.ascontiguousarray, (z, low, high))
        moves = list(zip(directions, directions @ curvature, directions @ slope, strict=True))
        for direction, bend, push in moves * (self.SWEEPS * (1 if self.independent else 3)):
            rows = np.flatnonzero(direction)
            along, here = direction[rows, None], z[rows]
            ends = (low[rows] - here) / along, (high[rows] - here) / along
            least, most = np.minimum(*ends).max(axis=0), np.maximum(*ends).min(axis=0)
            sharpness = max(bend @ direction, 1e-8)
            centre = (push - bend @ z) / sharpness
            z[rows] = here + along * _draw(centre, sharpness**-0.5, least, most, random)
        return np.asarray(np.clip(means + z.T * std, limits.lower, limits.upper))


def _draw(
    mean: Floats, std: float, lower: Floats, upper: Floats, random: np.random.Generator
) -> Floats:
    """From truncated normals, by inverting the logarithm of the upper tail."""
    sign, near, far = _facing((lower - mean) / std, (upper - mean) / std)
    tail = special.log_ndtr(-near)
    share = random.random(len(mean)) * np.expm1(special.log_ndtr(-far) - tail)
    drawn: Floats = mean - sign * std * special.ndtri_exp(tail + np.log1p(share))
    return np.clip(drawn, lower, upper)


def sample(
    truncation: Truncation,
    mean: Floats,
    covariance: Covariance,
    directions: Floats | None,
    random: np.random.Generator,
    count: int,
    balanced: bool = False,
) -> tuple[Floats, Floats]:
    """Draws of all coefficients: those of the limited combinations, and the rest given them.

    It also gives how far each goes along the `directions`, which are as in `Widened`. `balanced`
    draws come in pairs, and have exactly the `mean`.
    """
    free = ~truncation.constraints.pinned
    directions = np.zeros((0, *mean.shape)) if directions is None else directions
    limits, along = truncation.constraints[free], random.standard_normal((count, len(directions)))
    means = mean + np.tensordot(along, directions, 1)
    gaussian = means + covariance.draw(random, count)
    if not limits:
        return gaussian, along
    products, inner = limits.products(covariance, mean.shape)
    gibbs = Gibbs(Truncation(limits, truncation.sites[:, free]), inner)
    centre, start = limits.of(mean), limits.of(gaussian)
    means = centre + _within(limits, centre, limits.of(means) - centre, axis=1, room=0.7)
    with np.errstate(divide="ignore", invalid="ignore"):
        drawn = gibbs(means, start, random)
    spread = np.tensordot(gibbs.inverse, products, 1)
    if not balanced:
        return gaussian + np.tensordot(drawn - start, spread, 1), along
    rest = gaussian - mean - np.tensordot(start - centre, spread, 1)
    limited = np.tensordot(_within(limits, centre, drawn - drawn.mean(axis=0)), spread, 1)
    return np.concatenate([mean + limited + rest, mean + limited - rest]), np.concatenate(
        [along, -along]
    )


def _within(
    limits: Constraints, centre: Floats, moves: Floats, axis: int | None = None, room: float = 1
) -> Floats:
    """`moves` from `centre`, shortened to take up at most that share of the `room` to any limit."""
    ends = np.where(moves < 0, limits.lower, limits.upper) - centre
    reach = np.divide(moves, room * ends, out=np.zeros_like(moves), where=ends != 0)
    return np.asarray(moves / reach.max(axis=axis, keepdims=True, initial=1))
