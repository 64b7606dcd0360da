"""Whatever happens around a submit, a job runs once, or says truly that it never ran."""

import pytest
from laptop import COUNT, GATE
from snare import Snare
from waiting import until


def launch(laptop, snare, script=f"{COUNT}; echo before; {GATE}; exit 7"):
    """Gives the job's id without waiting for `start`, whose answer may never come."""
    laptop.spawn("start", "--on", "box", "--", script)
    return snare.wait()


def hang_up(laptop, snare):
    snare.hang_up()
    until(lambda: laptop.json("list", "--all"), "the launch to be over, which lists the job")


def settle(machine, engine):
    """Returns once nothing is left there that could still start the job."""
    if engine == "slurm":
        machine.drain()
    until(lambda: not machine.sh("pgrep -u builder -f 'outlast/[j]ob_' || true"), "the wrapper")


def expect_one_run_or_none(laptop, machine, job):
    """For a launch that was cut short, Outlast may either carry it through or call it off."""
    machine.open()
    ended = laptop.ending(job)
    if not ended["never_ran"]:
        assert (ended["exit_code"], ended["output"]) == (7, "before\n")
    return 0 if ended["never_ran"] else 1


@pytest.mark.parametrize("request_name", ["stage", "start"])
@pytest.mark.parametrize("fate", ["is lost", "arrives late"])
def test_the_daemon_is_killed_before_a_request_arrives(laptop, machine, engine, request_name, fate):
    snare = Snare(laptop, "stage" if request_name == "stage" else f"start_{engine}", passed=0)
    job = launch(laptop, snare)
    laptop.kill_daemon()
    runs = expect_one_run_or_none(laptop, machine, job)
    # The next daemon has now given its verdict, and the old connection is still open.
    if fate == "is lost":
        snare.hang_up()
    else:
        snare.deliver()
    settle(machine, engine)
    assert machine.runs() == runs


def test_the_daemon_is_killed_before_the_reply(laptop, machine, engine):
    snare = Snare(laptop, f"start_{engine}", passed=1)
    job = launch(laptop, snare)
    machine.read("runs")
    laptop.kill_daemon()
    laptop.printed(job, "before")
    machine.open()
    laptop.ending(job, exit_code=7, never_ran=False)
    settle(machine, engine)
    assert machine.runs() == 1


@pytest.mark.basics
def test_the_daemon_is_killed_and_the_job_ends_meanwhile(laptop, machine):
    job = laptop.start_gated(then="echo after; exit 7")
    laptop.kill_daemon()
    machine.open()
    machine.read(f"outlast/{job}/exit")
    laptop.ending(job, exit_code=7, output="before\nafter\n")
    assert machine.runs() == 1


@pytest.mark.basics
def test_the_reply_is_lost(laptop, machine, engine):
    snare = Snare(laptop, f"start_{engine}", passed=1)
    job = launch(laptop, snare)
    machine.read("runs")
    hang_up(laptop, snare)
    laptop.printed(job, "before")
    machine.open()
    laptop.ending(job, exit_code=7, never_ran=False)
    settle(machine, engine)
    assert machine.runs() == 1


@pytest.mark.parametrize("engine", ["slurm"])
def test_the_reply_is_lost_while_slurm_holds_the_job(laptop, machine):
    machine.sh("scontrol update PartitionName=main State=DOWN")
    snare = Snare(laptop, "start_slurm", passed=1)
    job = launch(laptop, snare)
    until(lambda: machine.slurm_job(job, "State") == "PENDING", "the submit")
    hang_up(laptop, snare)
    laptop.when(job, lambda shown: "Partition" in str(shown["waits_for"]), "Slurm's reason")
    machine.sh("scontrol update PartitionName=main State=UP")
    machine.open()
    laptop.ending(job, exit_code=7)
    machine.drain()
    assert machine.runs() == 1


@pytest.mark.parametrize("passed", [0.5, 0.9, 0.999])
@pytest.mark.parametrize("request_name", ["stage", "start"])
def test_a_request_is_cut_off_in_transit(laptop, machine, engine, request_name, passed):
    snare = Snare(laptop, "stage" if request_name == "stage" else f"start_{engine}", passed)
    # The first part of this script would count a run, and not end as the whole does.
    job = launch(laptop, snare, f"{COUNT}\n" + ": filler\n" * 300 + "echo before; exit 7")
    hang_up(laptop, snare)
    runs = expect_one_run_or_none(laptop, machine, job)
    settle(machine, engine)
    assert machine.runs() == runs
