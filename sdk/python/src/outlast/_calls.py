"""Requests that launch a job or carry its ending: call, restart, wait and cancel."""

import asyncio
import concurrent.futures
import contextlib
import secrets
import time
from collections.abc import Mapping
from typing import Any

from . import wire
from ._claims import Held, answer, frame, hold
from ._daemon import Daemon, Reply, Request, Retry, get, post
from ._errors import Error
from ._home import system
from ._options import duration
from ._outcome import Outcome, outcome_of
from ._threads import join


async def call(daemon: Daemon, session: str, body: dict[str, Any]) -> Outcome:
    if "key" not in body:
        body["retry_key"] = secrets.token_hex(16)
    request = post(
        "sessions", session, "calls", body=body | {"caller": system.caller()}, stream=True
    )
    # A cancellation must not cut the launch short, or there could be a job with no known id.
    launch = daemon.io.start(daemon.persist(lambda: _launch(daemon, request)))
    try:
        job, reply = await join(launch)
        held = await _settle(daemon, session, request, job, reply)
    except asyncio.CancelledError:
        daemon.io.chore(_abandon(daemon, session, launch))
        raise
    return outcome_of(held.hand_on())


async def _launch(daemon: Daemon, request: Request) -> tuple[wire.Job, Reply]:
    reply = await daemon.open(request)
    return await frame(reply, "launched"), reply


async def _settle(daemon: Daemon, session: str, call: Request, job: wire.Job, reply: Reply) -> Held:
    retry = Retry(daemon.home)
    while True:
        try:
            return await answer(daemon, session, reply)
        except Error as error:
            await retry.after(error)
        reply = await retry.until(lambda: _rejoin(daemon, call, job))


async def _rejoin(daemon: Daemon, call: Request, job: wire.Job) -> Reply:
    # The key brings the same job back to the foreground. In a store that has never seen the job,
    # the key would run it a second time.
    await daemon.once(get("jobs", job["id"]))
    return await daemon.open(call)


async def _abandon(
    daemon: Daemon, session: str, launch: concurrent.futures.Future[tuple[wire.Job, Reply]]
) -> None:
    try:
        job, reply = await join(launch)
    except Error:
        return  # Nothing was launched.
    with contextlib.closing(reply):
        if not job["background"]:
            await cancel(daemon, session, job["id"])


async def wait(
    daemon: Daemon, session: str, job: str, seconds: float | None = None, **until: bool
) -> Held:
    """Waits for the job's end. `until` may add `ready` or `detached`, which end the wait sooner."""
    query: dict[str, str | bool | None] = {"session": session, "stream": True, **until}
    began = time.monotonic()

    async def attempt() -> Held:
        left = None if seconds is None else duration(max(0, began + seconds - time.monotonic()))
        request = Request("POST", ("jobs", job, "wait"), query | {"timeout": left})
        return await answer(daemon, session, await daemon.open(request))

    return await daemon.persist(attempt)


async def cancel(daemon: Daemon, session: str, job: str) -> wire.Cancelled:
    held = await hold(daemon, session, post("jobs", job, "cancel", session=session, stream=True))
    cancelled: wire.Cancelled = held.hand_on()
    return cancelled


async def restart(
    daemon: Daemon, session: str, job: str, env: Mapping[str, str], wait_ready: bool
) -> wire.Job:
    body = {
        "session": session,
        "env": dict(env),
        "wait_ready": wait_ready,
        "retry_key": secrets.token_hex(16),
        "caller": system.caller(),
    }
    # A name passes to the new job, so a retry must use the id.
    old = await daemon.fetch(get("jobs", job, session=session))
    new: wire.Job = await daemon.fetch(post("jobs", old["id"], "restart", body=body))
    return new
