"""What oddsmith raises and what it warns of."""

import difflib
import importlib
import os
import sys
import warnings
from collections.abc import Iterable
from types import ModuleType


class InputError(ValueError):
    """A mistake in the data or the options. The message names the cause."""


class SeparationError(InputError):
    """The likelihood has no maximum: some weights would grow without end.

    `directions` maps each such weight's name to +1 or -1, the way that it runs.
    """

    def __init__(self, message: str, directions: dict[str, int] | None = None) -> None:
        super().__init__(message)
        self.directions = directions or {}


class ModelFileError(InputError):
    """A model file is damaged, too large, or from a newer version."""


class TooLargeError(InputError, MemoryError):
    """The job is past a limit. Nothing large has been allocated."""


class MissingExtraError(ImportError):
    """A call needs an optional dependency."""


class Notice(UserWarning):
    """Something that was decided for the user, and that they should know of."""


def notify(message: str, category: type[Warning] = Notice) -> None:
    """Warn, pointing at the user's line rather than at ours."""
    package, frame, level = os.path.dirname(__file__), sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listed(names: Iterable[object], most: int = 8) -> str:
    """Quote some names for a message, and count the rest."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(name: object, known: Iterable[object]) -> str:
    """The sentence that follows "there is no such name": the nearest one, or the choices."""
    by_spelling = {str(choice).casefold(): choice for choice in known}
    if close := difflib.get_close_matches(str(name).casefold(), by_spelling, n=1):
        return f"Did you mean {by_spelling[close[0]]!r}?"
    return f"The choices are {listed(by_spelling.values(), 12)}."


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}, from oddsmith's {extra!r} extra. "
            f'In a checkout, run: pip install ".[{extra}]"'
        ) from error
