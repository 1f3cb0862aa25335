"""Rewrite nuts.json from long NumPyro runs: `python -m reference.make_nuts`, in tests/.

A case names its data (package, table, target, columns, step; `design` builds X and y), its
likelihood, and the precision of a zero-mean normal prior on each slope, or the name of an automatic
prior. The densities here are written from docs/mathematics.md, and share no code with oddsmith.
`mean`, `std`, `lower` and `upper` have the intercept first, and go class by class. A softmax case
has the `probabilities` of its held-out rows.
"""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import stats
from jax.scipy.special import gammaln, log_ndtr
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from numpyro.infer import NUTS
from scipy.linalg import helmert
from scipy.special import logit, softmax

from . import HERE, design

jax.config.update("jax_enable_x64", True)

PIMA = "npreg glu bp skin bmi ped age"
URINE = "gravity ph osmo cond urea calc"
IRIS = "Sepal_Length Sepal_Width Petal_Length Petal_Width"
OLIVE = "palmitic palmitoleic stearic oleic linoleic linolenic arachidic eicosenoic"
CARS = "disp hp drat wt qsec"
FIELDS = ("package", "table", "target", "columns", "likelihood", "precision", "step")
CASES = {
    "nodal": ("boot", "nodal", "r", "aged stage grade xray acid", "logistic", 0.25, 1),
    "urine": ("boot", "urine", "r", URINE, "logistic", 0.25, 1),
    "kyphosis": ("rpart", "kyphosis", "Kyphosis", "Age Number Start", "logistic", 1.0, 1),
    "birthwt": ("MASS", "birthwt", "low", "age lwt race smoke ptl ht ui ftv", "logistic", 1.0, 1),
    "pima": ("MASS", "Pima.te", "type", PIMA, "logistic", 1.0, 1),
    "biopsy": ("MASS", "biopsy", "class", "V1 V2 V3 V4 V5 V6 V7 V8 V9", "logistic", 0.25, 1),
    "pima_probit": ("MASS", "Pima.tr", "type", PIMA, "probit", 1.0, 1),
    "birthwt_poisson": ("MASS", "birthwt", "ptl", "age lwt race smoke ht ui", "poisson", 1.0, 1),
    "iris": ("datasets", "iris", "Species", IRIS, "softmax", 0.25, 2),
    "crabs": ("MASS", "crabs", "sp", "FL RW CL CW BD", "softmax", 0.25, 2),
    "glass": ("MASS", "fgl", "type", "RI Na Mg Al Si K Ca", "softmax", 0.25, 2),
    "olive": ("dslabs", "olive", "area", OLIVE, "softmax", 0.25, 3),
    "few_poisson": ("MASS", "ships", "incidents", "year period", "poisson", 1.0, 3),
    "few_gamma": ("datasets", "trees", "Volume", "Girth Height", "gamma", 1.0, 3),
    "few_counts": ("datasets", "warpbreaks", "breaks", "wool tension", "negative_binomial", 1.0, 4),
    "few_gaussian": ("datasets", "cars", "dist", "speed", "gaussian", 0.001, 6),
    "few_cars": ("datasets", "mtcars", "mpg", "hp wt qsec", "gaussian", 0.1, 3),
    "adaptive_urine": ("boot", "urine", "r", URINE, "logistic", "adaptive", 1),
    "adaptive_pima": ("MASS", "Pima.te", "type", PIMA, "logistic", "adaptive", 1),
    "adaptive_cars": ("datasets", "mtcars", "mpg", CARS, "gaussian", "adaptive", 1),
    "adaptive_crabs": ("MASS", "crabs", "sp", "FL RW", "softmax", "adaptive", 2),
    "weak_urine": ("boot", "urine", "r", URINE, "logistic", "weak", 1),
}


def negative_binomial(a, y, shape):
    ways = gammaln(y + shape) - gammaln(shape)
    return ways + y * (a - jnp.log(shape)) - (y + shape) * jnp.log1p(jnp.exp(a) / shape)


# Of the predictors, the target, and the exponential of the likelihood's own parameter.
LOG_LIKELIHOODS = {
    "logistic": lambda a, y, _: y * a[0] - jnp.logaddexp(0, a[0]),
    "probit": lambda a, y, _: log_ndtr((2 * y - 1) * a[0]),
    "poisson": lambda a, y, _: y * a[0] - jnp.exp(a[0]),
    "softmax": lambda a, y, _: jax.nn.log_softmax(a, axis=0)[y, np.arange(len(y))],
    "gaussian": lambda a, y, phi: stats.norm.logpdf(y, a[0], jnp.sqrt(phi)),
    "gamma": lambda a, y, phi: stats.gamma.logpdf(y, 1 / phi, scale=phi * jnp.exp(a[0])),
    "negative_binomial": lambda a, y, spread: negative_binomial(a[0], y, 1 / spread),
}


