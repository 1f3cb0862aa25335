"""The sparse structure, against the dense matrix that it stands for."""

import numpy as np
import pytest
from scipy import sparse

from oddsmith.covariance import SparseStructure, contrasts
from oddsmith.covariance.pattern import Pattern
from oddsmith.designs import Dense, Entries, Explicit, Mixed
from oddsmith.likelihoods import RowCurvature, Softmax


def indicators(codes, values=1.0):
    rows = np.arange(len(codes))
    return sparse.csr_array((np.ones(len(codes)) * values, (rows, codes)))


def groupings(kind, random, n):
    a = random.permutation(n) % 60
    if kind == "slopes":
        return [indicators(a), indicators(a, random.standard_normal(n))]
    if kind == "nested":
        return [indicators(a), indicators(a // 3), indicators(a // 12)]
    return [indicators(a), indicators(random.permutation(n) % 50)]


def problem(kind, outputs, n=600):
    random = np.random.default_rng(0)
    coded = sparse.hstack([indicators(np.arange(n) % 2), *groupings(kind, random, n)], "csr")
    entries = Entries(coded.indptr, coded.indices, coded.data, coded.shape[1])
    design = Mixed(Dense(random.standard_normal((n, 2))), entries)
    width = design.profile.width
    design = design.centred(np.r_[0, 0.1, 0.2, 0.5, 0.5, np.zeros(width - 5)])
    rows = RowCurvature(random.random((1, n)) / 4)
    if outputs > 1:
        rows = Softmax(outputs).information(random.standard_normal((outputs, n)))
    pattern = Pattern.unlinked(np.arange(width), 5, outputs)
    curvature = SparseStructure(pattern.with_keys([pattern.keys_in(design)])).gather(design, rows)
    precision = np.r_[0.01, 1, 1, np.inf, random.uniform(1, 3, width - 5), np.inf]

    matrix, free = design.matrix(), np.tile(precision < np.inf, max(1, outputs - 1))
    hessian = np.einsum("kjn,np,nq->kpjq", rows.matrices(), matrix, matrix, optimize=True)
    hessian = hessian.reshape(outputs * width, -1)
    turn = np.kron(contrasts(outputs), np.eye(width))[free]
    both = turn @ (hessian + np.diag(np.tile(np.nan_to_num(precision, posinf=0), outputs))) @ turn.T
    covariance = (turn.T @ np.linalg.inv(both) @ turn).reshape(outputs, width, outputs, width)
    return design, curvature, precision, hessian, covariance, np.linalg.slogdet(both)[1]


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize(("kind", "error"), [("slopes", 1e-9), ("nested", 1e-9), ("crossed", 0.02)])
def test_it_agrees_with_the_dense_inverse(kind, error, outputs):
    design, curvature, precision, hessian, covariance, volume = problem(kind, outputs)
    inverse, matrix = curvature.inverse(precision), design.matrix()
    vectors = np.random.default_rng(1).standard_normal((2, *curvature.shape))
    assert np.allclose(curvature.times(vectors).reshape(2, -1), vectors.reshape(2, -1) @ hessian)
    solved = np.tensordot(vectors, covariance, axes=2)
    assert np.abs(inverse.solve(vectors) - solved).max() < error / 10 * np.abs(solved).max()
    variances = np.einsum("kpkp->kp", covariance)
    assert np.allclose(inverse.variances(), variances, rtol=error)
    assert np.allclose(inverse.variances()[:, :5], variances[:, :5], rtol=error / 100)
    rows = np.einsum("np,kpjq,nq->kjn", matrix, covariance, matrix, optimize=True)
    for held in (design, Explicit(matrix)):
        assert np.abs(inverse.covariances(held) - rows).max() < error * rows.max()
    assert inverse.log_determinant() == pytest.approx(volume, rel=error)
    traced = np.vdot(hessian, covariance)
    assert inverse.trace(curvature) == pytest.approx(traced, rel=error)
    pairs = np.c_[curvature.form.pattern.pairs[:, 1], [1, 4], [9, 2]]
    joint = 2 * np.einsum("kpkq->pq", covariance)[tuple(pairs)].sum()
    assert inverse.trace(curvature.form.joining(pairs)) == pytest.approx(
        joint, abs=error * variances.max()
    )
    spread = inverse.draw(np.random.default_rng(2), 20_000).var(axis=0)
    assert np.allclose(spread, variances, rtol=0.06)
