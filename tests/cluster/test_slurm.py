"""What only a cluster does: pending jobs, limits, and failures of Slurm itself."""

import pytest
from laptop import COUNT, GATE
from waiting import until


@pytest.fixture
def engine():
    return "slurm"


def pending(laptop, job, reason):
    def has_reason(shown):
        return reason in str(shown["waits_for"])

    return laptop.when(job, has_reason, f"the reason {reason}")


def kill_controller(machine):
    pid = (machine.root / "controller.pid").read_text().strip()
    machine.signal_service("controller", "KILL")
    until(lambda: not machine.is_alive(pid), "the controller's death")


@pytest.mark.basics
def test_a_pending_job_waits_with_slurms_reason(laptop, machine):
    machine.sh("sbatch --exclusive --nodes 2 --job-name rival --wrap 'sleep 600'")
    job = laptop.start(f"{COUNT}; {GATE}")
    shown = pending(laptop, job, "Resources")
    assert (shown["state"], shown["waits_for"]["reason"]) == ("waiting", "Slurm (Resources)")
    machine.sh("scancel --name rival")
    assert laptop.reaches(job, "running")["waits_for"] is None
    machine.open()
    laptop.ending(job, state="succeeded")


def test_a_timeout_starts_when_the_job_does(laptop, machine):
    laptop.configure(sbatch=["--begin=now+8"])
    laptop.ending(laptop.start("true", "--timeout", "4s"), state="succeeded")


def test_a_pending_job_is_cancelled_in_slurm_too(laptop, machine):
    laptop.configure(sbatch=["--hold"])
    job = laptop.start(COUNT)
    pending(laptop, job, "JobHeldUser")
    laptop.ok("cancel", job)
    laptop.ending(job, state="cancelled", never_ran=True)
    assert machine.slurm_job(job, "State") == "CANCELLED"


def test_sbatch_options_apply(laptop):
    laptop.configure(sbatch=["--nodelist=n2", "--cpus-per-task", "3"])
    assert laptop.run("echo $SLURMD_NODENAME $SLURM_CPUS_PER_TASK").stdout == "n2 3\n"


def test_a_job_can_start_steps_on_its_nodes(laptop):
    laptop.configure(sbatch=["--nodes=2"])
    assert laptop.run("srun printenv SLURMD_NODENAME | sort").stdout == "n1\nn2\n"


def test_a_refused_submit_gives_slurms_words(laptop):
    laptop.configure(sbatch=["--partition=absent"])
    ended = laptop.ending(laptop.start(COUNT), state="failed", never_ran=True)
    assert "invalid partition" in ended["error"].lower()


def test_slurm_on_this_machine_needs_no_ssh(laptop, machine):
    laptop.program[:0] = [*machine.enter, f"--wdns={laptop.project}"]
    laptop.configure(ssh=None, ssh_args=None)
    done = laptop.run("echo $SLURM_JOB_ID; exit 7")
    assert (done.returncode, done.stdout, machine.logins()) == (7, "1\n", 0)


def test_the_time_limit_is_a_timeout(laptop, machine):
    laptop.configure(sbatch=["--time=1"])
    job = laptop.start(f"trap 'exit 0' TERM; {COUNT}; {GATE}")
    laptop.ending(job, patience=240, state="timed_out")
    assert (machine.slurm_job(job, "State"), machine.runs()) == ("TIMEOUT", 1)


@pytest.mark.parametrize("trap", ["true", "trap 'exit 0' TERM"])
def test_an_outside_scancel_cancels(laptop, machine, trap):
    job = laptop.start(f"{trap}; {COUNT}; {GATE}")
    machine.read("runs")
    machine.sh(f"scancel --name outlast-{job}")
    laptop.ending(job, state="cancelled", never_ran=False)


@pytest.mark.parametrize("node", ["is set down", "loses power"])
def test_a_failed_node_interrupts_and_is_not_retried(laptop, machine, node):
    job = laptop.start_gated()
    name = machine.slurm_job(job, "NodeList")
    if node == "loses power":
        wrapper = machine.wrapper_pid(job)
        machine.signal_service(name, "KILL")
        machine.sh(f"kill -KILL $(pgrep slurmstepd) {wrapper} {machine.read('runs')}")
    machine.sh(f"scontrol update NodeName={name} State=DOWN Reason=test")
    ended = laptop.ending(job, state="interrupted", exit_code=None, never_ran=False)
    assert "node" in ended["error"]
    assert (machine.slurm_job(job, "State"), machine.runs()) == ("NODE_FAIL", 1)


@pytest.mark.machine(forget_after=2)
@pytest.mark.parametrize("record", [True, False], ids=["with its ending", "with no ending"])
def test_a_job_that_slurm_has_forgotten(laptop, machine, record):
    job = laptop.start_gated()
    laptop.kill_daemon()
    if record:
        machine.open()
    else:
        machine.sh(f"kill -KILL {machine.wrapper_pid(job)} {machine.read('runs')}")
    until(lambda: not machine.slurm_job(job, "State"), "Slurm to forget the job")
    state, code = ("failed", 7) if record else ("interrupted", None)
    laptop.ending(job, state=state, exit_code=code, never_ran=False)
    assert machine.runs() == 1


def test_a_submit_to_a_stalled_controller_never_runs(laptop, machine):
    machine.signal_service("controller", "STOP")
    job = laptop.start(COUNT)
    laptop.ending(job, state="failed", never_ran=True)
    # The controller now reads the submit that sbatch gave up on, and schedules it.
    machine.signal_service("controller", "CONT")
    until(lambda: machine.slurm_job(job, "State"), "the late submit")
    machine.drain()
    assert machine.runs() == 0


@pytest.mark.parametrize("signal", ["STOP", "KILL"])
def test_a_job_runs_to_its_ending_without_the_controller(laptop, machine, signal):
    job = laptop.start_gated(then="echo after; exit 7")
    machine.signal_service("controller", signal)
    # A second call means that the first has failed, which must not count as an ending.
    calls = len(machine.squeue_calls())
    until(lambda: len(machine.squeue_calls()) >= calls + 2, "squeue to fail")
    assert laptop.show(job)["state"] == "running"
    machine.open()
    laptop.ending(job, exit_code=7, output="before\nafter\n")


@pytest.mark.parametrize("cancel", [False, True], ids=["followed", "cancelled"])
def test_a_reused_job_id_is_not_taken_for_ours(laptop, machine, cancel):
    laptop.configure(sbatch=["--hold"])
    job = laptop.start(COUNT)
    pending(laptop, job, "JobHeldUser")
    slurm_id = machine.slurm_job(job, "JobID")
    laptop.kill_daemon()
    kill_controller(machine)
    machine.sh(f"rm {machine.root}/state/job_state*; slurmctld -c > /dev/null 2>&1")
    assert machine.sh("sbatch --parsable --wrap 'sleep 600'", user="builder") == slurm_id

    def other():
        return machine.sh(f"squeue --noheader --states all --jobs {slurm_id} --format %T")

    until(lambda: other() == "RUNNING", "the other job to run")
    if cancel:
        laptop.cli("cancel", job)
    assert laptop.ending(job, never_ran=True, exit_code=None)["state"] != "succeeded"
    assert (other(), machine.runs()) == ("RUNNING", 0)
