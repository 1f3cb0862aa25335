"""Refusing a job that cannot fit, before anything is allocated."""

import contextlib
import functools
import os
from pathlib import Path

from oddsmith.errors import TooLargeError


@functools.cache
def _machine_memory() -> float:
    sizes = [float("inf")]
    with contextlib.suppress(AttributeError, ValueError):
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with contextlib.suppress(OSError, ValueError):
        sizes.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    with contextlib.suppress(ImportError):
        import resource

        if (cap := resource.getrlimit(resource.RLIMIT_AS)[0]) > 0:
            sizes.append(cap)
    return min(sizes)


def require_memory(cells: float, what: str, remedy: str) -> None:
    """Refuse `what` if its float64 `cells` would take more than half of the memory."""
    if 16 * cells > _machine_memory():
        raise TooLargeError(
            f"{what} would take {8e-9 * cells:,.1f} GB, more than half of the "
            f"{1e-9 * _machine_memory():,.1f} GB at hand. {remedy}"
        )
