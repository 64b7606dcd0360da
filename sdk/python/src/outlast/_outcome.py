"""What a call returns."""

from dataclasses import dataclass
from typing import Any

from . import wire


@dataclass(frozen=True)
class Outcome:
    """A job that has ended, or that goes on without its caller."""

    job: wire.Job
    text: str
    """What to show a model: the result, or a placeholder."""
    result: wire.ToolResult | None
    """What the daemon's tool gave back. `spawn` leaves it out; use `Session.report` there."""

    @property
    def finished(self) -> bool:
        """Whether the job has ended. If it has not, a notice will report its ending."""
        return is_final(self.job["state"])


def is_final(state: wire.JobState) -> bool:
    """Whether a job in this state has ended."""
    return state not in ("running", "waiting", "stopping")


def outcome_of(reply: Any) -> Outcome:
    """Takes apart a reply that has the job's fields and `text` side by side."""
    others = ("text", "result", "output", "answered")
    job: Any = {name: value for name, value in reply.items() if name not in others}
    return Outcome(job, reply["text"], reply.get("result"))
