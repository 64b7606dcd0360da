"""`remote check` tells one fault from another, and ssh neither prompts nor trusts a stranger."""

import json
import subprocess

import pytest
from laptop import COUNT


def failure(laptop):
    """Gives the first step that fails, and what it says in lower case."""
    done = laptop.cli("--json", "remote", "check", "box")
    assert done.returncode == 1, done
    step = next(step for step in json.loads(done.stdout) if not step["ok"])
    return step["step"], step["detail"].lower()


def replace_key(path):
    path.unlink()
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)


@pytest.mark.basics
def test_a_sound_remote_passes_every_step(laptop):
    laptop.configure(sync="git")
    steps = ["login", "directory", "engine", "sync"]
    checked = laptop.json("remote", "check", "box")
    assert [(step["step"], step["ok"]) for step in checked] == [(step, True) for step in steps]
    lines = laptop.ok("remote", "check", "box").splitlines()
    assert all(step in line for step, line in zip(steps, lines, strict=True))


@pytest.mark.parametrize("engine", ["process"])
class TestOverSsh:
    def test_a_host_that_is_down(self, laptop, machine):
        machine.cut_link()
        step, detail = failure(laptop)
        assert step == "login" and "no route to host" in detail

    def test_a_wrong_port(self, laptop):
        laptop.configure(ssh_options=["Port=2222"])
        step, detail = failure(laptop)
        assert step == "login" and "refused" in detail

    def test_a_wrong_directory(self, laptop, machine):
        laptop.configure(dir=f"{machine.root}/read-only")
        step, detail = failure(laptop)
        assert step == "directory" and "read-only" in detail

    def test_no_slurm_there(self, laptop, machine):
        machine.sh("mount -t tmpfs none /etc/slurm")
        laptop.configure(engine="slurm")
        assert failure(laptop)[0] == "engine"

    @pytest.mark.parametrize("fault", ["wrong user key", "unknown host key", "changed host key"])
    def test_a_key_fault_stops_the_check_and_the_job(self, laptop, machine, fault):
        known_hosts = machine.root / "known_hosts"
        if fault == "wrong user key":
            replace_key(machine.root / "user_key")
        elif fault == "unknown host key":
            known_hosts.write_text("")
        else:
            known_hosts.write_text(
                f"{machine.address} {(machine.root / 'user_key.pub').read_text()}"
            )
        known = known_hosts.read_text()
        # With these, an ssh that wanted a password or a yes would run this program to get it.
        prompt = laptop.bin / "prompt"
        prompt.write_text(f"#!/bin/sh\ntouch {laptop.root}/prompted\necho yes\n")
        prompt.chmod(0o755)
        laptop.env |= {"SSH_ASKPASS": str(prompt), "SSH_ASKPASS_REQUIRE": "force"}

        cause = "permission denied" if fault == "wrong user key" else "host key"
        step, detail = failure(laptop)
        assert step == "login" and cause in detail
        ended = laptop.ending(laptop.start(COUNT), state="failed", never_ran=True)
        assert cause in ended["error"].lower()
        assert not (laptop.root / "prompted").exists()
        assert (known_hosts.read_text(), machine.logins()) == (known, 0)


@pytest.mark.parametrize("engine", ["slurm"])
def test_a_wrong_partition(laptop, machine):
    laptop.configure(sbatch=["--partition=absent"])
    step, detail = failure(laptop)
    assert step == "engine" and "partition" in detail
    laptop.configure(sbatch=["--partition=main"])
    laptop.ok("remote", "check", "box")
    assert machine.sh("squeue --noheader --states all") == ""
