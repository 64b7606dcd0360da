"""The SDK's error, and its log."""

import logging

log = logging.getLogger("outlast")


class Error(Exception):
    """A request was refused, or the daemon could not be reached. A job that failed is no error.

    `code` is the daemon's, such as `unknown_job` or `denied`, or one of the SDK's own:
    `no_daemon`, `cannot_start`, `lost`, `bad_directory`, `directory_gone` and `closed`.
    """

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


def closed() -> Error:
    return Error("closed", "the Outlast client is closed")


def lost(why: object) -> Error:
    return Error("lost", f"lost the daemon: {why}")
