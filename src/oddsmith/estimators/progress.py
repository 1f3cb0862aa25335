"""A progress bar on standard error, for rows that take long to read."""

import contextlib
from collections.abc import Iterator
from typing import Any

from oddsmith.sources.data_source import Progress


def progress_bar(wanted: bool) -> contextlib.AbstractContextManager[Progress | None]:
    return _bar() if wanted else contextlib.nullcontext()


@contextlib.contextmanager
def _bar() -> Iterator[Progress]:
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    live: Any = console.is_terminal or console.is_jupyter
    bar = progress.Progress(
        console=console, transient=True, redirect_stdout=False, disable=not live
    )
    task = bar.add_task("Fitting", total=None)

    def show(number: int, done: int, n_rows: int | None) -> None:
        if not done and not live:
            console.print(f"Pass {number} over the rows")
        if not done:
            bar.reset(task)
        bar.update(task, description=f"Pass {number}", completed=done, total=n_rows)

    with bar:
        yield show
