"""The npm packages: one with the SDK and the command, and one with a platform's programs."""

import json
import shutil
import zipfile
from pathlib import Path

import tools
from targets import TARGETS, Target
from tools import HERE, PROJECT

SDK = PROJECT / "sdk/node"


def build(target: Target, wheel: Path, stage: Path, out: Path) -> list[Path]:
    """The programs are taken from the wheel, so that both kinds of package hold the same bytes."""
    sdk = json.loads((SDK / "package.json").read_text("utf-8"))
    main, platform = stage / "main", stage / "platform"
    of_platform = pack(platform, fill_platform(platform, sdk, target, wheel), out)
    return [pack(main, fill_main(main, sdk, out), out), of_platform]


def fill_main(folder: Path, sdk: dict, out: Path) -> dict:
    shutil.copytree(SDK / "src", folder / "src")
    for name in ["README.md", "package.json", "tsconfig.json"]:
        shutil.copy(SDK / name, folder)
    (folder / "bin").mkdir()
    shutil.copy(HERE / "launcher.js", folder / "bin/outlast.js")
    compile_sdk(folder, sdk)

    for_development = ["devDependencies", "scripts", "allowScripts"]
    manifest = {key: value for key, value in sdk.items() if key not in for_development}
    manifest |= {
        "bin": {"outlast": "bin/outlast.js"},
        "files": [*sdk["files"], "bin"],
        "optionalDependencies": platforms_in(out, sdk["version"]),
    }
    return manifest


def platforms_in(out: Path, version: str) -> dict[str, str]:
    """Dependencies on the platform tarballs in `out`. One that is missing would fail `npm ci`.

    Each names a file and not a version, so that npm never asks a registry for the package.
    """
    tarballs = {it.npm_name: f"{it.npm_name}-{version}.tgz" for it in TARGETS.values()}
    return {name: f"file:{file}" for name, file in tarballs.items() if (out / file).exists()}


def compile_sdk(folder: Path, sdk: dict) -> None:
    """Installs only the compiler and runs it. The SDK's other development tools are large."""
    compiler = tools.CARGO_TARGET / "packages-node"
    compiler.mkdir(parents=True, exist_ok=True)
    pinned = [f"{name}@{sdk['devDependencies'][name]}" for name in ["typescript", "@types/node"]]
    quiet = ["--prefer-offline", "--no-audit", "--no-fund", "--loglevel=warn"]
    tools.run("npm", "install", "--prefix", compiler, "--ignore-scripts", *quiet, *pinned)
    modules = compiler / "node_modules"
    tsc = modules / "typescript/bin/tsc"
    tools.run("node", tsc, "--project", folder, "--typeRoots", modules / "@types")


def fill_platform(folder: Path, sdk: dict, target: Target, wheel: Path) -> dict:
    (folder / "bin").mkdir(parents=True)
    with zipfile.ZipFile(wheel) as archive:
        for name in target.programs:
            [member] = (it for it in archive.namelist() if it.endswith(f".data/scripts/{name}"))
            program = folder / "bin" / name
            program.write_bytes(archive.read(member))
            program.chmod(0o755)
    return {
        "name": target.npm_name,
        "version": sdk["version"],
        "description": f"Outlast's programs for {target.os} on {target.cpu}",
        "license": sdk["license"],
        "os": [target.os],
        "cpu": [target.cpu],
        **({"libc": ["glibc"]} if target.os == "linux" else {}),
        "files": ["bin"],
    }


def pack(folder: Path, manifest: dict, out: Path) -> Path:
    manifest["files"].append("LICENSE-*")
    tools.copy_licences(folder)
    (folder / "package.json").write_text(json.dumps(manifest, indent=2) + "\n", "utf-8")
    return out / tools.output(
        "npm", "pack", "--loglevel=warn", "--pack-destination", out, cwd=folder
    )
