"""What a piece of work has to tell the daemon, kept until a request carries it."""

import math
import threading
from collections.abc import Callable
from typing import Any

from . import wire

# The most bytes of output in one request.
PIECE = 1 << 20


class Outbox:
    """Output, progress and pauses. Any thread may add to it, even before there is a job."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._output = bytearray()
        self._offset = 0
        self._pauses = 0
        self.progress: wire.PartialProgress | None = None
        self.on_change: Callable[[], object] | None = None
        self.has_news = False

    def write(self, text: str) -> None:
        with self._lock:
            self._output += text.encode(errors="replace")
        self.changed()

    def set_progress(self, message: str | None, done: float | None, total: float | None) -> None:
        if not all(it is None or math.isfinite(it) for it in (done, total)):
            raise ValueError(f"`done` and `total` must be finite, but are {done} and {total}")
        self.progress = {
            "message": None if message is None else str(message),
            "done": None if done is None else float(done),
            "total": None if total is None else float(total),
        }
        self.changed()

    def count_pause(self, change: int) -> None:
        """Pauses may overlap. The clocks run while there is none."""
        with self._lock:
            self._pauses += change
        self.changed()

    def changed(self) -> None:
        if not self.has_news:
            self.has_news = True
            if self.on_change:
                self.on_change()

    @property
    def is_paused(self) -> bool:
        return self._pauses > 0

    @property
    def unsent(self) -> int:
        return len(self._output)

    def piece(self) -> dict[str, Any]:
        """The next output to send. It stays here until `sent` is called."""
        with self._lock:
            # A character that the cut would split is left for the next piece.
            text = self._output[:PIECE].decode(errors="ignore")
            return {"output": text, "output_offset": self._offset} if text else {}

    def sent(self, piece: dict[str, Any]) -> None:
        count = len(piece.get("output", "").encode())
        with self._lock:
            del self._output[:count]
            self._offset += count
