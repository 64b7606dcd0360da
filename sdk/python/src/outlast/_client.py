"""The client and its sessions."""

from __future__ import annotations

import atexit
import contextlib
import functools
import json
import os
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Awaitable,
    Callable,
    Coroutine,
    Iterable,
    Mapping,
)
from pathlib import Path
from typing import Any, Literal, ParamSpec, Protocol, TypeVar, overload

from . import _calls, _streams, _work, wire
from ._daemon import Daemon, Request, get, post
from ._home import Home
from ._options import CallOptions, SpawnOptions, WrapOptions, fields
from ._outcome import Outcome, outcome_of
from ._quick import QuickWork
from ._streams import Batch
from ._threads import in_thread, join
from ._typing import Unpack
from ._work import Context

P = ParamSpec("P")
T = TypeVar("T")


def connect(
    directory: str | os.PathLike[str] | None = None,
    *,
    program: str | None = None,
    autostart: bool | None = None,
) -> Client:
    """A client of one state directory's daemon, which its first request starts if need be.

    What is left out comes from `OUTLAST_DIR`, `OUTLAST_BIN` and `OUTLAST_NO_AUTOSTART`.
    """
    return Client(Daemon(Home(None if directory is None else Path(directory), program, autostart)))


class Client:
    """Made by `connect`. It can be used from any event loop, and from several."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._quick = QuickWork(daemon)
        self._is_closed = False
        # Or a program that never closes its client would lose its last acknowledgement.
        atexit.register(daemon.io.finish_chores)

    async def __aenter__(self) -> Client:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Stops this program's own work, whose jobs then lapse. Other jobs go on."""
        if self._is_closed:
            return
        self._is_closed = True
        try:
            await in_thread(self._daemon.io.finish_chores)
        finally:
            atexit.unregister(self._daemon.io.finish_chores)
            closing = self._daemon.io.close(self._daemon.hang_up())
        await join(closing)

    def session(self, id: str) -> Session:
        """One conversation. It exists as soon as it is used."""
        return Session(self._daemon, self._quick, id)

    async def answer(self, question: str, answer: object) -> None:
        """Answers the question with this id: `"allow"`, `"deny"` or a value."""
        await self._daemon.fetch(post("questions", question, "answer", body={"answer": answer}))

    @contextlib.asynccontextmanager
    async def events(self) -> AsyncIterator[AsyncIterator[wire.Event]]:
        """Subscribes to every change, for display. After a gap comes an event of type `missed`."""
        reply = await self._daemon.persist(lambda: self._daemon.open(get("events")))
        with contextlib.closing(reply):
            async with contextlib.aclosing(_streams.events(self._daemon, reply)) as events:
                yield events

    async def jobs(
        self, *, all: bool = False, project: str | os.PathLike[str] | None = None
    ) -> list[wire.Job]:
        """Every session's jobs. With `project`, only those that run in that directory."""
        return await _list(self._daemon, None, all, None if project is None else Path(project))

    async def status(self) -> wire.Status:
        """Describes the daemon: its version, its process id and how many jobs it runs."""
        status: wire.Status = await self._daemon.fetch(get("status"))
        return status

    async def tools(self) -> list[wire.ToolInfo]:
        """The daemon's tools, with their schemas."""
        return list(await self._daemon.fetch(get("tools")))

    async def sessions_with_notices(self) -> list[str]:
        """The sessions that have unacknowledged notices."""
        return list(await self._daemon.fetch(get("sessions", pending=True)))


async def _list(
    daemon: Daemon, session: str | None, all: bool, project: Path | None
) -> list[wire.Job]:
    root = None if project is None else str(project.absolute())

    async def page(after: str | None) -> tuple[list[wire.Job], str | None]:
        request = get("jobs", session=session, all=all, project=root, after=after)
        with contextlib.closing(await daemon.open(request)) as reply:
            return json.loads(await reply.rest()), reply.headers.get("outlast-next")

    jobs, after = await daemon.persist(functools.partial(page, None))
    while after is not None:
        more, after = await daemon.persist(functools.partial(page, after))
        jobs += more
    return jobs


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
        """Calls one of the daemon's tools, until its job has ended or is in the background.

        The job has this process's directory and environment. Cancelling the call cancels the job.
        """
        body = {"tool": tool, "input": input, **fields(options, CallOptions)}
        return await _calls.call(self._daemon, self.id, body)

    async def spawn(
        self, tool: str, work: Callable[[Context], Any], **options: Unpack[SpawnOptions]
    ) -> Outcome:
        """The same for a function of your own, which is given its context.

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
        """Gives a batch whenever one is worth a turn. One that you do not `ack` comes again.

        A cancelled or interrupted job is worth no turn, so its notice waits for the next batch,
        unless `wanted="any"`. With `stay=False` it ends when no batch can come any more.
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
        return outcome_of(held.hand_on())

    async def cancel(self, job: str) -> wire.Report:
        """Stops the job, and gives it once it has ended. No notice follows."""
        return await self.report((await _calls.cancel(self._daemon, self.id, job))["id"])

    async def restart(
        self, job: str, *, env: Mapping[str, str] | None = None, wait_ready: bool = False
    ) -> wire.Job:
        """Stops a shell job if it runs, and starts it again in the background. Gives the new job.

        It has this process's environment and `env`, which must repeat what the old job was given.
        With `wait_ready` this returns only once the new job is ready or has ended.
        """
        return await _calls.restart(self._daemon, self.id, job, env or {}, wait_ready)

    async def report(self, job: str) -> wire.Report:
        """The job, with the end of its output and its result."""
        report: wire.Report = await self._daemon.fetch(get("jobs", job, session=self.id))
        return report

    async def jobs(self, *, all: bool = False) -> list[wire.Job]:
        """The unfinished jobs and unacknowledged endings, or all that are kept."""
        return await _list(self._daemon, self.id, all, None)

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
