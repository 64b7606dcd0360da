"""Catches one request on its way from the daemon to the other machine.

Run as a program, this file is an `ssh` that relays to the real one. Once it has caught its request,
that connection brings no more replies. Later connections are left alone.
"""

import contextlib
import os
import re
import shlex
import subprocess
import sys
import threading
from pathlib import Path

from waiting import until

# A process apart holds the rest of the request, so that it can arrive after the daemon has died.
HOLD = """
touch caught
until [ -e release ]; do [ -e caught ] || exit; sleep 0.05; done
cat held; exec >&-; cat >/dev/null; touch closed
"""


class Snare:
    def __init__(self, laptop, word, passed):
        """Holds the first call of the sh function `word`. A share of it, `passed`, gets by."""
        self.directory = laptop.root / "snare"
        self.directory.mkdir()
        relay = [sys.executable, __file__, str(self.directory), word, str(passed)]
        (laptop.bin / "ssh").write_text(f'#!/bin/sh\nexec {shlex.join(relay)} "$@"\n')
        (laptop.bin / "ssh").chmod(0o755)

    def wait(self):
        """Gives the id of the job that the request is for."""
        until((self.directory / "caught").exists, "the request")
        return (self.directory / "job").read_text()

    def deliver(self):
        """Sends the rest of the request, and returns once the other machine has hung up."""
        self.wait()
        (self.directory / "release").touch()
        until((self.directory / "closed").exists, "the connection to close")

    def hang_up(self):
        """Closes the connection without the rest of the request."""
        self.wait()
        (self.directory / "held").write_bytes(b"")
        self.deliver()


def relay(directory, word, passed, arguments):
    real = ["/usr/bin/ssh", *arguments]
    if (directory / "caught").exists():
        os.execv(real[0], real)
    pipe = subprocess.PIPE
    ssh = subprocess.Popen(real, stdin=pipe, stdout=pipe, start_new_session=True)
    caught = threading.Event()

    def pass_requests():
        with contextlib.suppress(BrokenPipeError), ssh.stdin:
            while chunk := os.read(0, 1 << 20):
                if call := re.search(rf"\b{word} +['\"]?(job_\w+)".encode(), chunk):
                    return catch(chunk, call.start(), call[1])
                ssh.stdin.write(chunk)
                ssh.stdin.flush()
        return None

    def catch(chunk, start, job):
        caught.set()
        (directory / "job").write_bytes(job)
        cut = start + int(passed * (len(chunk) - start))
        ssh.stdin.write(chunk[:cut])
        ssh.stdin.flush()
        (directory / "held").write_bytes(chunk[cut:])
        pipes = {"stdin": ssh.stdout, "stdout": ssh.stdin, "stderr": subprocess.DEVNULL}
        subprocess.Popen(["sh", "-c", HOLD], cwd=directory, start_new_session=True, **pipes)

    threading.Thread(target=pass_requests, daemon=True).start()
    while chunk := os.read(ssh.stdout.fileno(), 1 << 16):
        if not caught.is_set():
            sys.stdout.buffer.write(chunk)
            sys.stdout.buffer.flush()
    status = ssh.wait()
    os._exit(255 if caught.is_set() else status)


if __name__ == "__main__":
    relay(Path(sys.argv[1]), sys.argv[2], float(sys.argv[3]), sys.argv[4:])
