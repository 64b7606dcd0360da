"""The client's I/O thread, and ways to pass results between it and the callers' loops."""

import asyncio
import concurrent.futures
import contextvars
import sys
import threading
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from ._errors import Error, closed, log

T = TypeVar("T")

# How many seconds a closing client gives its last endings and acknowledgements.
LAST_CHORES = 5


class IoThread:
    """An event loop that does all of a client's I/O, so that no work can hold up a lease."""

    def __init__(self) -> None:
        if sys.platform == "win32":
            # Only this kind can use a named pipe, and a program may have made another the default.
            self.loop = asyncio.ProactorEventLoop()
        else:
            self.loop = asyncio.new_event_loop()
        self._chores: set[concurrent.futures.Future[Any]] = set()
        self._lock = threading.Lock()
        self._is_closed = False
        threading.Thread(target=self._serve, name="outlast", daemon=True).start()

    def _serve(self) -> None:
        try:
            self.loop.run_forever()
            self.loop.run_until_complete(self.loop.shutdown_asyncgens())
        finally:
            self.loop.close()

    def start(self, steps: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
        """Starts `steps` on this thread."""
        with self._lock:
            if not self._is_closed:
                # A copy of the caller's context would keep its context variables alive.
                return contextvars.Context().run(asyncio.run_coroutine_threadsafe, steps, self.loop)
        steps.close()
        refused: concurrent.futures.Future[T] = concurrent.futures.Future()
        refused.set_exception(closed())
        return refused

    async def run(self, steps: Coroutine[Any, Any, T]) -> T:
        """Runs `steps` on this thread, for a caller on any loop. A cancellation is passed on."""
        if asyncio.get_running_loop() is self.loop:
            return await steps
        future = self.start(steps)
        try:
            return await join(future)
        finally:
            future.cancel()

    def chore(self, steps: Coroutine[Any, Any, object]) -> None:
        """Starts steps that nobody awaits, and that a closing client should let finish."""
        future = self.start(steps)
        self.hold_open(future)
        future.add_done_callback(_log_failure)

    def hold_open(self, future: concurrent.futures.Future[Any]) -> None:
        """Makes a closing client wait for this."""
        self._chores.add(future)
        future.add_done_callback(self._chores.discard)

    def finish_chores(self) -> None:
        """Blocks until the chores are done, or `LAST_CHORES` has passed."""
        deadline = time.monotonic() + LAST_CHORES
        while (chores := self._chores.copy()) and (left := deadline - time.monotonic()) > 0:
            concurrent.futures.wait(chores, left)

    def post(self, callback: Callable[..., object], *args: object) -> None:
        """Calls `callback` on this thread, unless the client is closed."""
        post_to(self.loop, callback, *args)

    def close(self, last: Coroutine[Any, Any, None]) -> concurrent.futures.Future[None]:
        """Cancels all that runs here, runs `last`, and ends the thread."""

        async def wind_up() -> None:
            others = asyncio.all_tasks() - {asyncio.current_task()}
            while others:
                # Cancel repeatedly, since a library may swallow a cancellation while it cleans up.
                for task in others:
                    task.cancel()
                _, others = await asyncio.wait(others, timeout=0.1)
            await last

        with self._lock:
            self._is_closed = True
            future = asyncio.run_coroutine_threadsafe(wind_up(), self.loop)
        future.add_done_callback(lambda _: post_to(self.loop, self.loop.stop))
        return future


def _log_failure(chore: concurrent.futures.Future[Any]) -> None:
    error = None if chore.cancelled() else chore.exception()
    if error is not None and not (isinstance(error, Error) and error.code == "closed"):
        log.warning("a request to Outlast failed: %s", error)


async def join(future: concurrent.futures.Future[T]) -> T:
    """Awaits what the I/O thread does. That goes on if the caller is cancelled."""
    loop = asyncio.get_running_loop()
    done: asyncio.Future[None] = loop.create_future()
    future.add_done_callback(lambda _: post_to(loop, resolve, done, None))
    await done
    if future.cancelled():
        raise closed()
    return future.result()


def post_to(
    loop: asyncio.AbstractEventLoop, callback: Callable[..., object], *args: object
) -> bool:
    """Calls `callback` on `loop`. It gives `False` if that has been closed."""
    try:
        loop.call_soon_threadsafe(callback, *args)
    except RuntimeError:
        return False
    return True


def resolve(future: asyncio.Future[T], value: T) -> None:
    if not future.done():
        future.set_result(value)
