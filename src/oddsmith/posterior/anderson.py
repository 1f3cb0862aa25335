"""Anderson's acceleration of a fixed-point iteration, with damping where that overshoots."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import lapack

from oddsmith.arrays import Floats


def combined(values: Sequence[Any], shares: Sequence[float]) -> Any:
    """Σ share × value, for shares that add up to one, through all the parts of a record.

    What is no number, is compared by identity or is not in them all, is taken from the last.
    """
    last = values[-1]
    if all(value is last for value in values) or any(value is None for value in values):
        return last
    if isinstance(last, float | np.ndarray):
        return sum(share * value for share, value in zip(shares, values, strict=True))
    if isinstance(last, tuple):
        parts = (combined(part, shares) for part in zip(*values, strict=True))
        return getattr(last, "_make", tuple)(parts)
    if isinstance(last, dict):
        return {
            key: combined([v.get(key, own) for v in values], shares) for key, own in last.items()
        }
    if hasattr(last, "__dataclass_fields__") and "__eq__" in vars(type(last)):
        fields = ([getattr(value, name) for value in values] for name in last.__dataclass_fields__)
        return type(last)(*(combined(part, shares) for part in fields))
    return last


class Anderson:
    """It mixes the last few steps so that their residuals cancel.

    A residual measures the step from a point to its image, in coordinates that are of one scale.
    """

    def __init__(self, depth: int) -> None:
        self._steps: deque[tuple[Any, Any, Floats]] = deque(maxlen=depth + 1)
        self.damping = self._most = 1.0

    def following(self, point: Any, image: Any, residual: Floats) -> Any:
        size = float(residual @ residual)
        if self._steps:
            before = self._steps[-1][2]
            if size > (1.5 if residual @ before < 0 else 9.0) * (before @ before):
                self._most = max(0.4, 0.8 * self.damping)
                self.damping = max(0.1, 0.6 * self.damping)
                self._steps.clear()
            elif residual @ before > 0:
                self.damping = min(self._most, 1.2 * self.damping)
        self._steps.append((point, image, residual))
        points, images, residuals = zip(*self._steps, strict=True)
        shares = self._shares(np.array(residuals))
        if self.damping == 1:
            return combined(images, shares.tolist())
        both = np.concatenate([shares * (1 - self.damping), shares * self.damping])
        return combined(points + images, both.tolist())

    @staticmethod
    def _shares(residuals: Floats) -> Floats:
        shares = np.zeros(len(residuals))
        if len(changes := residuals[:-1] - residuals[-1]):
            normal = changes @ changes.T
            normal.flat[:: len(normal) + 1] *= 1 + 1e-4
            _, found, failed = lapack.dposv(normal, -changes @ residuals[-1])
            # The leap is about this, for the images lie a residual apart.
            leap = -np.cumsum(found) @ residuals[1:]
            if not failed:
                shares[:-1] = found / max(1.0, np.abs(leap).max())
        shares[-1] = 1 - shares.sum()
        return shares

    def retreat(self) -> Any:
        """After a point that has no image, a shorter step from the one before, if there is one."""
        if not self._steps or self.damping < 0.01:
            return None
        point, image, _ = last = self._steps[-1]
        self.damping *= 1 if len(self._steps) > 1 else 0.4
        self._steps = deque([last], self._steps.maxlen)
        return combined([point, image], [1 - self.damping, self.damping])
