"""Waiting for something that must happen."""

import time

# How many seconds pass before it counts as a hang. Slurm is polled as seldom as once a minute.
HANG = 120


def until(probe, what, patience=HANG):
    """Polls until `probe` gives something true, and gives that."""
    deadline = time.monotonic() + patience
    pause = 0.02
    while not (found := probe()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.3)
    return found
