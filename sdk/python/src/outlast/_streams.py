"""Notices, logs and events. Each goes on where it was when the daemon comes back."""

import codecs
import contextlib
import functools
import json
from collections.abc import AsyncGenerator

from . import wire
from ._claims import Held, hold
from ._daemon import FOR_EVER, LONG_POLL, Daemon, Reply, Request, Retry, get, post
from ._errors import Error, lost


class Batch:
    """Notices to pass on together. Nobody else is offered them while you hold the batch."""

    def __init__(self, held: Held, notices: list[wire.Notice], text: str) -> None:
        self._held = held
        self.notices = notices
        self.text = text
        """The notices as one message for a model."""

    @property
    def ids(self) -> list[str]:
        return [notice["id"] for notice in self.notices]

    @property
    def wakes(self) -> bool:
        """Whether any of the notices should start a turn."""
        return any(notice["wake"] for notice in self.notices)

    def release(self) -> None:
        """Gives the notices back unacknowledged, so that they are offered again."""
        self._held.release()

    async def ack(self) -> None:
        """Takes the notices out of the inbox. Call it once they are safely passed on."""
        await self._held.ack()


async def pending(daemon: Daemon, session: str) -> Batch | None:
    held = await hold(daemon, session, post("sessions", session, "claims"))
    if not held.value:
        held.release()
        return None
    return Batch(held, held.value, "\n".join(notice["text"] for notice in held.value))


async def notices(
    daemon: Daemon, session: str, wanted: str, stay: bool
) -> AsyncGenerator[Batch, None]:
    request = get(
        "sessions", session, "outlook", wait=LONG_POLL, wanted=wanted, stay=stay, stream=True
    )
    # A daemon that cannot start at all is an error. One that has gone away is waited for.
    await daemon.fetch(get("status"))
    while True:
        held = await hold(daemon, session, request, FOR_EVER)
        try:
            if held.value["state"] == "never":
                return
            if held.value["notices"]:
                yield Batch(held, held.value["notices"], held.value["text"])
        finally:
            held.release()


async def logs(daemon: Daemon, session: str, job: str, follow: bool) -> AsyncGenerator[str, None]:
    # By its id, since a name may come to mean another job.
    job = (await daemon.fetch(get("jobs", job, session=session)))["id"]
    decoder, offset = codecs.getincrementaldecoder("utf-8")("replace"), 0
    retry = Retry(daemon.home)
    while True:
        request = get("jobs", job, "log", offset=offset, follow=follow, framed=True)
        try:
            with contextlib.closing(await daemon.open(request)) as reply:
                while head := await reply.line():
                    start, length = map(int, head.split())
                    data = await reply.take(length)
                    if start > offset:
                        gap = f"\n[outlast: {start - offset} bytes of output were dropped here]\n"
                        data = gap.encode() + data
                    offset = start + length
                    if text := decoder.decode(data):
                        yield text
            break
        except Error as error:
            await retry.after(error)
    if text := decoder.decode(b"", final=True):
        yield text


async def events(daemon: Daemon, reply: Reply) -> AsyncGenerator[wire.Event, None]:
    """`reply` is the subscription that the caller has opened."""
    last: str | None = None
    retry = Retry(daemon.home, FOR_EVER)
    while True:
        with contextlib.closing(reply):
            try:
                event: dict[str, str] = {}
                while line := await reply.line():
                    name, _, value = line.decode().rstrip("\r\n").partition(":")
                    if name:
                        event[name] = value.removeprefix(" ")
                    elif "data" in event:
                        last = event.get("id", last)
                        yield json.loads(event.pop("data"))
                raise lost("it ended the events")
            except Error as error:
                await retry.after(error)
        resume = Request("GET", ("events",), headers={"last-event-id": last} if last else {})
        reply = await retry.until(functools.partial(daemon.open, resume))
        if last is None:
            # With no id to go on from, the daemon cannot know that there was a gap.
            try:
                yield {"type": "missed"}
            except BaseException:
                reply.close()
                raise
