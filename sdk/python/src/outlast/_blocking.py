"""Threads for blocking work. None of them keeps the program from exiting."""

import asyncio
import contextlib
import contextvars
import queue
import threading
from collections.abc import Callable
from typing import TypeVar

from ._threads import post_to, resolve

T = TypeVar("T")

# How many seconds a thread for blocking work waits for more.
IDLE = 10

# The inboxes of the threads that wait for blocking work.
_idle: list[queue.SimpleQueue[Callable[[], Callable[[], object]]]] = []


async def in_thread(function: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but it never runs out of threads or holds up an exit."""
    loop, context = asyncio.get_running_loop(), contextvars.copy_context()
    done: asyncio.Future[T | _Raised] = loop.create_future()

    def work() -> Callable[[], object]:
        ending: T | _Raised
        try:
            ending = context.run(function)
        except BaseException as error:
            ending = _Raised(error)
        return lambda: post_to(loop, resolve, done, ending)

    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = queue.SimpleQueue()
        threading.Thread(target=_work_off, args=[inbox], name="outlast-work", daemon=True).start()
    inbox.put(work)
    ending = await done
    if isinstance(ending, _Raised):
        raise ending.error
    return ending


class _Raised:
    def __init__(self, error: BaseException) -> None:
        self.error = error


def _work_off(inbox: queue.SimpleQueue[Callable[[], Callable[[], object]]]) -> None:
    while True:
        try:
            work = inbox.get(timeout=IDLE)
        except queue.Empty:
            # If the inbox is not listed, a caller has just taken it and work is on its way.
            with contextlib.suppress(ValueError):
                _idle.remove(inbox)
                return
            continue
        report = work()
        # List the thread as idle before waking the caller, so that its next call can reuse it.
        _idle.append(inbox)
        report()
        del work, report
