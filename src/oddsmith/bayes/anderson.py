"""Anderson's acceleration of a fixed-point iteration."""

from collections import deque

import numpy as np
from scipy.linalg import lapack

from oddsmith.arrays import Floats


class Anderson:
    """It mixes the last few images so that their residuals cancel, and starts afresh when a
    residual grows. Coordinates should be of one scale, such as logarithms."""

    def __init__(self, depth: int = 5) -> None:
        self._images: deque[Floats] = deque(maxlen=depth + 1)
        self._residuals: deque[Floats] = deque(maxlen=depth + 1)
        self._size = np.inf

    def following(self, point: Floats, image: Floats) -> Floats:
        residual = image - point
        if (size := float(residual @ residual)) > self._size:
            self._images.clear()
            self._residuals.clear()
        self._size = size
        self._images.append(image)
        self._residuals.append(residual)
        if len(self._images) < 2:
            return image
        changes = np.array(self._residuals)[:-1] - residual
        normal = changes @ changes.T
        normal.flat[:: len(normal) + 1] *= 1 + 1e-9
        _, shares, failed = lapack.dposv(normal, -changes @ residual)
        leap = shares @ (np.array(self._images)[:-1] - image)
        if failed or leap @ residual < -size:  # backwards, towards a fixed point that repels
            return image
        return np.asarray(image + leap / max(1.0, np.abs(leap).max()))
