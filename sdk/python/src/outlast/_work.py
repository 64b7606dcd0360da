"""The program's own work: spawning it, wrapping it, and what it can do while it runs."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import Any

from . import _calls
from ._blocking import in_thread
from ._daemon import Daemon
from ._json import argument
from ._options import CallOptions, SpawnOptions, fields
from ._outcome import Outcome
from ._quick import QuickWork
from ._run import Answer, Run
from ._typing import Unpack

_current: contextvars.ContextVar[Context | None] = contextvars.ContextVar("outlast", default=None)


def context() -> Context:
    """The context of the spawned or wrapped function that is running."""
    if (current := _current.get()) is None:
        raise RuntimeError("outlast.context() works only inside spawned or wrapped work")
    return current


class Context:
    """What running work can do with its job. Methods that are not async work on any thread."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def progress(
        self, message: str | None = None, *, done: float | None = None, total: float | None = None
    ) -> None:
        """Says how far the work has come."""
        self._run.outbox.set_progress(message, done, total)

    def write(self, text: str) -> None:
        """Adds to the job's output."""
        self._run.outbox.write(text)

    @property
    def is_stop_requested(self) -> bool:
        """Whether the work has been asked to stop. Async work is also cancelled."""
        return self._run.is_stop_requested

    def raise_if_stop_requested(self) -> None:
        """Raises `CancelledError` after a stop request. A thread cannot be cancelled otherwise."""
        if self._run.is_stop_requested:
            raise asyncio.CancelledError

    @contextlib.contextmanager
    def pause(self) -> Iterator[None]:
        """Stops the job's clocks inside a `with` block, while the work itself asks a person."""
        self._run.outbox.count_pause(1)
        try:
            yield
        finally:
            self._run.outbox.count_pause(-1)

    async def ask(self, prompt: str, schema: object = None) -> Any:
        """Asks a person. The answer is `"allow"`, `"deny"` or a value, which you must check."""
        lease = await self._run.lease()
        return await self._run.daemon.io.run(lease.ask(prompt, schema))

    async def call(
        self, tool: str, input: object = None, **options: Unpack[CallOptions]
    ) -> Outcome:
        """Makes a nested call, which has no notice and is stopped when this job ends."""
        body = {"tool": tool, "input": input, **fields(options, CallOptions)}
        body["parent"] = (await self._run.lease()).job["id"]
        return await _calls.call(self._run.daemon, self._run.session, body)

    async def spawn(
        self, tool: str, work: Callable[[Context], Any], **options: Unpack[SpawnOptions]
    ) -> Outcome:
        """As `Session.spawn`, nested in this job."""
        return await spawn(self._run.daemon, self._run.session, tool, work, options, self._run)


async def spawn(
    daemon: Daemon,
    session: str,
    tool: str,
    work: Callable[[Context], Any],
    options: SpawnOptions,
    parent: Run | None = None,
) -> Outcome:
    body = {"tool": tool, **fields(options, SpawnOptions)}
    run = Run(daemon, session, lambda: body, parent)
    steps = _steps(run, functools.partial(work, Context(run)), _is_async(work))
    answer = await run.perform(steps, register_first=True)
    if answer.failure is not None:
        raise answer.failure
    assert answer.outcome is not None
    return answer.outcome


def wrap(
    daemon: Daemon,
    quick: QuickWork,
    session: str,
    function: Callable[..., Any],
    options: dict[str, Any],
) -> Callable[..., Coroutine[Any, Any, Any]]:
    tool = options.setdefault("tool", getattr(function, "__name__", type(function).__name__))
    per_call = {name: options.pop(name) for name in list(options) if callable(options[name])}
    is_async, is_background = _is_async(function), bool(options.get("background"))

    @functools.wraps(function)
    async def wrapped(*args: Any, **kwargs: Any) -> Any:
        body = options
        if per_call:
            body = options | {name: give(*args, **kwargs) for name, give in per_call.items()}
        register_first = is_background or body.get("key") is not None
        register_first = register_first or await quick.rules.register_first(tool)
        parent = None if is_background else _enclosing_run(daemon, session)
        run = Run(daemon, session, lambda: body | _input(function, args, kwargs), parent)
        steps = _steps(run, functools.partial(function, *args, **kwargs), is_async)
        if not register_first:
            quick.add(run)
        try:
            answer = await run.perform(steps, register_first)
        finally:
            quick.remove(run)
        return _value_of(answer)

    return wrapped


def _value_of(answer: Answer) -> Any:
    """What a wrapped function returns or raises."""
    ending, outcome, failure = answer
    # If the work was stopped, its caller gets text. A `CancelledError` would make the caller
    # believe that its own task had been cancelled.
    if outcome is not None and (ending is None or ending.is_cancelled):
        return outcome.text
    if ending is None:
        assert failure is not None
        raise failure
    if ending.error is not None:
        raise ending.error
    return ending.value


def _enclosing_run(daemon: Daemon, session: str) -> Run | None:
    """The work that makes this call, if any. A call nested in it never gives a placeholder."""
    run = current._run if (current := _current.get()) else None
    is_ours = run and run.ending is None and (run.daemon, run.session) == (daemon, session)
    return run if is_ours else None


def _steps(run: Run, function: Callable[[], Any], is_async: bool) -> Callable[[], Awaitable[Any]]:
    async def steps() -> Any:
        _current.set(Context(run))
        if is_async:
            return await function()
        run.is_blocking = True
        try:
            value = await in_thread(function)
        except asyncio.CancelledError:
            # The loop is shutting down, and this flag is the only way to tell the thread.
            run.is_stop_requested = True
            raise
        finally:
            run.is_blocking = False
        if not inspect.isawaitable(value):
            return value
        # A plain function, such as a lambda, has returned a coroutine.
        if run.is_stop_requested and (task := asyncio.current_task()):
            task.cancel()
        return await value

    return steps


def _is_async(function: Callable[..., Any]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def _input(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, Any]:
    try:
        named = inspect.signature(function).bind(*args, **kwargs).arguments
    except (TypeError, ValueError):
        named = {"args": args, **kwargs}
    return {"input": {name: argument(value) for name, value in named.items()}}
