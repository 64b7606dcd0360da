"""Where the daemon listens, and starting it once however many clients want it."""

import asyncio
import fcntl
import hashlib
import os
import shutil
import socket
import stat
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

from ._errors import Error, lost
from ._packaged import packaged_program
from ._threads import in_thread

# The longest path that a Unix socket's address holds.
MAX_SOCKET_PATH = 107 if sys.platform == "linux" else 103
# How many seconds another client's daemon may take to start, which includes recovering its jobs.
SLOWEST_START = 120


class Home:
    """A state directory that no other user can write to, so its socket can be trusted."""

    def __init__(self, directory: Path | None, program: str | None, autostart: bool | None) -> None:
        directory = directory or _default_directory()
        _make_private(directory)
        self.directory = directory.resolve()
        self.socket = _socket_of(self.directory)
        self._program = program or os.environ.get("OUTLAST_BIN")
        if autostart is None:
            autostart = os.environ.get("OUTLAST_NO_AUTOSTART", "") in ("", "0")
        self.autostart = autostart

    async def start(self) -> None:
        """Returns once a daemon listens, which this client or one that raced it has started."""
        _make_private(self.directory)
        lock = os.open(self.directory, os.O_RDONLY)
        try:
            deadline = time.monotonic() + SLOWEST_START
            while True:
                is_our_turn = _try_lock(lock)
                if self._listens():
                    return None
                if is_our_turn:
                    return await self._spawn(lock)
                if time.monotonic() > deadline:
                    raise Error("cannot_start", f"the daemon is still starting; see {self._log}")
                await asyncio.sleep(0.005)
        finally:
            os.close(lock)

    async def _spawn(self, lock: int) -> None:
        program = self._find_program()
        own = ("OUTLAST_SESSION", "OUTLAST_CONVERSATION", "OUTLAST_JOB")
        env = {name: value for name, value in os.environ.items() if name not in own}
        try:
            # Its stdin is the start lock, which so stays held if this process dies first.
            daemon = subprocess.Popen(
                [program, "serve", "--detach", "--dir", self.directory],
                env=env,
                stdin=lock,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
            )
        except OSError as why:
            raise Error("cannot_start", f"cannot run {program}: {why.strerror}") from why
        # The daemon closes its stderr when it is ready, or by exiting.
        _, stderr = await in_thread(daemon.communicate)
        # Even after a complaint: this daemon may have lost the directory to another.
        if self._listens():
            return
        if complaint := stderr.decode(errors="replace").strip():
            raise Error("cannot_start", complaint.removeprefix("outlast: "))
        raise lost(f"it died as it started; see {self._log}")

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

    def _listens(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            try:
                probe.connect(str(self.socket))
            except BlockingIOError:
                pass  # It is there, with a full backlog.
            except (FileNotFoundError, ConnectionError):
                return False
            except OSError as why:
                raise Error("bad_directory", f"cannot connect to {self.socket}: {why}") from why
        return True

    @property
    def _log(self) -> Path:
        return self.directory / "daemon.log"


def _default_directory() -> Path:
    if named := os.environ.get("OUTLAST_DIR"):
        return Path(named)
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    return (state if state.is_absolute() else Path.home() / ".local/state") / "outlast"


def _socket_of(directory: Path) -> Path:
    path = directory / "daemon.sock"
    if len(os.fsencode(path)) > MAX_SOCKET_PATH:
        # Not TMPDIR, which differs from one client to the next.
        short = Path(f"/tmp/outlast-{os.geteuid()}")
        _make_private(short)
        path = short / f"{hashlib.sha256(os.fsencode(directory)).hexdigest()[:32]}.sock"
    try:
        owner = path.stat().st_uid
    except FileNotFoundError:
        return path
    if owner != os.geteuid():
        raise Error("bad_directory", f"the socket {path} belongs to another user (uid {owner})")
    return path


def _make_private(directory: Path) -> None:
    """Creates the directory if it is missing, and refuses one where others could put a socket."""
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = directory.stat()
        if status.st_uid != os.geteuid():
            raise PermissionError(f"it belongs to another user (uid {status.st_uid})")
        if status.st_mode & 0o022:
            is_unused = set(os.listdir(directory)) <= {"config.toml"}
            if not is_unused or status.st_mode & stat.S_ISVTX:
                raise PermissionError("other users can write to it; choose a directory of your own")
            directory.chmod(status.st_mode & 0o700)
    except OSError as why:
        raise Error("bad_directory", f"cannot use the state directory {directory}: {why}") from why


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
