"""The shape of ΦᵀRΦ when Φ ends with a large factor."""

from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Floats

_NO_TAIL = np.zeros(0)


@dataclass(slots=True)
class Arrow:
    """The symmetric matrix [[head, crossᵀ], [cross, diag(tail)]].

    A row has one level of a factor, so the levels' block of ΦᵀRΦ is diagonal, and the same
    entries of a covariance S are all that φᵀSφ reads. With no tail this is a plain matrix.
    """

    columns: Floats  # head over cross
    tail: Floats

    @classmethod
    def of(cls, matrix: Floats, tail: int = 0) -> "Arrow":
        if not tail:
            return cls(matrix, _NO_TAIL)
        return cls(np.ascontiguousarray(matrix[:, :-tail]), matrix.diagonal()[-tail:].copy())

    @property
    def split(self) -> int:
        return int(self.columns.shape[1])

    @property
    def head(self) -> Floats:
        return self.columns[: self.split]

    @property
    def cross(self) -> Floats:
        return self.columns[self.split :]

    def __add__(self, other: "Arrow") -> "Arrow":
        if len(self.tail) != len(other.tail):
            return Arrow.of(self.matrix() + other.matrix())
        return Arrow(self.columns + other.columns, self.tail + other.tail)

    def __mul__(self, multiplier: float) -> "Arrow":
        return Arrow(self.columns * multiplier, self.tail * multiplier)

    def diagonal(self) -> Floats:
        return np.concatenate([self.columns.diagonal(), self.tail])

    def times(self, vectors: Floats) -> Floats:
        product = vectors[..., : self.split] @ self.columns.T
        product[..., : self.split] += vectors[..., self.split :] @ self.cross
        product[..., self.split :] += vectors[..., self.split :] * self.tail
        return product

    def matrix(self) -> Floats:
        if not len(self.tail):
            return self.columns
        return np.block([[self.head, self.cross.T], [self.cross, np.diag(self.tail)]])
