"""The objective that every fit is judged by, written without oddsmith or any peer."""

import numpy as np
from scipy.special import log_ndtr, logsumexp

ACCURACY = 0.001

LOSSES = {
    "logistic": lambda a, y: np.logaddexp(0, a) - y * a,
    "probit": lambda a, y: -log_ndtr((2 * y - 1) * a),
    "softmax": lambda a, y: logsumexp(a, axis=1) - a[np.arange(len(y)), y],
    "poisson": lambda a, y: np.exp(a) - y * a,
    "gamma": lambda a, y: a + y * np.exp(-a),
}


def from_latent(problem, latent, weights):
    """`latent` is the linear predictor, offset included."""
    losses = LOSSES[problem.likelihood](np.asarray(latent, float), problem.y)
    return float(losses.sum() + problem.alpha / 2 * np.square(weights, dtype=float).sum())


def from_weights(problem, matrix, weights, intercept):
    weights = np.atleast_2d(np.asarray(weights, float))
    latent = np.squeeze(matrix @ weights.T + np.asarray(intercept, float))
    return from_latent(problem, latent + (0 if problem.offset is None else problem.offset), weights)
