"""The requests about jobs that take several steps: call, wait, cancel, restart and list."""

import asyncio
import concurrent.futures
import contextlib
import functools
import json
import os
import secrets
import time
from collections.abc import Mapping
from pathlib import Path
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
    # The launch goes on if the caller is cancelled, since cancelling the job needs its id.
    launch = daemon.io.start(daemon.persist(lambda: _launch(daemon, request)))
    try:
        job, reply = await join(launch)
        held = await _await_answer(daemon, session, request, job, reply)
    except asyncio.CancelledError:
        daemon.io.chore(_abandon(daemon, session, launch))
        raise
    return outcome_of(held.settle())


async def _launch(daemon: Daemon, request: Request) -> tuple[wire.Job, Reply]:
    reply = await daemon.open(request)
    return await frame(reply, "launched"), reply


async def _await_answer(
    daemon: Daemon, session: str, call: Request, job: wire.Job, reply: Reply
) -> Held:
    retry = Retry(daemon.home)
    while True:
        try:
            return await answer(daemon, session, reply)
        except Error as error:
            await retry.after(error)
        reply = await retry.until(lambda: _rejoin(daemon, call, job))


async def _rejoin(daemon: Daemon, call: Request, job: wire.Job) -> Reply:
    # Repeating the call with its key brings the same job back to the foreground. If the state
    # directory was replaced, the repeat would run the tool again, so first check for the job.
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
    cancelled: wire.Cancelled = held.settle()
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
    # The new job takes over the old one's name, so a retry by name would restart the new job.
    old = await daemon.fetch(get("jobs", job, session=session))
    new: wire.Job = await daemon.fetch(post("jobs", old["id"], "restart", body=body))
    return new


async def list_jobs(
    daemon: Daemon, session: str | None, all: bool, project: str | os.PathLike[str] | None
) -> list[wire.Job]:
    root = None if project is None else str(Path(project).absolute())

    async def page(after: str | None) -> tuple[list[wire.Job], str | None]:
        request = get("jobs", session=session, all=all, project=root, after=after)
        with contextlib.closing(await daemon.open(request)) as reply:
            return json.loads(await reply.rest()), reply.headers.get("outlast-next")

    jobs, after = await daemon.persist(functools.partial(page, None))
    while after is not None:
        more, after = await daemon.persist(functools.partial(page, after))
        jobs += more
    return jobs
