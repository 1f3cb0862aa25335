"""Results go to standard output. Notices and mistakes go to standard error, as plain lines."""

import atexit
import gc
import os
import re
import shlex
import signal
import sys
import warnings
from collections.abc import Callable
from typing import Any

from oddsmith.errors import InputError, MissingExtraError

FLAGS = {
    "sample_weight": "weights",
    "weights": "weight-kind",
    "label_noise": "label-noise",
    "random_state": "seed",
    "class_weight": "class-weight",
    "fit_intercept": "no-intercept",
}
"""The options whose flags have other names."""

_SETTING = re.compile(r"\b(prior|posterior|errors|missing|weights|formula)=(None|'[^']*')")
_NAME = re.compile(
    r"`(categorical|class_weight|strata|dispersion|drop|errors|event|exposure|formula|groups|keep|label_noise|offset"
    r"|order|power|random_state|reference|level|sample_weight)=?`"
)


def as_flags(message: object) -> str:
    """The library's messages name its options as Python spells them."""

    def flag(match: re.Match[str]) -> str:
        return f"--{FLAGS.get(match[1], match[1])}"

    def setting(match: re.Match[str]) -> str:
        return f"{flag(match)} {'none' if match[2] == 'None' else shlex.quote(match[2][1:-1])}"

    return _NAME.sub(flag, _SETTING.sub(setting, str(message)))


def run(app: Callable[..., Any]) -> None:
    said: set[str] = set()

    def say(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in said:
            said.add(str(message))
            print(f"note: {as_flags(message)}", file=sys.stderr)

    warnings.showwarning = say
    for stream in (sys.stdout, sys.stderr):
        # A file or a pipe gets UTF-8, which a Windows code page would otherwise replace.
        stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that temporary files go too
    # What imports make lives to the end, so searching it for garbage is time lost.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app(
            prog_name="oddsmith", windows_expand_args=False
        )  # a glob is one table, and ours to expand
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (InputError, MissingExtraError) as error:
        sys.exit(f"error: {as_flags(error)}")
    except OSError as error:
        sys.exit(
            f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}"
        )
    except MemoryError:
        sys.exit("error: There is not enough memory for this job.")
