"""Where the daemon listens, and starting it once however many clients want it."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

from ._errors import Error
from ._packaged import packaged_program

if sys.platform == "win32":
    from . import _windows as system
else:
    from . import _unix as system

__all__ = ["Home", "system"]


class Home:
    """A state directory that no other user can write to, so its socket can be trusted."""

    def __init__(self, directory: Path | None, program: str | None, autostart: bool | None) -> None:
        directory = directory or _default_directory()
        system.make_private(directory)
        self.directory = directory.resolve()
        self.socket = system.socket_of(self.directory)
        self._has_existed = self.directory.exists()
        self._program = program or os.environ.get("OUTLAST_BIN")
        if autostart is None:
            autostart = os.environ.get("OUTLAST_NO_AUTOSTART", "") in ("", "0")
        self.autostart = autostart

    async def start(self) -> None:
        """Returns once a daemon listens, which this client or one that raced it has started."""
        own = ("OUTLAST_SESSION", "OUTLAST_CONVERSATION", "OUTLAST_JOB", "OUTLAST_NO_AUTOSTART")
        env = {name: value for name, value in os.environ.items() if name not in own}
        await system.start(self.directory, self.socket, self._find_program, env)
        self._has_existed = True

    def is_gone(self) -> bool:
        """Whether the directory was removed. On Windows there is none before the first daemon."""
        return self._has_existed and not self.directory.exists()

    def _find_program(self) -> str:
        # A virtual environment's programs are not on PATH unless it has been activated.
        beside_python = sysconfig.get_path("scripts")
        found = self._program or packaged_program()
        found = found or shutil.which("outlast") or shutil.which("outlast", path=beside_python)
        if found is None:
            raise Error(
                "cannot_start", "there is no `outlast` on PATH; install it, or set OUTLAST_BIN"
            )
        return found


def _default_directory() -> Path:
    if named := os.environ.get("OUTLAST_DIR"):
        return Path(named)
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    return (state if state.is_absolute() else system.state_home()) / "outlast"
