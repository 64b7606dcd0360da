"""The platforms that there are packages for."""

from dataclasses import dataclass

from tools import output


@dataclass(frozen=True)
class Target:
    triple: str
    # As Node's `process.platform` and `process.arch` name it.
    os: str
    cpu: str

    @property
    def programs(self) -> list[str]:
        suffix = ".exe" if self.os == "win32" else ""
        return [f"outlast{suffix}", f"outlast-full{suffix}"]

    @property
    def npm_name(self) -> str:
        """The name that sdk/node/src/packaged.ts looks for."""
        return f"outlast-{self.os}-{self.cpu}"


TARGETS = {
    target.triple: target
    for target in [
        Target("x86_64-unknown-linux-gnu", "linux", "x64"),
        Target("aarch64-unknown-linux-gnu", "linux", "arm64"),
        Target("x86_64-apple-darwin", "darwin", "x64"),
        Target("aarch64-apple-darwin", "darwin", "arm64"),
        Target("x86_64-pc-windows-msvc", "win32", "x64"),
        Target("x86_64-pc-windows-gnu", "win32", "x64"),
    ]
}


def host_triple() -> str:
    return output("rustc", "--print", "host-tuple")
