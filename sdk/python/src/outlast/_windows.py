"""Reaching and starting a daemon on Windows. `_unix.py` has the same public names.

In place of a socket, the directory has a small file that holds the name of the daemon's pipe.
"""

import _winapi
import asyncio
import contextlib
import os
import ssl
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpcore
import httpx

from ._blocking import in_thread
from ._errors import Error

assert sys.platform == "win32"

SHARE_READ, SHARE_WRITE, SHARE_DELETE = 1, 2, 4
ERROR_SHARING_VIOLATION = 32


def state_home() -> Path:
    local = Path(os.environ.get("LOCALAPPDATA", ""))
    return local if local.is_absolute() else Path.home() / "AppData/Local"


def make_private(directory: Path) -> None:
    """Does nothing. The daemon creates the directory, since most Pythons cannot set its rights."""


def socket_of(directory: Path) -> Path:
    return directory / "daemon.sock"


def caller() -> dict[str, object]:
    """This process's surroundings, as they are now."""
    return {"cwd": os.getcwd(), "env": list(os.environ.items())}


async def start(
    directory: Path, path: Path, find_program: Callable[[], str], env: dict[str, str]
) -> None:
    """Returns once a daemon listens. `outlast status` starts one, under the start lock."""
    program = find_program()
    try:
        status = subprocess.Popen(
            [program, "--dir", directory, "status"],
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            creationflags=subprocess.CREATE_NO_WINDOW,
        )
    except OSError as why:
        raise Error("cannot_start", f"cannot run {program}: {why.strerror}") from why
    _, stderr = await in_thread(status.communicate)
    if status.returncode:
        complaint = stderr.decode(errors="replace").strip().removeprefix("outlast: ")
        raise Error("cannot_start", complaint or f"{program} exited with {status.returncode}")


def transport(path: Path, tls: ssl.SSLContext) -> httpx.AsyncHTTPTransport:
    made = httpx.AsyncHTTPTransport(uds=str(path), verify=tls)
    # httpx has no option for another kind of connection.
    made._pool = httpcore.AsyncConnectionPool(uds=str(path), network_backend=_Pipes())
    return made


def _read(path: str, sharing: int) -> bytes:
    """Unlike `open`, this can read a file that is marked to be deleted when its writer exits."""
    file = _winapi.CreateFile(path, _winapi.GENERIC_READ, sharing, 0, _winapi.OPEN_EXISTING, 0, 0)
    try:
        return _winapi.ReadFile(file, 256)[0]
    finally:
        _winapi.CloseHandle(file)


def _pipe_named_in(path: str) -> str:
    """Raises `OSError` if no daemon has that file open."""
    try:
        _read(path, SHARE_READ | SHARE_DELETE)
    except OSError as why:
        if why.winerror != ERROR_SHARING_VIOLATION:
            raise
        name = _read(path, SHARE_READ | SHARE_WRITE | SHARE_DELETE).decode(errors="replace")
        if name.startswith("\\\\.\\pipe\\"):
            return name
    # A file that no daemon holds is left from a power cut. Another user may own its pipe by now.
    raise ConnectionRefusedError(f"no daemon holds {path}")


class _Pipes(httpcore.AsyncNetworkBackend):
    async def connect_unix_socket(
        self, path: str, timeout: float | None = None, socket_options: object = None
    ) -> httpcore.AsyncNetworkStream:
        loop = asyncio.get_running_loop()
        assert isinstance(loop, asyncio.ProactorEventLoop)
        reader = asyncio.StreamReader()
        protocol = asyncio.StreamReaderProtocol(reader)
        try:
            # This tries again for as long as the pipe is busy.
            pipe: Any
            pipe, _ = await loop.create_pipe_connection(lambda: protocol, _pipe_named_in(path))
        except OSError as why:
            raise httpcore.ConnectError(why) from why
        return _Pipe(reader, asyncio.StreamWriter(pipe, protocol, reader, loop))


class _Pipe(httpcore.AsyncNetworkStream):
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        try:
            return await self._reader.read(max_bytes)
        except OSError as why:
            raise httpcore.ReadError(why) from why

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        try:
            self._writer.write(buffer)
            await self._writer.drain()
        except OSError as why:
            raise httpcore.WriteError(why) from why

    async def aclose(self) -> None:
        self._writer.transport.abort()
        with contextlib.suppress(OSError):
            await self._writer.wait_closed()
