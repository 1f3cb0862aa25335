"""What the call in hand has done so far. The work writes it down, and a display may read it."""

import contextvars
from dataclasses import dataclass


@dataclass
class Status:
    stage: str = "Reading the rows"
    steps: int = 0  # within the stage: sweeps, or the sampler's moves
    passes: int = 0  # over rows that are not in memory
    done: int = 0  # the rows that the latest pass has read
    n_rows: int | None = None


watched: contextvars.ContextVar[Status | None] = contextvars.ContextVar("status", default=None)


def begin_stage(stage: str) -> None:
    if status := watched.get():
        status.stage, status.steps = stage, 0


def count_step() -> None:
    if status := watched.get():
        status.steps += 1
