"""One run of the program's own work, and the job that it has or may come to have.

The work is a task on its caller's loop. The job is handled on the I/O thread by `_track`, which
starts at once or when the work has proved slow. The two sides meet in three places: `_tell` answers
the caller, `_stop` cancels the work, and `_finish` passes the work's ending to the I/O thread.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import secrets
import threading
import time
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from . import _calls, wire
from ._claims import Held
from ._daemon import Daemon, post
from ._errors import Error, closed, log
from ._json import Ending
from ._lease import Lease
from ._options import duration
from ._outbox import Outbox
from ._outcome import Outcome, is_final, outcome_of
from ._threads import join, post_to, resolve


class Answer(NamedTuple):
    """What the run's caller gets."""

    ending: Ending | None = None
    """How the work ended. There is none if it goes on, or if a notice will report it."""
    outcome: Outcome | None = None
    """The job as the daemon sees it. There is none if the work never got a job."""
    failure: BaseException | None = None
    """Why the job was refused or lost."""


class Tracking:
    """The state that a run gains when it starts to become a job."""

    done: concurrent.futures.Future[None]
    """The end of `Run._track`."""

    def __init__(self) -> None:
        self.lease: concurrent.futures.Future[Lease | None] = concurrent.futures.Future()
        """It gives `None` if the work must not run, as when its key belongs to an earlier job."""
        self.has_ended = asyncio.Event()
        self.is_detached = False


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
        self.outbox = Outbox()
        self.is_stop_requested = False
        self.is_blocking = False
        self.ending: Ending | None = None
        self._describe = describe
        self._parent = parent
        self._loop = asyncio.get_running_loop()
        self._answer: asyncio.Future[Answer] = self._loop.create_future()
        self._task: asyncio.Task[None] | None = None
        self._is_under_way = False
        self._began: float | None = None
        # The work can end on its loop just as the timer registers it. Under this lock, either the
        # registration sees the ending and does not start, or the ending sees the registration.
        self._lock = threading.Lock()
        self._tracking: Tracking | None = None

    # On the caller's loop

    async def perform(self, work: Callable[[], Awaitable[Any]], register_first: bool) -> Answer:
        """Runs the work, and returns when it has ended or has moved to the background."""
        try:
            if register_first:
                if await join(self._start_tracking().lease) is None:
                    return await self._answer
            else:
                self._began = time.monotonic()
            self._task = self._loop.create_task(self._work(work))
            return await self._answer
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
            self.ending, tracking = ending, self._tracking
        if tracking is None:
            resolve(self._answer, Answer(ending))
        else:
            self.daemon.io.hold_open(tracking.done)
            self.daemon.io.post(tracking.has_ended.set)

    def _abandon(self) -> None:
        """Stops the work because its caller was cancelled, unless it is in the background."""
        self._answer.cancel()
        tracking = self._tracking
        if tracking is not None and tracking.is_detached:
            return
        self._stop()
        if self._task is None:
            self._finish(Ending(None, asyncio.CancelledError()))
        if tracking is not None:
            self.daemon.io.chore(self._cancel_job(tracking))

    def _stop(self) -> None:
        if not self.is_stop_requested:
            self.is_stop_requested = True
            # A task that is cancelled before its first step never reports its ending, so `_work`
            # checks the flag instead. Cancelling a task that waits for a thread would confirm the
            # stop while the thread still runs.
            if self._task is not None and self._is_under_way and not self.is_blocking:
                self._task.cancel()

    # On any thread

    def register(self) -> None:
        """Makes a job of the work, unless it has one or has ended."""
        with contextlib.suppress(Error):
            self._start_tracking()

    async def lease(self) -> Lease:
        lease = await join(self._start_tracking().lease)
        if lease is None:
            raise Error("conflict", "the work has no job")
        return lease

    def _start_tracking(self) -> Tracking:
        with self._lock:
            if self.ending is not None:
                raise Error("conflict", "the work has ended")
            if self._tracking is None:
                self._tracking = tracking = Tracking()
                tracking.done = self.daemon.io.start(self._track(tracking))
                tracking.done.add_done_callback(lambda _: self._on_tracking_done(tracking))
            return self._tracking

    def _on_tracking_done(self, tracking: Tracking) -> None:
        """If `_track` failed or its client was closed, wakes everyone who waits for it."""
        error = closed() if tracking.done.cancelled() else tracking.done.exception()
        if error is not None:
            if not tracking.lease.done():
                tracking.lease.set_exception(error)
            if tracking.is_detached and not (isinstance(error, Error) and error.code == "closed"):
                log.warning("lost a job: %s", error)
            self._tell(Answer(failure=error))
            post_to(self._loop, self._stop)

    # On the I/O thread

    async def _track(self, tracking: Tracking) -> None:
        try:
            registered = await self._register()
        except Error as error:
            if self._began is None or error.code == "denied":
                raise
            # The work has begun and no rule forbids it, so it goes on as it would without Outlast.
            log.warning("slow work stays in the foreground, since it got no job: %s", error)
            tracking.lease.set_exception(error)
            await tracking.has_ended.wait()
            self._tell(Answer(self.ending))
            return
        job, token = registered["job"], registered["token"]
        if token is None:
            tracking.lease.set_result(None)
            await self._follow(job, registered["text"])
            return

        def on_reply(job: wire.Job, text: str) -> None:
            if job["state"] == "stopping":
                post_to(self._loop, self._stop)
            if job["background"] and text and not tracking.is_detached:
                tracking.is_detached = True
                self._tell(Answer(outcome=outcome_of({**job, "text": text})))

        lease = Lease(self.daemon, job, token, self.outbox, lambda it: on_reply(it, it["text"]))
        tracking.lease.set_result(lease)
        on_reply(job, registered["text"])
        try:
            await self._hold(lease, tracking)
        except Error as error:
            if error.code != "conflict":
                raise
            # The job has ended without us, so the work's result is no longer wanted.
            post_to(self._loop, self._stop)
            if not tracking.is_detached:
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

    async def _hold(self, lease: Lease, tracking: Tracking) -> None:
        """Renews the lease until the work has ended, then ends the job."""
        watch, report = asyncio.create_task(lease.watch()), asyncio.create_task(lease.report())
        ended = asyncio.create_task(tracking.has_ended.wait())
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
            if error.code == "conflict" or tracking.is_detached:
                raise
            log.warning("cannot end %s: %s", lease.job["id"], error)
            self._tell(Answer(self.ending, failure=error))
            return
        # The job may have moved just before its work ended. Its notice then has the result, so the
        # caller must not get it too.
        is_notice_due = held.value["background"] and not held.withheld
        self._tell(Answer(None if is_notice_due else self.ending, outcome_of(held.value)), held)

    async def _follow(self, job: wire.Job, text: str) -> None:
        """Answers the caller about a job whose work this run does not, or no longer, perform."""
        post_to(self._loop, self._stop)
        # If a background job has ended, wait for it anyway: that takes its notice out of the inbox.
        if text and not (job["background"] and is_final(job["state"])):
            self._tell(Answer(outcome=outcome_of({**job, "text": text})))
            return
        held = await _calls.wait(self.daemon, self.session, job["id"], detached=True)
        self._tell(Answer(outcome=outcome_of(held.value)), held)

    async def _cancel_job(self, tracking: Tracking) -> None:
        try:
            lease = await join(tracking.lease)
        except Error:
            return  # There is no job.
        if lease is not None and not lease.job["background"]:
            await _calls.cancel(self.daemon, self.session, lease.job["id"])

    def _tell(self, answer: Answer, held: Held | None = None) -> None:
        """Answers the caller. If it has left or has been answered, a notice reports the ending."""

        def deliver() -> None:
            is_heard = not self._answer.done()
            resolve(self._answer, answer)
            if held is None:
                return
            # A caller that cancelled the work needs no notice that it was cancelled.
            is_own_stop = self._answer.cancelled() and held.value["state"] == "cancelled"
            if is_heard or is_own_stop:
                held.settle()
            else:
                held.release()

        if not post_to(self._loop, deliver) and held is not None:
            held.release()
