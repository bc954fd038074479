"""What the tests of the Python host share."""

import subprocess
import sys
import textwrap
import threading
import time

MIB = 1 << 20

# Seconds after which something that must happen is taken never to.
PATIENCE = 30


class Gate:
    """A task that does not return until it is opened."""

    def __init__(self):
        self.reached = threading.Event()
        self.opened = threading.Event()

    def __call__(self, task, *views):
        self.reached.set()
        assert self.opened.wait(PATIENCE)

    def open(self):
        self.opened.set()


def until(condition):
    """Waits for something that another thread does, and that has no future."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def outcome_of(program):
    """Runs it in a new interpreter."""
    return subprocess.run(
        [sys.executable, "-B", "-c", textwrap.dedent(program)],
        capture_output=True,
        text=True,
        cwd="/",
        timeout=2 * PATIENCE,
    )


def output_of(program):
    """The same for one that must end well and complain of nothing."""
    done = outcome_of(program)
    assert (done.returncode, done.stderr) == (0, ""), f"status {done.returncode}: {done.stderr}"
    return done.stdout.strip()
