"""The `outlast` program that a wheel installs along with this SDK."""

import os


def packaged_program() -> str | None:
    """Its path, or None if the SDK was installed alone. It need not be on PATH."""
    # Slow to import, and only needed to start a daemon.
    from importlib import metadata

    try:
        files = metadata.files("outlast") or []
    except metadata.PackageNotFoundError:
        return None
    paths = (file.locate() for file in files if file.name in ("outlast", "outlast.exe"))
    return next((os.path.realpath(path) for path in paths if os.path.isfile(path)), None)
