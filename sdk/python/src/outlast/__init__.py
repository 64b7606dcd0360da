"""Moves an agent's slow tool calls to the background, and tells it once when they end."""

from ._client import Client, connect
from ._errors import Error
from ._options import CallOptions, Duration, SpawnOptions, WrapOptions
from ._outcome import Outcome, is_final
from ._session import Session
from ._streams import Batch
from ._work import Context, context
from .wire import (
    Event,
    Job,
    JobState,
    LinePage,
    Notice,
    Progress,
    Question,
    Report,
    Search,
    Status,
    ToolInfo,
    ToolResult,
)

__all__ = [
    "Batch",
    "CallOptions",
    "Client",
    "Context",
    "Duration",
    "Error",
    "Event",
    "Job",
    "JobState",
    "LinePage",
    "Notice",
    "Outcome",
    "Progress",
    "Question",
    "Report",
    "Search",
    "Session",
    "SpawnOptions",
    "Status",
    "ToolInfo",
    "ToolResult",
    "WrapOptions",
    "connect",
    "context",
    "is_final",
]
