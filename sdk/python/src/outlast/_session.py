"""One conversation: its calls, its jobs and its notices."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Iterable, Mapping
from typing import Any, Literal, ParamSpec, Protocol, TypeVar, overload

from . import _calls, _streams, _work, wire
from ._daemon import Daemon, Request, get, post
from ._options import CallOptions, SpawnOptions, WrapOptions, fields
from ._outcome import Outcome, outcome_of
from ._quick import QuickWork
from ._streams import Batch
from ._typing import Unpack
from ._work import Context

P = ParamSpec("P")
T = TypeVar("T")


class Wrapper(Protocol):
    @overload
    def __call__(
        self, function: Callable[P, Awaitable[T]], /
    ) -> Callable[P, Coroutine[Any, Any, T | str]]: ...
    @overload
    def __call__(
        self, function: Callable[P, T], /
    ) -> Callable[P, Coroutine[Any, Any, T | str]]: ...


class Session:
    """One conversation's jobs and notices. A `job` argument is an id or a name."""

    def __init__(self, daemon: Daemon, quick: QuickWork, id: str) -> None:
        self.id = id
        self._daemon = daemon
        self._quick = quick

    async def call(
        self, tool: str, input: object = None, **options: Unpack[CallOptions]
    ) -> Outcome:
        """Calls one of the daemon's tools. Returns when its job has ended or is in the background.

        The job has this process's directory and environment. Cancelling the call cancels the job.
        """
        body = {"tool": tool, "input": input, **fields(options, CallOptions)}
        return await _calls.call(self._daemon, self.id, body)

    async def spawn(
        self, tool: str, work: Callable[[Context], Any], **options: Unpack[SpawnOptions]
    ) -> Outcome:
        """Runs `work(context)` as a job, until that has ended or is in the background.

        If it raises, the job has failed. A function that is not async runs on a thread.
        """
        return await _work.spawn(self._daemon, self.id, tool, work, options)

    def wrap(self, **options: Unpack[WrapOptions]) -> Wrapper:
        """A decorator that lets a tool's function move to the background.

        The new function is async. It returns or raises what the old one does, or returns text for
        the model if the work has moved to the background or was stopped.
        """
        checked = fields(options, WrapOptions)

        def wrapper(function: Callable[..., Any], /) -> Callable[..., Coroutine[Any, Any, Any]]:
            return _work.wrap(self._daemon, self._quick, self.id, function, dict(checked))

        return wrapper

    def notices(
        self, *, wanted: Literal["waking", "any"] = "waking", stay: bool = True
    ) -> AsyncGenerator[Batch, None]:
        """Yields a batch whenever a notice should start a turn. Without `ack`, it comes again.

        The notice of a cancelled or interrupted job waits for the next batch, unless
        `wanted="any"`. With `stay=False`, the iteration ends once no more notices can come.
        """
        return _streams.notices(self._daemon, self.id, wanted, stay)

    async def pending(self) -> Batch | None:
        """One batch of the notices that are there now, if any. You must `ack` or `release` it."""
        return await _streams.pending(self._daemon, self.id)

    async def ack(self, notices: Iterable[str]) -> None:
        """Takes notices out of the inbox by their ids. A repeat is harmless."""
        await self._daemon.fetch(post("sessions", self.id, "acks", body={"ids": list(notices)}))

    async def wait(self, job: str, *, timeout: float | None = None, ready: bool = False) -> Outcome:
        """Waits for the job to end. No notice then reports that ending.

        It returns sooner after `timeout` seconds, or with `ready` once the job is ready.
        """
        held = await _calls.wait(self._daemon, self.id, job, timeout, ready=ready)
        return outcome_of(held.settle())

    async def cancel(self, job: str) -> wire.Report:
        """Stops the job, and gives it once it has ended. No notice follows."""
        return await self.report((await _calls.cancel(self._daemon, self.id, job))["id"])

    async def restart(
        self, job: str, *, env: Mapping[str, str] | None = None, wait_ready: bool = False
    ) -> wire.Job:
        """Stops a shell job if it runs, and starts it again in the background. Gives the new job.

        The new job gets this process's environment plus `env`. Repeat the old job's `env` there.
        With `wait_ready` this returns only once the new job is ready or has ended.
        """
        return await _calls.restart(self._daemon, self.id, job, env or {}, wait_ready)

    async def report(self, job: str) -> wire.Report:
        """The job, with the end of its output and its result."""
        report: wire.Report = await self._daemon.fetch(get("jobs", job, session=self.id))
        return report

    async def jobs(self, *, all: bool = False) -> list[wire.Job]:
        """The unfinished jobs and unacknowledged endings, or all that are kept."""
        return await _calls.list_jobs(self._daemon, self.id, all, None)

    def logs(self, job: str, *, follow: bool = False) -> AsyncGenerator[str, None]:
        """The job's output in pieces: what there is now, or with `follow` until it ends."""
        return _streams.logs(self._daemon, self.id, job, follow)

    async def search(self, job: str, **search: Unpack[wire.Search]) -> wire.LinePage:
        """A page of the lines of the job's log and result.

        While a page has `more`, pass its `next` as `after`.
        """
        request = post("jobs", job, "search", body=search, session=self.id)
        page: wire.LinePage = await self._daemon.fetch(request)
        return page

    async def send(
        self, job: str, text: str = "", *, keys: Iterable[str] = (), eof: bool = False
    ) -> None:
        """Writes `text` to a job's stdin, and then presses `keys`. It is never tried twice."""
        body: dict[str, object] = {"text": text, "eof": eof}
        if keys:
            body["keys"] = [keys] if isinstance(keys, str) else list(keys)
        await self._daemon.once(post("jobs", job, "input", body=body, session=self.id))

    async def detach(self, job: str) -> wire.Job:
        """Moves a job to the background."""
        moved: wire.Job = await self._daemon.fetch(post("jobs", job, "detach", session=self.id))
        return moved

    async def detach_all(self) -> list[str]:
        """Moves every foreground call to the background, and gives the ids of their jobs."""
        await self._quick.register_all(self.id)
        return list(await self._daemon.fetch(post("sessions", self.id, "detach")))

    async def interrupt(self) -> list[str]:
        """Cancels the foreground jobs, and gives their ids. Background jobs go on."""
        return list(await self._daemon.fetch(post("sessions", self.id, "interrupt")))

    async def link(self, other: str) -> None:
        """Makes the session `other` a second name for this conversation, for good."""
        await self._daemon.fetch(post("sessions", self.id, "links", body={"session": other}))

    async def delete(self) -> None:
        """Cancels the session's jobs, and removes its records and notices."""
        await self._daemon.fetch(Request("DELETE", ("sessions", self.id)))
