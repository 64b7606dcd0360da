"""The working tree goes there, results come back, and both are pruned with the job."""

import io
import json
import random
import tarfile
from pathlib import Path

import pytest
from laptop import COUNT, GATE
from waiting import until


@pytest.fixture
def engine():
    return "process"


@pytest.fixture
def project(laptop):
    laptop.configure(sync="git")
    (laptop.project / "src").mkdir()
    for name in ("kept", "edited", "deleted", "src/inner"):
        (laptop.project / name).write_text("committed\n")
    (laptop.project / ".gitignore").write_text("ignored\n")
    laptop.git("init")
    laptop.git("add", ".")
    laptop.git("commit", "--message", "Start")
    return laptop.project


def beside_log(ended):
    return Path(ended["log_path"]).parent


@pytest.mark.basics
@pytest.mark.parametrize("engine", ["process", "slurm"])
def test_the_tree_goes_as_it_is_and_a_result_comes_back(laptop, project):
    (project / "edited").write_text("uncommitted\n")
    (project / "deleted").unlink()
    (project / "ignored").touch()
    (project / "untracked").write_text("#!/bin/sh\ncat edited\n")
    (project / "untracked").chmod(0o755)
    job = laptop.start("ls; ./untracked > result", "--fetch", "result")
    ended = laptop.ending(job, state="succeeded", output="edited\nkept\nsrc\nuntracked\n")
    assert (beside_log(ended) / "result").read_text() == "uncommitted\n"
    assert not (project / "result").exists()


def test_odd_names_and_links_go_too(laptop, machine, project):
    names = ["a b", "-rf", "it's", "two\nlines", "$(id)", "ü*", "#hash"]
    for name in names:
        (project / name).write_text(name)
    (project / "link").symlink_to("kept")
    job = laptop.start("true")
    laptop.ending(job, state="succeeded")
    tree = machine.job_directory(job) / "tree"
    assert [(tree / name).read_text() for name in names] == names
    assert (tree / "link").readlink() == Path("kept")


def test_the_job_runs_in_the_callers_subdirectory(laptop, machine, project):
    job = laptop.start("pwd; cat inner", cwd=project / "src")
    laptop.ending(job, output=f"{machine.job_directory(job)}/tree/src\ncommitted\n")


def test_each_job_has_its_own_copy(laptop, machine, project):
    first = laptop.start(f"echo first >> kept; echo written; {GATE}; cat kept edited; ls")
    laptop.printed(first, "written")
    # The same size, and perhaps the same second, as the version that was sent.
    (project / "edited").write_text("COMMITTED\n")
    (project / "deleted").unlink()
    second = laptop.run("echo second >> kept; cat kept edited; ls")
    assert second.stdout == "committed\nsecond\nCOMMITTED\nedited\nkept\nsrc\n"
    machine.open()
    output = "written\ncommitted\nfirst\ncommitted\ndeleted\nedited\nkept\nsrc\n"
    laptop.ending(first, output=output)


def test_a_queued_job_gets_the_tree_as_it_was_at_launch(laptop, machine, project):
    laptop.start_gated("--queue", "one")
    job = laptop.start("cat edited", "--queue", "one")
    until((machine.job_directory(job) / "tree/edited").exists, "the copy")
    (project / "edited").write_text("later\n")
    machine.open()
    laptop.ending(job, output="committed\n")


def test_only_what_changed_is_sent(laptop, machine, project):
    def bytes_sent_for_a_job():
        def received():
            (link,) = json.loads(machine.sh("ip -json -stats link show eth0"))
            return link["stats64"]["rx"]["bytes"]

        before = received()
        assert laptop.run("wc -c < large").stdout == "4000000\n"
        return received() - before

    (project / "large").write_bytes(random.Random(0).randbytes(4_000_000))
    assert bytes_sent_for_a_job() > 4_000_000
    (project / "edited").write_text("changed\n")
    assert bytes_sent_for_a_job() < 200_000


def test_sync_outside_a_repository_says_so(laptop, machine):
    laptop.configure(sync="git")
    done = laptop.run(COUNT)
    assert done.returncode != 0 and "git" in done.stderr
    assert machine.runs() == 0


