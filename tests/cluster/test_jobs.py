"""A remote job is a job like any other."""

import json
import os
import pty
import select
import signal
import termios

import pytest
from laptop import COUNT, GATE
from waiting import HANG, until


@pytest.mark.basics
def test_run_prints_the_output_and_exits_as_the_job_did(laptop, machine):
    done = laptop.run(f"{COUNT}; hostname; id -un >&2; pwd; exit 7")
    assert (done.returncode, done.stdout) == (7, f"far\nbuilder\n{machine.home}\n")
    assert machine.runs() == 1
    assert laptop.json("inbox") == []


@pytest.mark.basics
def test_a_background_job_gives_one_notice(laptop, machine):
    job = laptop.start_gated(then="echo after; exit 7")
    assert laptop.reaches(job, "running")["remote"] == "box"
    assert laptop.cli("wait", job, "--timeout", "10ms").returncode == 75
    machine.open()
    laptop.ending(job, state="failed", exit_code=7, never_ran=False, output="before\nafter\n")
    assert "after" in laptop.notices(job, "completed")[0]["text"]
    assert laptop.cli("wait", job).returncode == 7
    assert laptop.json("inbox") == []


@pytest.mark.basics
def test_cancel_stops_the_job_and_its_children(laptop, machine):
    job = laptop.start(f"sleep 600 & echo $! > child; {COUNT}; wait")
    pids = [machine.read("child"), machine.read("runs")]
    assert all(map(machine.is_alive, pids))
    laptop.ok("cancel", job)
    laptop.ending(job, state="cancelled", never_ran=False)
    assert not any(map(machine.is_alive, pids))


def test_ctrl_c_cancels_a_run(laptop, machine):
    run = laptop.spawn("run", "--on", "box", "--", f"{COUNT}; {GATE}")
    pid = machine.read("runs")
    run.send_signal(signal.SIGINT)
    assert run.wait(HANG) == 130
    assert not machine.is_alive(pid)


def test_ready_and_watch_patterns_see_the_output(laptop, machine):
    script = f"echo listening; {GATE}; echo ERROR 42; sleep 600"
    job = laptop.start(script, "--ready-pattern", "^listen", "--wait-ready", "--watch", "^ERROR")
    assert laptop.show(job)["ready"]
    assert laptop.notices(job, "matched") == []
    machine.open()
    (notice,) = until(lambda: laptop.notices(job, "matched"), "a match")
    assert "\nERROR 42" in notice["text"]


def test_a_queue_holds_a_job_back_through_a_crash(laptop, machine):
    first = laptop.start_gated("--queue", "one", then="echo first >> order")
    second = laptop.start("echo second >> order", "--queue", "one")
    assert laptop.reaches(second, "waiting")["waits_for"]["queue"] == "one"
    laptop.kill_daemon()
    assert laptop.show(second)["state"] == "waiting"
    machine.open()
    laptop.ending(first, state="succeeded")
    laptop.ending(second, state="succeeded")
    assert machine.read("order") == "first\nsecond"


@pytest.mark.parametrize("code, state, runs", [(0, "succeeded", 2), (1, "cancelled", 1)])
def test_after_follows_the_ending_of_a_remote_job(laptop, machine, code, state, runs):
    first = laptop.start_gated(then=f"exit {code}")
    there = laptop.start(COUNT, "--after", first)
    here = laptop.json("start", "--after", there, "--", "true")["id"]
    assert laptop.reaches(there, "waiting")["waits_for"]["jobs"] == [first]
    machine.open()
    laptop.ending(there, state=state, never_ran=code != 0)
    laptop.ending(here, state=state)
    assert machine.runs() == runs


def test_restart_runs_on_the_same_remote(laptop, machine):
    old = laptop.start_gated("--name", "train")
    old_pid = machine.read("runs")
    new = laptop.json("restart", "train")["id"]
    laptop.ending(old, state="cancelled")
    assert not machine.is_alive(old_pid)
    machine.open()
    laptop.ending(new, exit_code=7, remote="box", name="train")
    assert machine.runs() == 2


def test_a_key_gives_one_run(laptop, machine):
    job = laptop.start(COUNT, "--key", "once")
    assert laptop.start(COUNT, "--key", "once") == job
    laptop.ending(job, state="succeeded")
    assert machine.runs() == 1


def test_many_jobs_share_one_connection(laptop, machine):
    jobs = [laptop.start(f"{COUNT}; {GATE}; echo {n}; exit {n}") for n in range(15)]
    machine.open()
    for n, job in enumerate(jobs):
        laptop.ending(job, exit_code=n, output=f"{n}\n")
    assert (machine.runs(), machine.logins()) == (15, 1)


@pytest.mark.parametrize("engine", ["process"])
def test_the_shell_tool_takes_on(laptop):
    assert laptop.ok("call", "shell", json.dumps({"command": "id -un", "on": "box"})) == "builder\n"


@pytest.mark.parametrize("engine", ["process"])
def test_top_shows_the_job_and_its_output(laptop):
    job = laptop.start(f"echo step-$((6 * 7)); {GATE}", "--name", "training")
    laptop.printed(job, "step-42")
    terminal, device = pty.openpty()
    laptop.callback(os.close, terminal)
    laptop.callback(os.close, device)
    termios.tcsetwinsize(device, (30, 140))
    laptop.env["TERM"] = "xterm"
    laptop.spawn("top", stdin=device, stdout=device, start_new_session=True)
    screen = bytearray()

    def drawn():
        if select.select([terminal], [], [], 0)[0]:
            screen.extend(os.read(terminal, 1 << 16))
        return b"training" in screen and b"step-42" in screen

    until(drawn, "top to draw the job")
