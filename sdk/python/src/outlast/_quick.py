"""Lets quick work run without a job, and gives it one if it proves slow."""

import contextlib
import dataclasses
import threading
import time
from collections.abc import Callable

from . import wire
from ._daemon import Daemon, get
from ._errors import Error, log
from ._run import Run

# Work that ends within this many seconds never becomes a job.
QUICK = 0.2


class QuickWork:
    """A client's wrapped calls that began without a job, and whose callers still wait."""

    def __init__(self, daemon: Daemon) -> None:
        self.rules = Rules(daemon)
        self._timer = Timer(daemon)
        self._runs: set[Run] = set()

    def add(self, run: Run) -> None:
        """Gives the run a job in `QUICK` seconds, unless it is removed first."""
        self._runs.add(run)
        self._timer.add(run.register)

    def remove(self, run: Run) -> None:
        self._runs.discard(run)
        self._timer.remove(run.register)

    async def register_all(self, session: str) -> None:
        """Gives each of the session's runs its job now."""
        for run in self._runs.copy():
            if run.session == session:
                # The work may have ended meanwhile. The run itself reports any other failure.
                with contextlib.suppress(Error):
                    await run.lease()


class Rules:
    """Which tools may need permission. A request that stays open keeps this up to date."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._known: wire.Rules | None = None
        self._is_watching = False

    async def register_first(self, tool: str) -> bool:
        rules = self._known or await self._daemon.io.run(self._fetch())
        return rules["register_first"] != (tool in rules["except"])

    async def _fetch(self) -> wire.Rules:
        rules: wire.Rules = await self._daemon.fetch(get("external", "rules"))
        if not self._is_watching:
            self._known, self._is_watching = rules, True
            self._watching = self._daemon.io.start(self._watch(rules))
        return rules

    async def _watch(self, rules: wire.Rules) -> None:
        try:
            while True:
                request = get("external", "rules", after=rules["revision"])
                request = dataclasses.replace(request, may_start_daemon=False)
                self._known = rules = await self._daemon.once(request)
        except Error as error:
            log.debug("the next wrapped call will ask for the rules again: %s", error)
        finally:
            self._known, self._is_watching = None, False


class Timer:
    """Calls each callback after `QUICK` seconds, on the I/O thread, which no work can block.

    Waking that thread for each call would cost more than the rest of a quick call. So one timer
    serves all calls, and the thread is woken only if that timer is not set.
    """

    def __init__(self, daemon: Daemon) -> None:
        self._io = daemon.io
        self._lock = threading.Lock()
        # In the order of their deadlines, since all are equally far off when they are added.
        self._deadlines: dict[Callable[[], None], float] = {}
        self._is_set = False

    def add(self, callback: Callable[[], None]) -> None:
        with self._lock:
            self._deadlines[callback] = time.monotonic() + QUICK
            was_set, self._is_set = self._is_set, True
        if not was_set:
            self._io.post(self._io.loop.call_later, QUICK, self._ring)

    def remove(self, callback: Callable[[], None]) -> None:
        with self._lock:
            self._deadlines.pop(callback, None)

    def _ring(self) -> None:
        with self._lock:
            now = time.monotonic()
            due = [callback for callback, at in self._deadlines.items() if at <= now]
            for callback in due:
                del self._deadlines[callback]
            self._is_set = bool(self._deadlines)
            if self._is_set:
                self._io.loop.call_later(next(iter(self._deadlines.values())) - now, self._ring)
        for callback in due:
            callback()
