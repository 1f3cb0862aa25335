"""Whether chains have mixed, by the rank-normalised split R-hat and the bulk effective sample size
of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).

Draws have shape (chains, draws, quantities). A quantity that never moves gets NaN.
"""

import numpy as np
from scipy import fft, special

from oddsmith.arrays import Floats


def _normalised(draws: Floats) -> Floats:
    """Each half of a chain as a chain, and each value as the normal score of its rank."""
    from scipy.stats import rankdata

    flat = draws.reshape(-1, draws.shape[-1])
    scores = special.ndtri((rankdata(flat, axis=0) - 3 / 8) / (len(flat) + 1 / 4))
    return np.asarray(scores.reshape(2 * len(draws), -1, draws.shape[-1]))


def _variances(scores: Floats) -> tuple[Floats, Floats]:
    """Within the chains, and over them all."""
    within = scores.var(axis=1, ddof=1).mean(axis=0)
    total = within * (1 - 1 / scores.shape[1]) + scores.mean(axis=1).var(axis=0, ddof=1)
    return within, np.where(total > 0, total, np.nan)


def r_hat(draws: Floats) -> Floats:
    """The worse of that of the values and that of their distances from the median."""
    folded = np.abs(draws - np.median(draws, axis=(0, 1)))
    both = [_variances(_normalised(values)) for values in (draws, folded)]
    return np.asarray(
        np.sqrt(np.fmax(*(total / np.maximum(within, 1e-300) for within, total in both)))
    )


def effective_size(draws: Floats) -> Floats:
    """Autocorrelations are summed by Geyer's initial monotone sequence."""
    scores = _normalised(draws)
    (within, total), length = _variances(scores), scores.shape[1]
    spectrum = (
        np.abs(fft.rfft(scores - scores.mean(axis=1, keepdims=True), 2 * length, axis=1)) ** 2
    )
    covariance = fft.irfft(spectrum.mean(axis=0), axis=0)[:length] / length
    correlation = 1 - (within - covariance) / total
    correlation[0] = 1
    pairs = np.minimum.accumulate(np.maximum(correlation[0::2] + correlation[1::2], 0))
    count = len(scores) * length
    return np.asarray(count / np.maximum(2 * pairs.sum(axis=0) - 1, 1 / np.log10(count)))
