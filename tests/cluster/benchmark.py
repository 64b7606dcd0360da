"""Measures remote jobs on the test cluster, and prints a Markdown table. Run benches/remote."""

import argparse
import contextlib
import fcntl
import os
import random
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

from laptop import Laptop
from machine import Machine
from waiting import until


@contextlib.contextmanager
def cluster(engine):
    with Machine(slurm=engine == "slurm") as machine, Laptop(machine, engine) as laptop:
        yield laptop, machine


def row(what, outlast, beside=""):
    print(f"| {what} | {outlast} | {beside} |", flush=True)


def spread(seconds):
    return f"{statistics.median(seconds) * 1000:.0f} ms (worst {max(seconds) * 1000:.0f})"


def timed(command, laptop):
    began = time.perf_counter()
    subprocess.run(command, env=laptop.env, cwd=laptop.project, check=True, capture_output=True)
    return time.perf_counter() - began


def launch(options):
    """Takes turns with ssh, so that both meet the same load."""
    with cluster("process") as (laptop, machine):
        ssh = ["ssh", "-n", "-F", machine.ssh_config, "-S", laptop.root / "shared"]
        subprocess.run([*ssh, "-M", "-N", "-f", "box"], env=laptop.env, check=True)
        assert laptop.run("true").returncode == 0
        start, run, bare = [], [], []
        for _ in range(options.rounds):
            start.append(timed([*laptop.program, "start", "--on", "box", "--", "true"], laptop))
            laptop.ok("wait")
            run.append(timed([*laptop.program, "run", "--on", "box", "--", "true"], laptop))
            bare.append(timed([*ssh, "box", "true"], laptop))
        for what, seconds in [("warm `start --on`", start), ("warm `run --on`, to its exit", run)]:
            ratio = statistics.median(seconds) / statistics.median(bare)
            row(what, f"{spread(seconds)}, {ratio:.1f}x", f"shared `ssh box true`: {spread(bare)}")


def notice(options):
    """Each job is silent for a while first, so that the polls have slowed down."""
    for engine in ("process", "slurm"):
        with cluster(engine) as (laptop, _):
            delays = []
            for _ in range(max(options.rounds // 5, 1)):
                laptop.start(f"sleep {random.uniform(4, 8):.2f}; date +%s.%N")
                (told,) = laptop.json("inbox", "--wait", "100s", "--ack")
                arrived = time.time()
                assert told["state"] == "succeeded", told
                delays.append(arrived - float(laptop.show(told["job"])["output"]))
            row(f"exit to notice, {engine}", spread(delays))


def cpu_seconds(pid):
    """Counts the children that the process has waited for, too."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def resident_mib(pid):
    return (
        int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20
    )


def many(options):
    """The nodes run 16 of the jobs, and the rest are pending."""
    with cluster("slurm") as (laptop, machine):
        daemon = laptop.json("status")["pid"]
        began = time.monotonic()
        script = f"flock --shared {machine.home}/lock true"
        with (machine.home / "lock").open("w") as lock, ThreadPoolExecutor(4) as pool:
            fcntl.flock(lock, fcntl.LOCK_EX)
            list(pool.map(lambda _: laptop.start(script), range(options.jobs)))
            until(lambda: len(machine.sh("squeue -h -o %i").split()) == options.jobs, "the submits")
            submits = f"{time.monotonic() - began:.0f} s, {len(machine.squeue_calls())} `squeue`"
            row(f"submit {options.jobs} Slurm jobs", submits)
            follow(options, machine, daemon)

        def unfinished():
            time.sleep(5)
            return laptop.json("status")["running"]

        began, calls = time.monotonic(), len(machine.squeue_calls())
        until(lambda: not unfinished(), "the jobs to end", patience=1800)
        succeeded = sum(job["state"] == "succeeded" for job in laptop.json("list", "--all"))
        calls = len(machine.squeue_calls()) - calls
        took = f"{time.monotonic() - began:.0f} s, {calls} `squeue`"
        row("run them to their ends", f"{succeeded} succeeded, {took}")
        row("ssh connections in all", machine.logins())


def follow(options, machine, daemon):
    shells = machine.sh("pgrep -u builder -P $(pgrep -d , -u builder sshd)").split()

    def remote_cpu_seconds():
        # The machine numbers its processes apart, so these are read from its own /proc.
        return sum(cpu_seconds(f"{machine.pid}/root/proc/{shell}") for shell in shells)

    began, here, there = time.time(), cpu_seconds(daemon), remote_cpu_seconds()
    time.sleep(options.watch)
    calls = [call for call in machine.squeue_calls() if call > began]
    gaps = ", ".join(f"{later - earlier:.0f}" for earlier, later in pairwise([began, *calls]))
    row(f"`squeue` calls in the next {options.watch} s", f"{len(calls)}, after gaps of {gaps} s")
    share = (cpu_seconds(daemon) - here) / options.watch
    row("the daemon meanwhile", f"{share:.1%} of a core, {resident_mib(daemon):.0f} MiB resident")
    share = (remote_cpu_seconds() - there) / options.watch
    row(f"its {len(shells)} shells on the login node meanwhile", f"{share:.1%} of a core")


ROWS = {"launch": launch, "notice": notice, "many": many}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="benches/remote", description=__doc__)
    parser.add_argument("--only", choices=ROWS, help="take one measurement")
    parser.add_argument("--rounds", type=int, default=40, help="launches to time")
    parser.add_argument("--jobs", type=int, default=1000, help="Slurm jobs to follow")
    parser.add_argument("--watch", type=int, default=200, help="seconds to follow them for")
    options = parser.parse_args()
    print("| | Outlast | beside it |\n|---|---|---|", flush=True)
    for name, measure in ROWS.items():
        if options.only in (None, name):
            measure(options)
