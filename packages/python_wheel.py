"""The wheel: both programs and the Python SDK, put together by maturin."""

import json
import os
import shutil
import sys
from pathlib import Path

import tools
from targets import Target, host_triple
from tools import HERE, PROJECT

SDK = PROJECT / "sdk/python"


def build(target: Target, programs: Path | None, stage: Path, out: Path) -> Path:
    """Compiles the programs, unless they are given, and gives the path of the wheel."""
    write_project(stage)
    installed = tools.install()
    env = os.environ | {
        "PATH": f"{installed}{os.pathsep}{os.environ['PATH']}",
        "CARGO_TARGET_DIR": str(tools.CARGO_TARGET),
        # Without this, the programs would need a Visual C++ runtime, which Windows lacks.
        "CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS": "-C target-feature=+crt-static",
    }
    options = ["--release", "--locked", "--target", target.triple, "--out", stage / "out"]
    is_cross = target.triple != host_triple()
    if is_cross and target.triple.endswith("-msvc") and os.name != "nt":
        sys.exit("packages/build: that target needs Windows; use x86_64-pc-windows-gnu here")
    if programs:
        env |= cargo_that_gives(programs, stage)
    else:
        prepare_to_compile(target)
        if target.os == "linux":
            # Zig links against glibc 2.17, and maturin refuses a program that needs a later one.
            options += ["--zig", "--compatibility", "manylinux2014"]
        elif is_cross and sys.platform != target.os:
            options += ["--zig"]
    maturin = shutil.which("maturin", path=installed) or "maturin"
    tools.run(maturin, "build", *options, cwd=stage, env=env)
    [wheel] = (stage / "out").glob("*.whl")
    return Path(shutil.copy(wheel, out))


def write_project(stage: Path) -> None:
    """A copy of the SDK's project, with its metadata, that is built along with the programs."""
    shutil.copytree(SDK / "src", stage / "src", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(SDK / "README.md", stage)
    tools.copy_licences(stage)
    _, start, metadata = (SDK / "pyproject.toml").read_text("utf-8").partition("[project]\n")
    # A JSON string is also a valid TOML string.
    manifest = json.dumps(str(PROJECT / "Cargo.toml"), ensure_ascii=False)
    head = (HERE / "maturin.toml").read_text("utf-8").replace('"__MANIFEST__"', manifest)
    (stage / "pyproject.toml").write_text(f"{head}\n{start}{metadata}", "utf-8")


def prepare_to_compile(target: Target) -> None:
    if target.os == "darwin" and sys.platform != "darwin" and "SDKROOT" not in os.environ:
        sys.exit("packages/build: that target needs a Mac, Apple's SDK in SDKROOT, or --programs")
    library = tools.output("rustc", "--print", "target-libdir", "--target", target.triple)
    if not Path(library).is_dir():
        tools.run("rustup", "target", "add", target.triple)


def cargo_that_gives(programs: Path, stage: Path) -> dict[str, str]:
    """Variables that make maturin pack these programs, since it has no option to skip Cargo."""
    script = HERE / "prebuilt_cargo.py"
    if os.name == "nt":
        script = stage / "cargo.cmd"
        script.write_text(f'@"{sys.executable}" "{HERE / "prebuilt_cargo.py"}" %*\n')
    # A copy, since maturin may move what it takes for Cargo's output.
    copies = stage / "programs"
    copies.mkdir()
    for program in programs.glob("outlast*"):
        if program.name.removesuffix(".exe") in ("outlast", "outlast-full"):
            shutil.copy(program, copies)
    return {"CARGO": str(script), "OUTLAST_PROGRAMS": str(copies)}
