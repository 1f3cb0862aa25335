"""Anderson's acceleration of a fixed-point iteration."""

from collections import deque

import numpy as np
from scipy.linalg import lapack

from oddsmith.arrays import Floats


class Anderson:
    """It mixes the last few steps so that their residuals cancel, and starts afresh when a
    residual grows. Coordinates should be of one scale, such as logarithms."""

    def __init__(self, depth: int = 8) -> None:
        self._changes: deque[tuple[Floats, Floats]] = deque(maxlen=depth)  # residual's, image's
        self._last: tuple[Floats, Floats, float] | None = None

    def move_on(self) -> None:
        """Turn to a similar iteration. Its fixed point differs, but its slopes are much alike."""
        self._last = None

    def following(self, point: Floats, image: Floats) -> Floats:
        residual = image - point
        size, last = float(residual @ residual), self._last
        self._last = residual, image, size
        if last and size > last[2]:
            self._changes.clear()
        elif last:
            self._changes.append((residual - last[0], image - last[1]))
        if not self._changes:
            return image
        residuals, images = np.array(self._changes).swapaxes(0, 1)
        normal = residuals @ residuals.T
        normal.flat[:: len(normal) + 1] *= 1 + 1e-9
        _, shares, failed = lapack.dposv(normal, -residuals @ residual)
        leap = shares @ images
        if failed or leap @ residual < -size:  # backwards, towards a fixed point that repels
            return image
        return np.asarray(image + leap / max(1.0, np.abs(leap).max()))
