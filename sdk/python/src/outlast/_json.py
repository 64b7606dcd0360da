"""Turns the work's arguments, value and error into JSON for the daemon."""

import asyncio
import dataclasses
import json
import os
from typing import Any, NamedTuple

# The most characters of an error that are sent.
LONGEST_ERROR = 65536


class Ending(NamedTuple):
    """What the work returned or raised."""

    value: Any
    error: BaseException | None

    @property
    def is_cancelled(self) -> bool:
        return isinstance(self.error, asyncio.CancelledError)

    def fields(self) -> dict[str, Any]:
        if self.is_cancelled:
            return {"state": "cancelled"}
        if self.error is not None:
            why = f"{type(self.error).__name__}: {self.error}".removesuffix(": ")
            return {"state": "failed", "error": why[:LONGEST_ERROR]}
        if self.value is None:
            return {"state": "succeeded"}
        return {"state": "succeeded", "result": _result(self.value)}


def _result(value: object) -> dict[str, Any]:
    if isinstance(value, str):
        return {"text": value}
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, default=_plain_result)
    except (TypeError, ValueError, RecursionError):
        return {"text": str(value)}
    return {"text": text, "structured": json.loads(text)}


def _plain_result(value: Any) -> object:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


def argument(value: object) -> Any:
    """An argument as JSON. Any other object, which may hold secrets, shows only as its type."""
    try:
        return json.loads(json.dumps(value, allow_nan=False, default=_plain_argument))
    except (TypeError, ValueError, RuntimeError):
        return f"<{type(value).__name__}>"


def _plain_argument(value: Any) -> object:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    return f"<{type(value).__name__}>"
