"""Rewrite nuts.json from long NumPyro runs: `python -m reference.make_nuts`, in tests/.

A case names its data (package, table, target, columns; `design` builds X and y), its likelihood,
and the precision of a zero-mean normal prior on each slope. The intercept's prior is flat.
`mean`, `std` and `ess` have the intercept first.
"""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import log_ndtr
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from numpyro.infer import NUTS

from . import HERE, design

jax.config.update("jax_enable_x64", True)

PIMA = "npreg glu bp skin bmi ped age"
FIELDS = ("package", "table", "target", "columns", "likelihood", "precision")
CASES = {
    "nodal": ("boot", "nodal", "r", "aged stage grade xray acid", "logistic", 0.25),
    "urine": ("boot", "urine", "r", "gravity ph osmo cond urea calc", "logistic", 0.25),
    "kyphosis": ("rpart", "kyphosis", "Kyphosis", "Age Number Start", "logistic", 1.0),
    "birthwt": ("MASS", "birthwt", "low", "age lwt race smoke ptl ht ui ftv", "logistic", 1.0),
    "pima": ("MASS", "Pima.te", "type", PIMA, "logistic", 1.0),
    "biopsy": ("MASS", "biopsy", "class", "V1 V2 V3 V4 V5 V6 V7 V8 V9", "logistic", 0.25),
    "pima_probit": ("MASS", "Pima.tr", "type", PIMA, "probit", 1.0),
    "birthwt_poisson": ("MASS", "birthwt", "ptl", "age lwt race smoke ht ui", "poisson", 1.0),
}
LOSSES = {
    "logistic": lambda a, y: jnp.logaddexp(0, a) - y * a,
    "probit": lambda a, y: -log_ndtr((2 * y - 1) * a),
    "poisson": lambda a, y: jnp.exp(a) - y * a,
}


def sampler(case, draws=1000, warmup=1000, chains=4):
    """Compile NUTS for a case; the returned call only samples, giving (chains, draws, weights).

    NumPyro's `MCMC.run` traces its loop anew on each call, so a whole chain is compiled here.
    """
    X, y = design(case)
    loss = LOSSES[case["likelihood"]]

    def potential(w):
        return loss(w[0] + X @ w[1:], y).sum() + case["precision"] / 2 * w[1:] @ w[1:]

    def chain(seed):
        kernel = NUTS(potential_fn=potential)

        def step(state, _):
            state = kernel.sample(state, (), {})
            return state, state.z

        start = kernel.init(jax.random.PRNGKey(seed), warmup, jnp.zeros(1 + X.shape[1]), (), {})
        return jax.lax.scan(step, start, length=warmup + draws)[1][warmup:]

    compiled = jax.jit(chain).lower(0).compile()

    def sample():
        with ThreadPoolExecutor(min(chains, os.cpu_count())) as pool:
            return np.stack(list(pool.map(lambda seed: np.array(compiled(seed)), range(chains))))

    return sample


def main():
    lines = []
    for name, fields in CASES.items():
        case = dict(zip(FIELDS, fields, strict=True))
        case["columns"] = case["columns"].split()
        draws = sampler(case, draws=25_000)()
        ess, r_hat = effective_sample_size(draws), split_gelman_rubin(draws).max()
        assert ess.min() > 10_000, f"{name}: a mean's Monte Carlo error exceeds 0.01 sd"
        assert r_hat < 1.001, f"{name}: the chains disagree"
        case |= {
            "draws": draws.shape[0] * draws.shape[1],
            "mean": draws.mean(axis=(0, 1)).tolist(),
            "std": draws.std(axis=(0, 1)).tolist(),
            "ess": ess.astype(int).tolist(),
        }
        lines.append(f'"{name}":{json.dumps(case, separators=(",", ":"))}')
    (HERE / "nuts.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
