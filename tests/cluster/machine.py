"""The other machine: sshd and perhaps Slurm in namespaces, behind a link that a test can cut."""

import contextlib
import ipaddress
import os
import select
import subprocess
import tempfile
from pathlib import Path

from waiting import HANG, until

HERE = Path(__file__).resolve().parent
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


def scratch_directory():
    assert "CLUSTER_SCRATCH" in os.environ, "run this through tests/remote or benches/remote"
    return tempfile.TemporaryDirectory(prefix="", dir=os.environ["CLUSTER_SCRATCH"])


def ip(arguments):
    subprocess.run(["ip", *arguments.split()], check=True)


class Machine(contextlib.ExitStack):
    """`ssh -F ssh_config box` logs in as `builder`. A test reads the files directly."""

    def __init__(self, slurm, login_shell="/bin/bash", forget_after=600):
        super().__init__()
        self.root = Path(self.enter_context(scratch_directory()))
        self.root.chmod(0o755)
        self.home = self.root / "home"
        self.ssh_config = self.root / "ssh_config"
        self._boot("slurm" if slurm else "ssh", login_shell, forget_after)
        self._plug_in()
        self._write_ssh_config()

    def _boot(self, services, login_shell, forget_after):
        namespaces = ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
        boot = subprocess.Popen(
            [*namespaces, HERE / "boot", self.root, login_shell, services],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"PATH": SYSTEM_PATH, "MIN_JOB_AGE": str(forget_after)},
        )
        self.enter_context(boot)
        if not select.select([boot.stdout], [], [], HANG)[0]:
            boot.kill()
        assert boot.stdout.readline() == b"ready\n", "the machine did not boot"
        self.pid = int(subprocess.check_output(["ps", "-o", "pid=", "--ppid", str(boot.pid)]))
        self.enter = ["nsenter", f"--target={self.pid}", "--mount", "--pid", "--net", "--uts"]

    def _plug_in(self):
        # Machines run side by side, so each takes its link's name and addresses from its pid.
        subnet = ipaddress.ip_address("10.0.0.0") + 4 * self.pid
        self.address = subnet + 2
        link = f"to{self.pid}"
        ip(f"link add {link} type veth peer name eth0 netns {self.pid}")
        ip(f"address add {subnet + 1}/30 dev {link}")
        ip(f"link set {link} up")
        self.sh(f"ip address add {self.address}/30 dev eth0 && ip link set eth0 up")

    def _write_ssh_config(self):
        host_key = (self.root / "host_key.pub").read_text()
        (self.root / "known_hosts").write_text(f"{self.address} {host_key}")
        # It leaves out BatchMode: keeping ssh from prompting is Outlast's task.
        self.ssh_config.write_text(
            f"Host box\n  HostName {self.address}\n  User builder\n"
            f"  IdentityFile {self.root}/user_key\n  IdentitiesOnly yes\n"
            f"  UserKnownHostsFile {self.root}/known_hosts\n"
        )

    def sh(self, script, user="root"):
        """Runs a script there without using the link, and gives its output."""
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
        return subprocess.run(
            [*self.enter, f"--wdns={self.home}", *become, "sh", "-ec", script],
            env={"PATH": SYSTEM_PATH},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            timeout=HANG,
            check=True,
        ).stdout.strip()

    def cut_link(self):
        """Open connections fall silent, and new ones fail at once."""
        ip(f"route add unreachable {self.address}/32")
        self.sh("ip link set eth0 down")

    def mend_link(self):
        self.sh("ip link set eth0 up")
        ip(f"route delete unreachable {self.address}/32")

    def logins(self):
        return (self.root / "sshd.log").read_text().count("Accepted publickey")

    def open(self, gate="gate"):
        (self.home / gate).touch()

    def read(self, name):
        """Waits for a file in the user's home to end with a whole line, and gives its text."""
        path = self.home / name
        until(lambda: path.exists() and path.read_text().endswith("\n"), f"a line in {name}")
        return path.read_text().strip()

    def runs(self):
        """How many times a script that begins with COUNT has started."""
        path = self.home / "runs"
        return len(path.read_text().splitlines()) if path.exists() else 0

    def job_directory(self, job):
        return self.home / "outlast" / job

    def wrapper_pid(self, job):
        return self.read(f"outlast/{job}/claim").split()[2]

    def is_alive(self, pid):
        return self.sh(f"ps -o stat= -p {pid} || true")[:1] not in ("", "Z")

    def signal_service(self, service, signal):
        """Signals `controller`, `n1` or `n2`."""
        self.sh(f"kill -{signal} $(cat {self.root}/{service}.pid)")

    def slurm_job(self, job, field):
        """One squeue field of an Outlast job, with a line for each time that it was submitted."""
        return self.sh(f"squeue --noheader --states all --name outlast-{job} --Format {field}:40")

    def drain(self):
        """Returns once every job that was sent to Slurm before now has had its turn and ended."""
        self.sh("sbatch --output /dev/null --wrap true")
        until(lambda: not self.sh("squeue --noheader"), "Slurm's queue to empty")

    def squeue_calls(self):
        """When squeue was found on the user's PATH and run, in seconds since the epoch."""
        return [float(line) for line in (self.root / "squeue_calls").read_text().split()]
