"""Reaching and starting a daemon on Linux and macOS. `_windows.py` has the same public names."""

import asyncio
import contextlib
import fcntl
import hashlib
import os
import resource
import socket
import ssl
import stat
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import httpx

from ._blocking import in_thread
from ._errors import Error, lost

assert sys.platform != "win32"

# The longest path that a Unix socket's address holds.
MAX_SOCKET_PATH = 107 if sys.platform == "linux" else 103
# How many seconds another client's daemon may take to start, which includes recovering its jobs.
SLOWEST_START = 120


def state_home() -> Path:
    return Path.home() / ".local/state"


def transport(path: Path, tls: ssl.SSLContext) -> httpx.AsyncHTTPTransport:
    return httpx.AsyncHTTPTransport(uds=str(path), verify=tls)


async def start(
    directory: Path, path: Path, find_program: Callable[[], str], env: dict[str, str]
) -> None:
    """Returns once a daemon listens on `path`, which this client or one that raced it started."""
    make_private(directory)
    log = directory / "daemon.log"
    lock = os.open(directory, os.O_RDONLY)
    try:
        deadline = time.monotonic() + SLOWEST_START
        while True:
            is_our_turn = _try_lock(lock)
            if _listens(path):
                return
            if is_our_turn:
                break
            if time.monotonic() > deadline:
                raise Error("cannot_start", f"the daemon is still starting; see {log}")
            await asyncio.sleep(0.005)
        complaint = await _spawn(find_program(), directory, env, lock)
        # If our daemon complained that another has the directory, that other one will do.
        if _listens(path):
            return
    finally:
        os.close(lock)
    if complaint:
        raise Error("cannot_start", complaint.removeprefix("outlast: "))
    raise lost(f"it died as it started; see {log}")


async def _spawn(program: str, directory: Path, env: dict[str, str], lock: int) -> str:
    """Gives what the daemon complained of, if anything."""
    try:
        # The start lock is the daemon's stdin, so it stays held even if this process dies first.
        daemon = subprocess.Popen(
            [program, "serve", "--detach", "--dir", directory],
            env=env,
            stdin=lock,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
    except OSError as why:
        raise Error("cannot_start", f"cannot run {program}: {why.strerror}") from why
    # The daemon closes its stderr when it is ready, or by exiting.
    _, stderr = await in_thread(daemon.communicate)
    return stderr.decode(errors="replace").strip()


def _listens(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(str(path))
        except BlockingIOError:
            pass  # It is there, with a full backlog.
        except (FileNotFoundError, ConnectionError):
            return False
        except OSError as why:
            raise Error("bad_directory", f"cannot connect to {path}: {why}") from why
    return True


def socket_of(directory: Path) -> Path:
    path = directory / "daemon.sock"
    if len(os.fsencode(path)) > MAX_SOCKET_PATH:
        # Not TMPDIR, which differs from one client to the next.
        short = Path(f"/tmp/outlast-{os.geteuid()}")
        make_private(short)
        path = short / f"{hashlib.sha256(os.fsencode(directory)).hexdigest()[:32]}.sock"
    try:
        owner = path.stat().st_uid
    except FileNotFoundError:
        return path
    if owner != os.geteuid():
        raise Error("bad_directory", f"the socket {path} belongs to another user (uid {owner})")
    return path


def make_private(directory: Path) -> None:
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


def caller() -> dict[str, object]:
    """This process's surroundings, as they are now."""
    found: dict[str, object] = {
        "cwd": _os_text(os.getcwdb()),
        "env": [[_os_text(name), _os_text(value)] for name, value in os.environb.items()],
        "umask": _umask(),
    }
    open_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if open_files != resource.RLIM_INFINITY:
        found["open_files"] = open_files
    return found


def _os_text(raw: bytes) -> str | dict[str, list[int]]:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return {"Unix": list(raw)}


def _umask() -> int:
    with contextlib.suppress(OSError, IndexError):
        return int(Path("/proc/self/status").read_bytes().split(b"\nUmask:")[1].split()[0], 8)
    # The only portable way to read the mask is to set it. A file that another thread creates in
    # that instant is then private.
    mask = os.umask(0o077)
    os.umask(mask)
    return mask
