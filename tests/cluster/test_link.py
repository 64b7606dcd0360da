"""A machine that cannot be reached has not ended its jobs."""

import pytest
from laptop import COUNT
from waiting import until


@pytest.fixture(autouse=True)
def short_keepalives(laptop):
    laptop.configure(ssh_options=["ServerAliveInterval=1", "ServerAliveCountMax=4"])


def cut_until_noticed(laptop, machine, job):
    machine.cut_link()
    return laptop.when(job, lambda shown: shown["error"], "the cut to be noticed")


def test_a_cut_in_the_middle_of_the_log_loses_and_repeats_nothing(laptop, machine):
    lines = "seq -f $n-%g 2000"
    loop = f"n=0; until [ -e gate ]; do n=$((n + 1)); {lines}; sleep 0.05; done"
    job = laptop.start(f"{COUNT}; ({loop}) | tee copy")
    laptop.printed(job, "5-2000")
    cut_until_noticed(laptop, machine, job)
    machine.mend_link()
    assert laptop.when(job, lambda shown: not shown["error"], "the link")["state"] == "running"
    machine.open()
    laptop.ending(job, state="succeeded", error=None)
    assert laptop.log(job) == (machine.home / "copy").read_bytes()
    assert machine.runs() == 1


@pytest.mark.basics
def test_an_ending_during_a_cut_is_told_afterwards(laptop, machine):
    job = laptop.start_gated(then="echo after; exit 7")
    cut_until_noticed(laptop, machine, job)
    machine.open()
    machine.read(f"outlast/{job}/exit")
    assert laptop.show(job)["state"] == "running"
    assert "box (out of reach)" in laptop.ok("list")
    assert laptop.notices(job, "completed") == []
    machine.mend_link()
    laptop.ending(job, state="failed", exit_code=7, output="before\nafter\n")
    assert machine.runs() == 1


@pytest.mark.parametrize("crash", [False, True], ids=["same daemon", "next daemon"])
def test_a_cancel_during_a_cut_is_carried_out_afterwards(laptop, machine, crash):
    job = laptop.start_gated()
    pid = machine.read("runs")
    machine.cut_link()
    assert laptop.cli("cancel", job).returncode == 75
    if crash:
        laptop.kill_daemon()
    assert laptop.when(job, lambda shown: shown["error"], "an error")["state"] == "stopping"
    assert machine.is_alive(pid)
    machine.mend_link()
    laptop.ending(job, state="cancelled")
    assert not machine.is_alive(pid)


def test_a_daemon_that_starts_during_a_cut_keeps_the_job(laptop, machine):
    job = laptop.start_gated()
    laptop.kill_daemon()
    assert cut_until_noticed(laptop, machine, job)["state"] == "running"
    machine.open()
    machine.mend_link()
    laptop.ending(job, exit_code=7)


def test_a_job_outlives_its_ssh_session(laptop, machine):
    job = laptop.start_gated()
    machine.sh(f"kill $(ps -o pid= --ppid $(cat {machine.root}/sshd.pid))")
    until(lambda: machine.logins() > 1, "a new connection")
    machine.open()
    laptop.ending(job, exit_code=7)


def test_a_launch_during_a_cut_runs_nothing(laptop, machine):
    machine.cut_link()
    ended = laptop.ending(laptop.start(COUNT), state="failed", never_ran=True)
    assert "box" in ended["error"]
    assert "Nothing ran" in laptop.cli("start", "--on", "box", "--", COUNT).stderr
    machine.mend_link()
    assert laptop.run(COUNT).returncode == 0
    assert machine.runs() == 1
