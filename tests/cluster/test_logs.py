"""The log is mirrored byte for byte, and capped on both sides."""

import random

import pytest
from waiting import HANG


def test_any_bytes_arrive_unchanged(laptop, machine):
    data = random.Random(0).randbytes(3_000_000)
    (machine.home / "data").write_bytes(data)
    job = laptop.start("cat data")
    laptop.ending(job, state="succeeded")
    assert laptop.log(job) == data


def test_follow_prints_lines_as_they_come(laptop, machine):
    job = laptop.start_gated(then="echo after")
    follow = laptop.spawn("logs", "--follow", job)
    assert follow.stdout.readline() == "before\n"
    machine.open()
    assert follow.wait(HANG) == 0
    assert follow.stdout.read() == "after\n"


@pytest.mark.parametrize("watched", [True, False], ids=["watched", "with no daemon"])
def test_the_cap_holds_on_both_sides(laptop, machine, watched):
    cap = 256 * 1024
    job = laptop.start_gated("--max-log", "256KiB", then="seq 1000000")
    if not watched:
        laptop.kill_daemon()
    machine.open()
    machine.read(f"outlast/{job}/exit")
    there = sum(part.stat().st_size for part in machine.job_directory(job).glob("log.*"))
    assert 0 < there <= cap

    laptop.ending(job, state="succeeded")
    whole = b"before\n" + b"".join(b"%d\n" % n for n in range(1, 1000001))
    log = laptop.log(job)
    assert len(log) <= cap
    head, _, rest = log.partition(b"[outlast: ")
    dropped, _, tail = rest.partition(b" bytes of output were dropped here]\n")
    assert whole.startswith(head[:-1]) and head.startswith(b"before\n1\n2\n")
    assert whole.endswith(tail) and len(tail) >= cap // 8
    # A newline is added to a head that ends within a line.
    assert len(head) + int(dropped) + len(tail) - len(whole) in (0, 1)


def test_a_crash_of_the_daemon_repeats_no_output(laptop, machine):
    job = laptop.start_gated(then="echo after")
    laptop.kill_daemon()
    laptop.reaches(job, "running")
    machine.open()
    laptop.ending(job, state="succeeded")
    assert laptop.log(job) == b"before\nafter\n"
