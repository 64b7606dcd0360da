#!/usr/bin/env python3
"""Stands in for Cargo when maturin is to pack the programs in OUTLAST_PROGRAMS.

Asked to compile a program, it reports the one that is there. All else goes to the real Cargo.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

arguments = sys.argv[1:]
os.environ.pop("CARGO", None)
if arguments[0] != "rustc":
    sys.exit(subprocess.call(["cargo", *arguments]))


def option(name: str) -> str:
    return arguments[arguments.index(name) + 1]


query = ["metadata", "--no-deps", "--format-version=1", "--manifest-path"]
workspace = json.loads(subprocess.check_output(["cargo", *query, option("--manifest-path")]))
[package] = (it for it in workspace["packages"] if it["name"] == "outlast")
[target] = (
    it for it in package["targets"] if (it["kind"], it["name"]) == (["bin"], option("--bin"))
)
suffix = ".exe" if "windows" in option("--target") else ""
program = str(Path(os.environ["OUTLAST_PROGRAMS"], target["name"] + suffix))
artifact = {
    "reason": "compiler-artifact",
    "package_id": package["id"],
    "manifest_path": package["manifest_path"],
    "target": target,
    # The message must have these fields, which maturin does not use.
    "profile": {
        "opt_level": "s",
        "debug_assertions": False,
        "overflow_checks": False,
        "test": False,
    },
    "features": [],
    "filenames": [program],
    "executable": program,
    "fresh": True,
}
print(json.dumps(artifact))
