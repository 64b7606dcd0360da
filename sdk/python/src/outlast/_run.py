"""One run of the program's own work, and the job that it has or may come to have.

The work is a task on its caller's loop. All that concerns the job happens on the I/O thread, in
`_keep`, which starts at once or when the work has proved slow. The two sides meet in three places:
`_tell` answers the caller, `_stop` cancels the work, and `_finish` carries the work's ending over.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import secrets
import threading
import time
from collections.abc import Awaitable, Callable
from typing import Any

from . import _calls, wire
from ._claims import Held
from ._daemon import Daemon, post
from ._errors import Error, closed, log
from ._json import Ending
from ._lease import Lease, News
from ._options import duration
from ._outcome import Outcome, is_final, outcome_of
from ._threads import join, post_to, resolve

Told = tuple[Ending | None, Outcome | BaseException | None]


class Run:
    """`describe` gives the fields of the registration. It is called only if there is one."""

    def __init__(
        self,
        daemon: Daemon,
        session: str,
        describe: Callable[[], dict[str, Any]],
        parent: Run | None,
    ) -> None:
        self.daemon = daemon
        self.session = session
        self.news = News()
        self.is_stop_requested = False
        self.is_blocking = False
        self.ending: Ending | None = None
        self._describe = describe
        self._parent = parent
        self._loop = asyncio.get_running_loop()
        self._told: asyncio.Future[Told] = self._loop.create_future()
        self._task: asyncio.Task[None] | None = None
        self._is_under_way = False
        self._began: float | None = None
        # Decides the race between the work's ending and its registration.
        self._lock = threading.Lock()
        self._keeping: Keeping | None = None

    # On the caller's loop

    async def perform(self, work: Callable[[], Awaitable[Any]], register_first: bool) -> Told:
        """Gives how the work ended, unless that is for a notice to tell, and the daemon's word.

        Work that ended before it became a job has no word from the daemon. If the job was lost,
        the word is the error.
        """
        try:
            if register_first:
                if await join(self._keeper().lease) is None:
                    return await self._told
            else:
                self._began = time.monotonic()
            self._task = self._loop.create_task(self._work(work))
            return await self._told
        except asyncio.CancelledError:
            self._abandon()
            raise

    async def _work(self, work: Callable[[], Awaitable[Any]]) -> None:
        self._is_under_way = True
        try:
            if self.is_stop_requested:
                raise asyncio.CancelledError
            self._finish(Ending(await work(), None))
        except BaseException as error:
            self._finish(Ending(None, error))
            if not isinstance(error, Exception):
                raise

    def _finish(self, ending: Ending) -> None:
        with self._lock:
            self.ending, keeping = ending, self._keeping
        if keeping is None:
            resolve(self._told, (ending, None))
        else:
            self.daemon.io.hold_open(keeping.done)
            self.daemon.io.post(keeping.has_ended.set)

    def _abandon(self) -> None:
        """The caller was cancelled."""
        self._told.cancel()
        keeping = self._keeping
        if keeping is not None and keeping.is_detached:
            return  # The job has its own life by now, and a notice will tell its ending.
        self._stop()
        if self._task is None:
            self._finish(Ending(None, asyncio.CancelledError()))
        if keeping is not None:
            self.daemon.io.chore(self._cancel_job(keeping))

    def _stop(self) -> None:
        if not self.is_stop_requested:
            self.is_stop_requested = True
            # A task that is cancelled before its first step would never report its ending. A thread
            # cannot be cancelled, and the stop must not be confirmed while it runs.
            if self._task is not None and self._is_under_way and not self.is_blocking:
                self._task.cancel()

    # On any thread

    def register(self) -> None:
        """Makes a job of the work, unless it has one or has ended."""
        with contextlib.suppress(Error):
            self._keeper()

    async def lease(self) -> Lease:
        lease = await join(self._keeper().lease)
        if lease is None:
            raise Error("conflict", "the work has no job")
        return lease

    def _keeper(self) -> Keeping:
        with self._lock:
            if self.ending is not None:
                raise Error("conflict", "the work has ended")
            if self._keeping is None:
                self._keeping = keeping = Keeping()
                keeping.done = self.daemon.io.start(self._keep(keeping))
                keeping.done.add_done_callback(lambda _: self._on_keeper_done(keeping))
            return self._keeping

    def _on_keeper_done(self, keeping: Keeping) -> None:
        """However the keeper ends, even with its client, nobody is left waiting for it."""
        error = closed() if keeping.done.cancelled() else keeping.done.exception()
        if error is not None:
            if not keeping.lease.done():
                keeping.lease.set_exception(error)
            if keeping.is_detached and not (isinstance(error, Error) and error.code == "closed"):
                log.warning("lost a job: %s", error)
            self._tell(None, error)
            post_to(self._loop, self._stop)

    # On the I/O thread

    async def _keep(self, keeping: Keeping) -> None:
        try:
            registered = await self._register()
        except Error as error:
            if self._began is None or error.code == "denied":
                raise
            # The work is under way and may run, so it goes on as it would without Outlast.
            log.warning("slow work stays in the foreground, since it got no job: %s", error)
            keeping.lease.set_exception(error)
            await keeping.has_ended.wait()
            self._tell(self.ending, None)
            return
        job, token = registered["job"], registered["token"]
        if token is None:
            keeping.lease.set_result(None)
            await self._follow(job, registered["text"])
            return

        def heed(job: wire.Job, text: str) -> None:
            if job["state"] == "stopping":
                post_to(self._loop, self._stop)
            if job["background"] and text and not keeping.is_detached:
                keeping.is_detached = True
                self._tell(None, outcome_of({**job, "text": text}))

        lease = Lease(self.daemon, job, token, self.news, lambda it: heed(it, it["text"]))
        keeping.lease.set_result(lease)
        heed(job, registered["text"])
        try:
            await self._hold(lease, keeping)
        except Error as error:
            if error.code != "conflict":
                raise
            # The lease is over. What the work gives from now on is told to nobody.
            post_to(self._loop, self._stop)
            if not keeping.is_detached:
                await self._follow(job, "")

    async def _register(self) -> wire.Registered:
        body = self._describe() | {"token": secrets.token_hex(16)}
        if self._parent is not None:
            body["parent"] = (await self._parent.lease()).job["id"]

        async def attempt() -> wire.Registered:
            if self._began is not None:
                body["elapsed"] = duration(time.monotonic() - self._began)
            request = post("sessions", self.session, "external", body=body)
            registered: wire.Registered = await self.daemon.once(request)
            return registered

        return await self.daemon.persist(attempt)

    async def _hold(self, lease: Lease, keeping: Keeping) -> None:
        """Renews the lease until the work has ended, then ends the job."""
        watch, report = asyncio.create_task(lease.watch()), asyncio.create_task(lease.report())
        ended = asyncio.create_task(keeping.has_ended.wait())
        try:
            done, _ = await asyncio.wait([watch, report, ended], return_when="FIRST_COMPLETED")
            for task in done:
                task.result()
        finally:
            for task in (watch, report, ended):
                task.cancel()
            await asyncio.gather(watch, report, ended, return_exceptions=True)
        assert self.ending is not None
        try:
            held = await lease.end(self.ending.fields())
        except Error as error:
            if error.code == "conflict" or keeping.is_detached:
                raise
            log.warning("cannot end %s: %s", lease.job["id"], error)
            self._tell(self.ending, error)
            return
        is_notice_due = held.value["background"] and not held.withheld
        self._tell(None if is_notice_due else self.ending, outcome_of(held.value), held)

    async def _follow(self, job: wire.Job, text: str) -> None:
        """Tells the caller of a job whose work is not, or no longer, this run's."""
        post_to(self._loop, self._stop)
        # The ending of a background job is collected by the wait, in place of its notice.
        if text and not (job["background"] and is_final(job["state"])):
            self._tell(None, outcome_of({**job, "text": text}))
            return
        held = await _calls.wait(self.daemon, self.session, job["id"], detached=True)
        self._tell(None, outcome_of(held.value), held)

    async def _cancel_job(self, keeping: Keeping) -> None:
        try:
            lease = await join(keeping.lease)
        except Error:
            return  # There is no job.
        if lease is not None and not lease.job["background"]:
            await _calls.cancel(self.daemon, self.session, lease.job["id"])

    def _tell(
        self, ending: Ending | None, word: Outcome | BaseException | None, held: Held | None = None
    ) -> None:
        """Answers the caller. If that has left or has had its answer, the claim lapses."""

        def deliver() -> None:
            is_heard = not self._told.done()
            resolve(self._told, (ending, word))
            if held is not None:
                # A caller that cancelled the work needs no notice that it was cancelled.
                is_own_stop = self._told.cancelled() and held.value["state"] == "cancelled"
                held.hand_on() if is_heard or is_own_stop else held.release()

        if not post_to(self._loop, deliver) and held is not None:
            held.release()


class Keeping:
    """What a run has once it is becoming a job."""

    done: concurrent.futures.Future[None]

    def __init__(self) -> None:
        self.lease: concurrent.futures.Future[Lease | None] = concurrent.futures.Future()
        self.has_ended = asyncio.Event()
        self.is_detached = False
