"""Arguments stay arguments, and only the variables that were asked for travel."""

import pytest
from laptop import GATE

ARGUMENTS = [
    *["", " ", "a  b", "it's", '"quoted"', "back\\slash", "\\", "two\nlines\n", "\t", "ü✓"],
    *["$HOME", "$(id)", "`id`", "*", "~", "a;b", "a|b&", "!!", "{a,b}", "%j", "-n", "#SBATCH -H"],
]


def login_shell(name, *marks):
    machine = pytest.mark.machine(login_shell=f"/usr/bin/{name}")
    return pytest.param(name, marks=[machine, *marks])


@pytest.mark.parametrize(
    "shell",
    [login_shell("tcsh", pytest.mark.basics), *map(login_shell, ["bash", "dash", "fish", "zsh"])],
)
def test_arguments_and_values_arrive_as_they_were_given(laptop, machine, shell):
    assert machine.sh("getent passwd builder").endswith(shell)
    value = "".join(ARGUMENTS)
    printer = ["sh", "-c", 'printf "<%s>" "$VALUE" "$@"', "sh"]
    output = laptop.ok("run", "--on", "box", "--env", f"VALUE={value}", "--", *printer, *ARGUMENTS)
    assert output == "".join(f"<{word}>" for word in [value, *ARGUMENTS])


def test_an_argument_need_not_be_text(laptop):
    output = laptop.ok("run", "--on", "box", "--", "sh", "-c", 'printf "$0" | od -An -tx1', b"\xff")
    assert output.split() == ["ff"]


def test_a_login_may_print_a_banner(laptop, machine):
    (machine.home / ".bashrc").write_text("echo Welcome; echo Beware >&2; printf 'no newline'\n")
    done = laptop.run("echo only this; exit 7")
    assert (done.returncode, done.stdout) == (7, "only this\n")


def test_only_env_variables_travel(laptop):
    # The daemon is started by this call, so it has the private variable too.
    done = laptop.run("env", "--env", "ASKED=yes", PRIVATE="stays-here")
    assert "ASKED=yes" in done.stdout.splitlines()
    assert "stays-here" not in done.stdout and str(laptop.root) not in done.stdout
    assert f"OUTLAST_JOB={laptop.json('show')['id']}" in done.stdout.splitlines()


def test_a_value_is_left_in_no_file_or_command_line(laptop, machine):
    value = "not-for-others"
    job = laptop.start(f"echo ${{#TOKEN}}; {GATE}", "--env", f"TOKEN={value}")
    laptop.printed(job, str(len(value)))
    places = [laptop.directory, machine.home, machine.root / "state"]
    files = [path for place in places for path in place.rglob("*") if path.is_file()]
    assert [path for path in files if value.encode() in path.read_bytes()] == []
    assert value not in machine.sh("ps -e -ww -o args")
    assert machine.job_directory(job).stat().st_mode & 0o077 == 0


def test_cwd_and_dir_are_remote_paths(laptop, machine):
    machine.sh("mkdir 'my work'", user="builder")
    laptop.configure(dir="~/it's 100%j here")
    job = laptop.start("pwd", "--cwd", f"{machine.home}/my work")
    laptop.ending(job, output=f"{machine.home}/my work\n")
    assert (machine.home / "it's 100%j here" / job / "exit").exists()


def test_stdin_is_empty(laptop):
    assert laptop.run("wc -c").stdout == "0\n"
