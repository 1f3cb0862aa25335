"""Time adelie's lasso path. It needs NumPy 1, so `benchmarks.sparsity` runs this file in another
environment, and gives it a pickle-free copy of the problem."""

import json
import sys
import time

import adelie
import numpy as np
from scipy import sparse


def main(folder, repeat):
    saved = np.load(f"{folder}/problem.npz")
    y, rates, optimum = saved["y"], saved["rates"], saved["optimum"]
    # Its own layout, which is not timed.
    X = np.asfortranarray(saved["X"]) if "X" in saved else sparse.load_npz(f"{folder}/X.npz")
    X = X if "X" in saved else sparse.csc_matrix(X)

    def run(tol, threads):
        start = time.perf_counter()
        matrix = (adelie.matrix.dense if "X" in saved else adelie.matrix.sparse)(
            X, n_threads=threads
        )
        path = adelie.grpnet(
            matrix,
            adelie.glm.binomial(y),
            lmda_path=rates / len(y),
            tol=tol,
            irls_tol=tol,
            early_exit=False,
            n_threads=threads,
            progress_bar=False,
        )
        elapsed, w = time.perf_counter() - start, path.betas[-1].toarray().ravel()
        a = X @ w + path.intercepts[-1]
        return elapsed, (np.logaddexp(0, a) - y * a).sum() + rates[-1] * abs(w).sum() - optimum

    for tol in 10.0 ** -np.arange(3, 13):
        elapsed, gap = run(tol, 2)
        if gap < 0.01:
            times = [elapsed, *(run(tol, 1 + i % 2)[0] for i in range(repeat))]
            return {"seconds": min(times), "gap": gap, "tol": tol}
    raise RuntimeError("adelie did not come within 0.01 of the optimum.")


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1], int(sys.argv[2]))))
