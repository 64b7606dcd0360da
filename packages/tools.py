"""Running the packaging tools, and installing those that come from PyPI."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROJECT = HERE.parent
CARGO_TARGET = Path(os.environ.get("CARGO_TARGET_DIR", PROJECT / "target")).resolve()


def find(program: str | Path) -> str:
    return shutil.which(program) or sys.exit(f"packages/build: install `{program}` first")


def run(
    program: str | Path, *arguments: str | Path, cwd: Path = PROJECT, env: dict | None = None
) -> None:
    """Its output goes to stderr, so that stdout only lists the packages."""
    subprocess.run([find(program), *arguments], cwd=cwd, env=env, stdout=sys.stderr, check=True)


def output(program: str, *arguments: str | Path, cwd: Path = PROJECT) -> str:
    command = [find(program), *arguments]
    return subprocess.check_output(command, cwd=cwd, encoding="utf-8").strip()


def install() -> Path:
    """Installs requirements.txt under Cargo's target folder, and gives the folder of programs."""
    venv = CARGO_TARGET / "packages-python"
    programs = venv / ("Scripts" if os.name == "nt" else "bin")
    wanted, installed = HERE / "requirements.txt", venv / "requirements.txt"
    if not installed.exists() or installed.read_bytes() != wanted.read_bytes():
        run(sys.executable, "-m", "venv", "--clear", venv)
        pip = find(programs / ("pip.exe" if os.name == "nt" else "pip"))
        run(pip, "install", "--quiet", "--disable-pip-version-check", "--requirement", wanted)
        shutil.copy(wanted, installed)
    return programs


def copy_licences(folder: Path) -> None:
    for licence in PROJECT.glob("LICENSE-*"):
        shutil.copy(licence, folder)
