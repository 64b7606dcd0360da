"""The ending that is reported is the one that happened."""

import pytest
from laptop import COUNT, GATE
from waiting import until


@pytest.mark.parametrize("code", [0, 125, 137, pytest.param(255, marks=pytest.mark.basics)])
def test_an_exit_code_is_the_commands_own(laptop, machine, code):
    job = laptop.start(f"{COUNT}; exit {code}")
    laptop.ending(job, exit_code=code, signal=None, never_ran=False)
    assert machine.runs() == 1


@pytest.mark.parametrize("signal", [9, 15])
def test_death_by_a_signal_names_it(laptop, machine, signal):
    job = laptop.start_gated()
    machine.sh(f"kill -{signal} {machine.read('runs')}")
    laptop.ending(job, state="failed", signal=signal, exit_code=None)
    assert laptop.cli("wait", job).returncode == 128 + signal


def test_a_job_that_traps_term_and_exits_0_is_still_cancelled(laptop):
    job = laptop.start(f"trap 'echo tidied; exit 0' TERM; echo before; {GATE}")
    laptop.printed(job, "before")
    laptop.ok("cancel", job)
    assert "tidied\n" in laptop.ending(job, state="cancelled")["output"]


def test_a_job_that_ignores_term_is_killed(laptop, machine):
    job = laptop.start(f"trap '' TERM; {COUNT}; {GATE}", "--grace", "1s")
    pid = machine.read("runs")
    laptop.ok("cancel", job)
    laptop.ending(job, state="cancelled")
    assert not machine.is_alive(pid)


def test_grace_gives_more_time_than_the_default(laptop):
    job = laptop.start(f"trap 'sleep 5; echo saved; exit' TERM; echo up; {GATE}", "--grace", "1m")
    laptop.printed(job, "up")
    laptop.ok("cancel", job)
    assert "saved\n" in laptop.ending(job, state="cancelled")["output"]


@pytest.mark.parametrize("clock", ["--timeout", "--idle-timeout"])
def test_a_timeout_holds_while_this_machine_is_off(laptop, machine, clock):
    job = laptop.start(f"{COUNT}; {GATE}", clock, "5s")
    pid = machine.read("runs")
    laptop.kill_daemon()
    machine.cut_link()
    until(lambda: not machine.is_alive(pid), "the timeout")
    machine.mend_link()
    laptop.ending(job, state="timed_out")
    assert laptop.cli("wait", job).returncode == 124


def test_output_resets_the_idle_timeout_even_when_the_link_is_cut(laptop, machine):
    script = f"{COUNT}; for n in $(seq 40); do echo $n; sleep 0.2; done"
    job = laptop.start(script, "--idle-timeout", "4s")
    machine.read("runs")
    machine.cut_link()
    machine.read(f"outlast/{job}/exit")
    machine.mend_link()
    laptop.ending(job, state="succeeded")


def test_a_killed_wrapper_interrupts_the_job(laptop, machine):
    job = laptop.start_gated()
    machine.sh(f"kill -KILL {machine.wrapper_pid(job)}")
    laptop.ending(job, state="interrupted", exit_code=None, never_ran=False)
    assert machine.runs() == 1


def test_a_job_ends_with_its_main_process(laptop):
    job = laptop.start("sleep 600 & echo last; exit 3")
    laptop.ending(job, exit_code=3, output="last\n")


def test_a_missing_program_exits_127(laptop):
    done = laptop.cli("run", "--on", "box", "--", "no-such-program", "argument")
    assert done.returncode == 127
    assert "no-such-program" in done.stdout + done.stderr


def test_a_missing_working_directory_runs_nothing(laptop, machine):
    job = laptop.start(COUNT, "--cwd", "/no/such/place")
    ended = laptop.ending(job, state="failed", never_ran=True)
    assert "/no/such/place" in ended["error"]
    assert machine.runs() == 0


def test_a_directory_for_jobs_that_cannot_be_made_runs_nothing(laptop, machine):
    laptop.configure(dir=f"{machine.root}/read-only")
    ended = laptop.ending(laptop.start(COUNT), state="failed", never_ran=True)
    assert "read-only" in ended["error"]
    assert machine.runs() == 0


def test_a_running_job_whose_directory_is_removed_is_interrupted(laptop, machine):
    job = laptop.start_gated()
    machine.sh(f"rm -r {machine.job_directory(job)}")
    machine.open()
    laptop.ending(job, state="interrupted", exit_code=None, never_ran=False)
    assert machine.runs() == 1
