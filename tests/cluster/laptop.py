"""This machine: a daemon and its command line, with the other machine configured as `box`."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

from machine import SYSTEM_PATH, scratch_directory
from waiting import HANG, until

# Parts of job scripts. COUNT adds to Machine.runs, and GATE waits for Machine.open.
COUNT = "echo $$ >> ~/runs"
GATE = "until [ -e ~/gate ]; do sleep 0.1; done"
ENDED = {"succeeded", "failed", "cancelled", "timed_out", "interrupted"}


class Laptop(contextlib.ExitStack):
    def __init__(self, machine, engine):
        super().__init__()
        self.machine = machine
        self.engine = engine
        # Only root may enter, so the other machine's user cannot read the project in place.
        self.root = Path(self.enter_context(scratch_directory()))
        self.directory = self.root / "state"
        self.project = self.root / "project"
        self.bin = self.root / "bin"
        for directory in (self.directory, self.project, self.bin):
            directory.mkdir(mode=0o700)
        self.program = [os.environ["OUTLAST_BIN"]]
        self.env = {
            "PATH": f"{self.bin}:{SYSTEM_PATH}",
            "HOME": str(self.root),
            "OUTLAST_DIR": str(self.directory),
            "OUTLAST_SESSION": "ses_1",
        }
        self.configure()
        self.callback(self.cli, "stop")

    def configure(self, more="", ssh_options=(), **settings):
        """Writes the config. `settings` go in [remote.box], and None leaves a key out."""
        ssh_args = ["-F", str(self.machine.ssh_config), *(f"-o{option}" for option in ssh_options)]
        table = {"ssh": "box", "ssh_args": ssh_args, "engine": self.engine} | settings
        lines = [f"{key} = {json.dumps(value)}" for key, value in table.items() if value]
        (self.directory / "config.toml").write_text("\n".join(["[remote.box]", *lines, more]))

    def cli(self, *arguments, cwd=None, **env):
        return subprocess.run(
            [*self.program, *arguments],
            cwd=cwd or self.project,
            env=self.env | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=HANG,
        )

    def ok(self, *arguments, **options):
        done = self.cli(*arguments, **options)
        assert done.returncode == 0, done
        return done.stdout

    def json(self, *arguments):
        return json.loads(self.ok("--json", *arguments))

    def spawn(self, *arguments, **options):
        """Starts a verb that is killed at the end of the test."""
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True} | options
        command = [*self.program, *arguments]
        process = subprocess.Popen(command, cwd=self.project, env=self.env, **options)
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def run(self, script, *options, **keywords):
        return self.cli("run", "--on", "box", *options, "--", script, **keywords)

    def start(self, script, *options, **keywords):
        """Gives the id of a job on `box`, even one that could not be launched."""
        done = self.cli("--json", "start", "--on", "box", *options, "--", script, **keywords)
        assert done.stdout, done
        return json.loads(done.stdout)["id"]

    def start_gated(self, *options, then="exit 7"):
        """Gives a job that has been seen to run, and goes on with `then` when the gate opens."""
        job = self.start(f"{COUNT}; echo before; {GATE}; {then}", *options)
        self.printed(job, "before")
        return job

    def show(self, job):
        return self.json("show", job)

    def when(self, job, holds, what, patience=HANG):
        """Waits until something holds of the job, and gives the job."""

        def probe():
            shown = self.show(job)
            assert holds(shown) or shown["state"] not in ENDED, f"it ended before {what}: {shown}"
            return holds(shown) and shown

        return until(probe, what, patience)

    def reaches(self, job, state):
        return self.when(job, lambda shown: shown["state"] == state, f"the state {state}")

    def printed(self, job, text):
        log = Path(self.show(job)["log_path"])
        self.when(job, lambda _: log.exists() and text in log.read_text(), f"the output {text}")

    def ending(self, job, patience=HANG, **expected):
        """Waits for the job's ending, checks these fields and its one notice, and gives the job."""
        ended = self.when(job, lambda shown: shown["state"] in ENDED, "its ending", patience)
        assert {field: ended[field] for field in expected} == expected, ended
        if ended["stopped_by"] is None:
            (notice,) = self.notices(job, "completed")
            assert (notice["state"], notice["exit_code"]) == (ended["state"], ended["exit_code"])
        return ended

    def notices(self, job, kind):
        return [each for each in self.json("inbox") if (each["job"], each["kind"]) == (job, kind)]

    def log(self, job):
        return Path(self.show(job)["log_path"]).read_bytes()

    def kill_daemon(self):
        """The next verb starts another."""
        pid = self.json("status")["pid"]
        os.kill(pid, signal.SIGKILL)
        until(lambda: not Path(f"/proc/{pid}").exists(), "the daemon's death")

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        command = ["git", *identity, *arguments]
        subprocess.run(command, cwd=self.project, env=self.env, check=True, capture_output=True)