def test_fetch_brings_folders_even_from_a_failed_job(laptop):
    script = "mkdir -p out/deep; echo 1 > out/deep/a; echo 2 > 'b c'; echo 3 > unasked; exit 7"
    ended = laptop.ending(laptop.start(script, "--fetch", "out", "--fetch", "b c"), exit_code=7)
    assert (beside_log(ended) / "out/deep/a").read_text() == "1\n"
    assert (beside_log(ended) / "b c").read_text() == "2\n"
    assert not (beside_log(ended) / "unasked").exists()


def test_a_missing_path_is_told_and_the_rest_is_fetched(laptop):
    job = laptop.start("echo 1 > made", "--fetch", "absent", "--fetch", "made")
    ended = laptop.ending(job, state="succeeded", exit_code=0)
    assert "absent" in laptop.notices(job, "completed")[0]["text"]
    assert (beside_log(ended) / "made").read_text() == "1\n"


@pytest.mark.parametrize("path", ["/etc/hostname", "../up", "out/../../up", "output.log", "."])
def test_fetch_refuses_a_path_that_would_land_elsewhere(laptop, machine, path):
    done = laptop.run(COUNT, "--fetch", path)
    assert done.returncode in (2, 125) and path in done.stderr
    assert machine.runs() == 0


def test_fetch_leaves_out_symbolic_links(laptop):
    links = f"ln -s {laptop.project} out/folder; ln -s {laptop.project} link"
    job = laptop.start(f"mkdir out; touch out/plain; {links}", "--fetch", "out", "--fetch", "link")
    here = beside_log(laptop.ending(job, state="succeeded"))
    assert [path.name for path in (here / "out").iterdir()] == ["plain"]
    assert not (here / "link").is_symlink()
    assert list(laptop.project.iterdir()) == []


@pytest.mark.parametrize("fault", ["climbs", "is absolute", "follows a link", "is the log"])
def test_fetch_writes_nothing_that_a_faulty_archive_names(laptop, machine, fault):
    name = {
        "climbs": "./out/../../../../project/stray",
        "is absolute": f"{laptop.project}/stray",
        "follows a link": "./out/link/stray",
        "is the log": "./output.log",
    }[fault]
    with tarfile.open(machine.home / "archive", "w") as archive:
        link = tarfile.TarInfo("./out/link")
        link.type, link.linkname = tarfile.SYMTYPE, str(laptop.project)
        archive.addfile(link)
        stray = tarfile.TarInfo(name)
        stray.size = len(b"stray")
        archive.addfile(stray, io.BytesIO(b"stray"))
    tar = machine.root / "bin/tar"
    tar.write_text("#!/bin/sh\ntouch ~/packed\ncat ~/archive\n")
    tar.chmod(0o755)

    job = laptop.start("mkdir out; echo real", "--fetch", "out")
    laptop.ending(job, exit_code=0)
    assert (machine.home / "packed").exists()
    assert (list(laptop.project.iterdir()), laptop.log(job)) == ([], b"real\n")


def test_the_next_daemon_fetches(laptop, machine):
    job = laptop.start_gated("--fetch", "result", then="echo 42 > result")
    laptop.kill_daemon()
    machine.open()
    ended = laptop.ending(job, state="succeeded")
    assert (beside_log(ended) / "result").read_text() == "42\n"


@pytest.mark.parametrize("case", ["acknowledged", "unacknowledged", "next daemon"])
def test_prune_removes_the_remote_files_of_finished_jobs(laptop, machine, project, case):
    running = laptop.start_gated()
    finished = laptop.start("echo done")
    laptop.ending(finished, state="succeeded")
    assert machine.job_directory(finished).is_dir()
    if case != "unacknowledged":
        laptop.ok("ack", finished)
    if case == "next daemon":
        laptop.kill_daemon()
    laptop.ok("prune", "--max-age", "0s")
    until(lambda: not machine.job_directory(finished).exists(), "the directory to go")
    assert (machine.job_directory(running) / "tree/kept").exists()
