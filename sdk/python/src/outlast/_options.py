"""The options of a call, and their form in a request."""

import math
import re
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any, TypeAlias, TypedDict

Duration: TypeAlias = float | timedelta | str
"""Seconds, a `timedelta`, or text such as `"2m"`. Zero turns a clock off."""

DURATIONS = ("background_after", "timeout", "idle_timeout", "lease")
# The units that the daemon reads. Quick work starts before the daemon sees its options, so the SDK
# checks them itself.
UNIT = (
    "nanos|nsec|ns|usec|us|µs|millis|msec|ms|seconds?|secs?|s|minutes?|mins?|m|hours?|hrs?|h"
    "|days?|d|weeks?|wks?|w|months?|M|years?|yrs?|y"
)
DURATION = re.compile(rf"\s*(0\s*|([0-9]+(\.[0-9]+)?\s*({UNIT})\s*)+)")


class Policy(TypedDict, total=False):
    """An option that is left out comes from the daemon's config."""

    background: bool
    """Start in the background."""
    background_after: Duration | None
    """Move to the background after this long."""
    timeout: Duration | None
    """Stop after this long."""
    idle_timeout: Duration | None
    """Stop after this long without output or progress."""


class CallOptions(Policy, total=False):
    key: str | None
    """A repeat with the same key gets the first job, and runs nothing."""
    call_id: str | None
    """Your own id for the call, which its notices carry."""
    name: str | None
    """A name to use in place of the job's id."""


class WorkPolicy(Policy, total=False):
    allow_background: bool
    """With `False`, the work always stays in the foreground."""
    lease: Duration | None
    """How long the job lasts once this process is gone."""


class SpawnOptions(CallOptions, WorkPolicy, total=False):
    title: str | None
    """One line that says what it does."""
    input: Any
    """What it works on, as JSON. A person who is asked for permission sees this."""


class WrapOptions(WorkPolicy, total=False):
    """`title`, `key` and `call_id` may be functions, which get each call's arguments."""

    tool: str
    """The name in the config and in lists. The default is the function's name."""
    title: str | Callable[..., str] | None
    key: str | Callable[..., str | None] | None
    call_id: str | Callable[..., str | None] | None


def fields(options: Mapping[str, Any], kind: type) -> dict[str, Any]:
    """Checks options against `kind`, one of the classes above, and gives them as JSON."""
    allowed = kind.__annotations__.keys()
    if unknown := options.keys() - allowed:
        raise TypeError(f"no option `{min(unknown)}`; there are {', '.join(sorted(allowed))}")
    given = {name: value for name, value in options.items() if value is not None}
    return {name: duration(it, name) if name in DURATIONS else it for name, it in given.items()}


def duration(length: Duration, option: str = "a duration") -> str:
    if isinstance(length, str):
        if not DURATION.fullmatch(length):
            why = f"{option} must be seconds or text like 500ms, 30s or 2h, but is {length!r}"
            raise ValueError(why)
        return length
    seconds = length.total_seconds() if isinstance(length, timedelta) else length
    if not 0 <= seconds < math.inf:
        raise ValueError(f"{option} must be finite and not negative, but is {length}")
    # Round up, since zero would turn the clock off.
    return f"{math.ceil(seconds * 1000)}ms"
