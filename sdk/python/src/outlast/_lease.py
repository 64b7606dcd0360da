"""The requests of one external job: renewals, questions and its ending. They use the I/O thread."""

import asyncio
import secrets
from collections.abc import Callable
from typing import Any

from . import wire
from ._claims import Held, hold
from ._daemon import FOR_EVER, LONG_POLL, Daemon, Retry, post
from ._errors import Error, log
from ._outbox import PIECE, Outbox

# The seconds between two reports, so that work which writes often makes few requests.
REPORT_EVERY = 0.05


class Lease:
    """`on_reply` gets the job of every reply, since any reply may report a detach or a stop."""

    def __init__(
        self,
        daemon: Daemon,
        job: wire.Job,
        token: str,
        outbox: Outbox,
        on_reply: Callable[[wire.Renewed], None],
    ) -> None:
        self.job = job
        self._daemon = daemon
        self._token = token
        self._outbox = outbox
        self._on_reply = on_reply

    async def watch(self) -> None:
        """Keeps one renewal open. It ends only by an error, which means that the lease is over."""
        retry = Retry(self._daemon.home, FOR_EVER)
        while True:
            try:
                await self._renew(wait=LONG_POLL)
            except Error as error:
                await retry.after(error)
                # Send a report now. Its reply shows any change that the lost reply held, and it
                # gives a new daemon the progress and the pause, which are not stored.
                self._outbox.changed()

    async def report(self) -> None:
        """Passes on the work's news, for as long as there is a lease."""
        loop, has_news = asyncio.get_running_loop(), asyncio.Event()
        self._outbox.on_change = lambda: self._daemon.io.post(has_news.set)
        while True:
            if not self._outbox.has_news:
                await has_news.wait()
            has_news.clear()
            self._outbox.has_news = False
            due = loop.time() + REPORT_EVERY
            try:
                await self._send_news(FOR_EVER)
                while self._outbox.unsent >= PIECE // 2:
                    await self._send_news(FOR_EVER)
            except Error as error:
                if error.code == "conflict":
                    raise
                log.warning("cannot report on %s: %s", self.job["id"], error)
            if self._outbox.unsent:
                self._outbox.changed()
            await asyncio.sleep(due - loop.time())

    async def _send_news(self, patience: float | None) -> None:
        piece = self._outbox.piece()
        news = {"progress": self._outbox.progress, "paused": self._outbox.is_paused, **piece}
        try:
            await self._daemon.persist(lambda: self._renew(**news), patience)
        except Error as error:
            # Output that the daemon cannot store is dropped, or it would pile up here.
            if error.code == "storage":
                self._outbox.sent(piece)
            raise
        self._outbox.sent(piece)

    async def ask(self, prompt: str, schema: object) -> Any:
        question = {"id": secrets.token_hex(8), "prompt": prompt, "schema": schema}
        try:
            while True:
                renewed = await self._daemon.persist(
                    lambda: self._renew(ask=question, wait=LONG_POLL), FOR_EVER
                )
                if answered := renewed["answered"]:
                    return answered["value"]
                if renewed["ended_at"]:
                    raise Error("conflict", f"{self.job['id']} has ended, so it cannot ask")
        finally:
            self._daemon.io.chore(self._withdraw(question["id"]))

    async def _withdraw(self, question: object) -> None:
        try:
            await self._renew(withdraw=question)
        except Error as error:
            # The question has then gone with its daemon or its job.
            log.debug("cannot withdraw a question of %s: %s", self.job["id"], error)

    async def end(self, ending: dict[str, Any]) -> Held:
        # A background job's result can only arrive as a notice, so keep trying. A foreground
        # caller gets the result directly, and should not wait for a daemon for ever.
        patience = FOR_EVER if self.job["background"] else None
        while True:
            try:
                return await self._end(ending, patience)
            except Error as error:
                if error.code not in ("limit", "invalid") or "result" not in ending:
                    raise
                if "structured" in ending["result"]:
                    # The structured value repeats the text, so the text alone may fit.
                    ending = ending | {"result": {"text": ending["result"]["text"]}}
                else:
                    why = f"the work ran, but its result was refused: {error}"
                    ending = {"state": "failed", "error": why}

    async def _end(self, ending: dict[str, Any], patience: float | None) -> Held:
        while self._outbox.unsent > PIECE:
            try:
                await self._send_news(patience)
            except Error as error:
                if error.code != "storage":
                    raise
        body = {"token": self._token, **ending, **self._outbox.piece()}
        request = post("external", self.job["id"], "end", body=body, stream=True)
        return await hold(self._daemon, self.job["session"], request, patience)

    async def _renew(self, **fields: object) -> wire.Renewed:
        request = post("external", self.job["id"], "renew", body={"token": self._token, **fields})
        renewed: wire.Renewed = await self._daemon.once(request)
        self.job = renewed
        self._on_reply(renewed)
        return renewed