def own_prior(name, y, log):
    """Of the logarithm of a dispersion or of 1 / shape. Otherwise it is a spare standard normal."""
    if name == "negative_binomial":
        return log / 2 - jnp.logaddexp(0, log)
    if name in ("gaussian", "gamma"):
        null = y.var() / (y.mean() ** 2 if name == "gamma" else 1)
        return log / 4 - jnp.exp(log) / (9 * null)
    return -(log**2) / 2


def automatic_prior(case, X, y, w, log_scale):
    """For columns with no value that most rows hold. `w` is on contrasts of the classes."""
    (n, m), name, dimensions = X.shape, case["likelihood"], len(w)
    unit, rows = (y.std(), n) if name == "gaussian" else (1, 4 * n * y.mean() * (1 - y.mean()))
    null = y.mean() if name == "gaussian" else logit(y.mean())
    if name == "softmax":
        shares = np.bincount(y) / n
        null, rows = helmert(len(shares)) @ np.log(shares), n * min(1, 2 * shares @ (1 - shares))
    value = -(((w[:, 0] + w[:, 1:] @ X.mean(axis=0) - null) / (10 * unit)) ** 2).sum() / 2
    squares = ((w[:, 1:] * X.std(axis=0) / unit) ** 2).sum(axis=0)
    if case["precision"] == "weak":
        return value - squares.sum() / (2 * 2.5**2) - log_scale**2 / 2
    typical, freedom = min(1, 4 / m), 4 if dimensions == 1 else 8
    variance = typical / (1 + (16 * (m * dimensions - 2) / rows) ** 4) + jnp.exp(2 * log_scale)
    value += log_scale - jnp.exp(log_scale) / typical**0.5 - m * dimensions * jnp.log(variance) / 2
    return value - (freedom + dimensions) / 2 * jnp.log1p(squares / (freedom * variance)).sum()


def model(case):
    """The negative log density, its dimension, and the map from its points to the coefficients."""
    X, y = design(case)
    name, automatic = case["likelihood"], isinstance(case["precision"], str)
    classes = y.max() + 1 if name == "softmax" else 1
    across = helmert(classes).T if automatic and classes > 1 else np.eye(classes)
    size = across.shape[1] * (1 + X.shape[1])

    def potential(z):
        w = z[:size].reshape(across.shape[1], -1)
        a = across @ (w[:, :1] + w[:, 1:] @ X.T)
        value = LOG_LIKELIHOODS[name](a, y, jnp.exp(z[-1])).sum() + own_prior(name, y, z[-1])
        if automatic:
            return -value - automatic_prior(case, X, y, w, z[-2])
        intercept = 0.04 * (w[:, 0] ** 2).sum() * (classes > 1)
        return (case["precision"] * (w[:, 1:] ** 2).sum() + intercept + z[-2] ** 2) / 2 - value

    def coefficients(z):
        w = across @ z[..., :size].reshape(*z.shape[:-1], across.shape[1], -1)
        return w.reshape(*z.shape[:-1], -1)

    return potential, size + 2, coefficients


def sampler(case, draws=1000, warmup=1000, chains=4, **options):
    """Compile NUTS for a case. The returned call only samples: (chains, draws, coefficients).

    NumPyro's `MCMC.run` traces its loop anew on each call, so a whole chain is compiled here.
    """
    potential, size, coefficients = model(case)

    def chain(seed):
        kernel = NUTS(potential_fn=potential, **options)

        def step(state, _):
            state = kernel.sample(state, (), {})
            return state, state.z

        start = kernel.init(jax.random.PRNGKey(seed), warmup, jnp.zeros(size), (), {})
        return jax.lax.scan(step, start, length=warmup + draws)[1][warmup:]

    compiled = jax.jit(chain).lower(0).compile()

    def sample():
        with ThreadPoolExecutor(min(chains, os.cpu_count())) as pool:
            found = pool.map(lambda seed: np.array(compiled(seed)), range(chains))
            return coefficients(np.stack(list(found)))

    return sample


def main():
    lines = []
    for name, fields in CASES.items():
        case = dict(zip(FIELDS, fields, strict=True))
        case["columns"] = case["columns"].split()
        draws = sampler(case, 15_000, 2000, dense_mass=True, target_accept_prob=0.9)()
        ess, r_hat = effective_sample_size(draws), split_gelman_rubin(draws).max()
        assert ess.min() > 10_000, f"{name}: a mean's Monte Carlo error exceeds 0.01 sd"
        assert r_hat < 1.001, f"{name}: the chains disagree"
        flat = draws.reshape(-1, draws.shape[-1])
        found = {"mean": flat.mean(axis=0), "std": flat.std(axis=0)}
        found["lower"], found["upper"] = np.quantile(flat, [0.025, 0.975], axis=0)
        if case["likelihood"] == "softmax":
            X = design(case, held_out=True)[0]
            w = flat.reshape(len(flat), -1, 1 + X.shape[1])
            found["probabilities"] = softmax(w[..., :1] + w[..., 1:] @ X.T, axis=1).mean(axis=0).T
        case |= {key: values.round(5).tolist() for key, values in found.items()}
        lines.append(f'"{name}":{json.dumps(case, separators=(",", ":"))}')
    (HERE / "nuts.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
