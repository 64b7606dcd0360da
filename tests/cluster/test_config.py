"""Only configured remotes are used, on the terms that the config gives."""

import json

import pytest
from laptop import COUNT


@pytest.fixture
def engine():
    return "process"


@pytest.mark.parametrize("option", ["--pty", "--stdin", "--pipe", "--ready-port=4000"])
def test_what_is_not_supported_is_refused_by_name(laptop, machine, option):
    done = laptop.run(COUNT, option)
    assert done.returncode in (2, 125)
    assert option.strip("-").split("-")[0] in done.stderr
    assert machine.logins() == 0


def test_fetch_needs_a_remote(laptop):
    done = laptop.cli("run", "--fetch", "result", "--", "touch ran")
    assert done.returncode in (2, 125) and "fetch" in done.stderr + done.stdout
    assert not (laptop.project / "ran").exists()


def test_a_destination_that_is_not_configured_is_refused(laptop, machine):
    destination = f"builder@{machine.address}"
    by_person = laptop.cli("run", "--on", destination, "--", COUNT)
    by_model = laptop.cli("call", "shell", json.dumps({"command": COUNT, "on": destination}))
    for done in (by_person, by_model):
        assert done.returncode == 125 and "box" in done.stderr
    assert machine.logins() == 0


def test_deny_makes_no_job(laptop, machine):
    laptop.configure(permission="deny")
    assert laptop.run(COUNT).returncode == 125
    assert (laptop.json("list", "--all"), machine.logins()) == ([], 0)
    assert laptop.ok("run", "--", "echo here") == "here\n"


@pytest.mark.parametrize("answer, runs", [("allow", 1), ("deny", 0)])
def test_ask_waits_for_a_person(laptop, machine, answer, runs):
    laptop.configure(permission="ask")
    job = laptop.start(COUNT)
    (question,) = laptop.when(job, lambda shown: shown["questions"], "a question")["questions"]
    assert "box" in question["prompt"]
    assert machine.logins() == 0
    laptop.ok("answer", job, answer)
    laptop.ending(job, state="succeeded" if runs else "failed")
    assert machine.runs() == runs


@pytest.mark.parametrize("engine", ["process", "slurm"])
@pytest.mark.parametrize("crash", [False, True], ids=["same daemon", "next daemon"])
def test_jobs_are_followed_after_their_remote_is_removed(laptop, machine, crash):
    job = laptop.start_gated()
    cancelled = laptop.start("echo $$ > pid; sleep 600")
    pid = machine.read("pid")
    (laptop.directory / "config.toml").write_text("")
    laptop.ok("reload")
    if crash:
        laptop.kill_daemon()
    assert laptop.run(COUNT).returncode == 125
    laptop.ok("cancel", cancelled)
    assert not machine.is_alive(pid)
    machine.open()
    laptop.ending(job, exit_code=7, remote="box")
    assert machine.runs() == 1


def test_reload_changes_where_new_jobs_go_but_not_old_ones(laptop, machine):
    old = laptop.start_gated()
    laptop.configure(dir="~/elsewhere")
    laptop.ok("reload")
    new = laptop.start("true")
    laptop.ending(new, state="succeeded")
    assert (machine.home / "elsewhere" / new).is_dir()
    machine.open()
    laptop.ending(old, exit_code=7)
