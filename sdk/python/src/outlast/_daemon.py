"""Requests to the daemon, and trying them again when it goes away."""

from __future__ import annotations

import asyncio
import contextlib
import json
import math
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import quote

import httpx

from ._errors import Error, lost
from ._home import Home, system
from ._threads import IoThread

T = TypeVar("T")

# How many seconds a daemon may be away. It is longer than the slowest orderly stop.
PATIENCE = 45.0
FOR_EVER = math.inf
# An attempt that lasted this many seconds had a working daemon, so its loss is a new outage.
WORKED = 2.0
# The `wait` of a request that is repeated until something happens.
LONG_POLL = "1h"
# There is no TLS. But if it got no context, httpx would load the system's certificates each time.
NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@dataclass(frozen=True)
class Request:
    method: str
    path: tuple[str, ...]
    query: Mapping[str, str | int | bool | None] = field(default_factory=dict)
    body: Mapping[str, object] | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    may_start_daemon: bool = True

    def build(self) -> httpx.Request:
        # A dot is escaped too, or a session named `..` would be taken for a step up.
        path = "/".join(quote(part, safe="").replace(".", "%2E") for part in self.path)
        query = {name: value for name, value in self.query.items() if value is not None}
        headers, content = dict(self.headers), None
        if self.body is not None:
            headers["content-type"] = "application/json"
            text = json.dumps(self.body, ensure_ascii=False, allow_nan=False)
            content = text.encode(errors="replace")
        url = f"http://outlast/v1/{path}"
        return httpx.Request(self.method, url, params=query, headers=headers, content=content)


def get(*path: str, **query: str | int | bool | None) -> Request:
    return Request("GET", path, query)


def post(
    *path: str, body: Mapping[str, object] | None = None, **query: str | int | bool | None
) -> Request:
    return Request("POST", path, query, body)


class Daemon:
    """The way to one directory's daemon. Its methods can be awaited on any loop."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.io = IoThread()
        self.replies: set[Reply] = set()

    async def open(self, request: Request) -> Reply:
        """Makes one attempt at a request. The caller must close the reply."""
        reply = Reply(self)
        try:
            await self.io.run(reply.begin(request))
        except BaseException:
            reply.close()
            raise
        return reply

    async def once(self, request: Request) -> Any:
        """Makes one attempt at a request, and gives its JSON."""
        with contextlib.closing(await self.open(request)) as reply:
            return json.loads(await reply.rest())

    async def fetch(self, request: Request, patience: float | None = None) -> Any:
        """Like `once`, but it tries again after a restart. The request must be safe to repeat."""
        return await self.persist(lambda: self.once(request), patience)

    async def persist(
        self, attempt: Callable[[], Awaitable[T]], patience: float | None = None
    ) -> T:
        """Repeats `attempt` for as long as it fails for want of a daemon."""
        return await Retry(self.home, patience).until(attempt)

    async def hang_up(self) -> None:
        for reply in self.replies.copy():
            await reply.hang_up()


class Retry:
    """The attempts at one request.

    With no `patience`, it waits only for a daemon that it has seen go away. With one, it also waits
    that many seconds for a daemon that is not running. With `FOR_EVER`, a failed start is retried.
    """

    def __init__(self, home: Home, patience: float | None = None) -> None:
        self._home = home
        self._patience = patience
        self._attempt_began = self._outage_began = time.monotonic()

    async def until(self, attempt: Callable[[], Awaitable[T]]) -> T:
        while True:
            try:
                return await attempt()
            except Error as error:
                await self.after(error)

    async def after(self, error: Error) -> None:
        """Returns when it is time for the next attempt, or raises `error` if none can help."""
        now = time.monotonic()
        if now - self._attempt_began > WORKED:
            self._outage_began = now
        waits_for_a_start = error.code == "cannot_start" and self._patience == FOR_EVER
        if error.code in ("lost", "shut_down"):
            self._patience = self._patience or PATIENCE
        elif error.code != "no_daemon" and not waits_for_a_start:
            raise error
        outage = now - self._outage_began
        if self._patience is None or outage > self._patience:
            raise error
        await asyncio.sleep(min(outage / 4, 0.2 if outage < PATIENCE else 2))
        if self._home.is_gone():
            raise Error("directory_gone", f"the state directory {self._home.directory} is gone")
        self._attempt_began = time.monotonic()


class Reply:
    """A reply that is being read. Each has its own connection, since closing one ends a claim."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._transport = system.transport(daemon.home.socket, NO_TLS)
        self._chunks: AsyncIterator[bytes]
        self._buffer = bytearray()
        self.headers = httpx.Headers()

    async def begin(self, request: Request) -> None:
        self._daemon.replies.add(self)
        home, built = self._daemon.home, request.build()
        try:
            try:
                response = await self._transport.handle_async_request(built)
            except httpx.ConnectError:
                if not (home.autostart and request.may_start_daemon):
                    why = f"no daemon runs in {home.directory}; start one with `outlast serve`"
                    raise Error("no_daemon", why) from None
                await home.start()
                response = await self._transport.handle_async_request(built)
        except httpx.TransportError as error:
            raise lost(str(error) or "it hung up") from error
        self._chunks, self.headers = response.aiter_raw(), response.headers
        if response.status_code != 200:
            raise _refusal(response.status_code, await self.rest())

    async def _next_chunk(self) -> bytes | None:
        try:
            return await anext(self._chunks, None)
        except httpx.TransportError as error:
            raise lost(str(error) or "it hung up") from error

    async def _fill(self) -> bool:
        chunk = await self._daemon.io.run(self._next_chunk())
        self._buffer += chunk or b""
        return chunk is not None

    async def line(self) -> bytes | None:
        """The next line, or `None` at the end."""
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            searched = len(self._buffer)
            if not await self._fill():
                return None
        return await self.take(end + 1)

    async def take(self, count: int) -> bytes:
        while len(self._buffer) < count:
            if not await self._fill():
                raise lost("its reply was cut short")
        taken = bytes(self._buffer[:count])
        del self._buffer[:count]
        return taken

    async def rest(self) -> bytes:
        while await self._fill():
            pass
        return await self.take(len(self._buffer))

    def close(self) -> None:
        """Closes the connection without waiting, so a task that is being cancelled can do it."""
        self._daemon.io.chore(self.hang_up())

    async def hang_up(self) -> None:
        await self._transport.aclose()
        self._daemon.replies.discard(self)


def _refusal(status: int, body: bytes) -> Error:
    try:
        failure = json.loads(body)["error"]
        return Error(failure["code"], failure["message"])
    except (ValueError, LookupError, TypeError):
        return Error("invalid", f"the daemon answered {status}: {body[:200]!r}")
