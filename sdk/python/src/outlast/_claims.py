"""Streamed answers, and their claims on notices.

When an answer reports a job's ending, the daemon holds that job's notice back for as long as the
answer's connection is open. Acknowledging removes the notice. If the connection closes first, the
session gets the notice after all.
"""

import json
from dataclasses import dataclass
from typing import Any

from ._daemon import Daemon, Reply, Request, post
from ._errors import Error, lost


@dataclass
class Held:
    """An answer whose connection is still open, and the ids of the notices that it holds back."""

    value: Any
    withheld: list[str]
    daemon: Daemon
    session: str
    reply: Reply

    async def ack(self) -> None:
        # Acknowledge before closing. Otherwise another reader could get the notices in between.
        try:
            if self.withheld:
                acks = post("sessions", self.session, "acks", body={"ids": self.withheld})
                await self.daemon.fetch(acks)
        finally:
            self.release()

    def settle(self) -> Any:
        """Gives the answer, and acknowledges in the background.

        It awaits nothing, so a cancellation cannot leave a notice acknowledged whose answer the
        caller never got.
        """
        self.daemon.io.chore(self.ack())
        return self.value

    def release(self) -> None:
        """Closes the connection, so that unacknowledged notices are offered again."""
        self.reply.close()


async def hold(
    daemon: Daemon, session: str, request: Request, patience: float | None = None
) -> Held:
    """Makes a request that has a streamed answer, and is safe to repeat."""

    async def attempt() -> Held:
        return await answer(daemon, session, await daemon.open(request))

    return await daemon.persist(attempt, patience)


async def answer(daemon: Daemon, session: str, reply: Reply) -> Held:
    parsed = await frame(reply, "answer")
    return Held(parsed["value"], parsed["withheld"], daemon, session, reply)


async def frame(reply: Reply, kind: str) -> Any:
    """Reads on to the line of this kind. If there is none, it closes the reply."""
    try:
        while line := await reply.line():
            parsed = json.loads(line)
            if kind in parsed:
                return parsed[kind]
            if "error" in parsed:
                raise Error(parsed["error"]["code"], parsed["error"]["message"])
        raise lost("its reply ended without an answer")
    except BaseException:
        reply.close()
        raise
