"""The client: one for each state directory."""

from __future__ import annotations

import atexit
import contextlib
import os
from collections.abc import AsyncIterator
from pathlib import Path

from . import _calls, _streams, wire
from ._blocking import in_thread
from ._daemon import Daemon, get, post
from ._home import Home
from ._quick import QuickWork
from ._session import Session
from ._threads import join


def connect(
    directory: str | os.PathLike[str] | None = None,
    *,
    program: str | None = None,
    autostart: bool | None = None,
) -> Client:
    """Makes a client of one state directory's daemon. Its first request starts one if need be.

    The defaults come from `OUTLAST_DIR`, `OUTLAST_BIN` and `OUTLAST_NO_AUTOSTART`.
    """
    return Client(Daemon(Home(None if directory is None else Path(directory), program, autostart)))


class Client:
    """Made by `connect`. It can be used from any event loop, and from several."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._quick = QuickWork(daemon)
        self._is_closed = False
        # Acknowledgements are sent in the background. Without this, a program that never closes
        # its client could exit before the last one is sent.
        atexit.register(daemon.io.finish_chores)

    async def __aenter__(self) -> Client:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Stops this program's own work, whose jobs end as `interrupted`. Shell jobs go on."""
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
        """The session with this id. It makes no request, and the session need not exist yet."""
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
        return await _calls.list_jobs(self._daemon, None, all, project)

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
