"""Starts the processes of one run, and sees that none outlives it."""

import os
import select
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .model import BenchError, Command, Contender, Settings

TIMEOUT_SECONDS = 30


@contextmanager
def scratch_directory() -> Iterator[Path]:
    # Not under $TMPDIR, which may be too long a path for the Unix sockets in here.
    with tempfile.TemporaryDirectory(prefix="tailrace-bench-", dir="/tmp") as name:
        yield Path(name)


@contextmanager
def started(command: Command, log: Path) -> Iterator["subprocess.Popen[bytes]"]:
    """Runs a command in a process group of its own, which is ended on the way out."""
    with log.open("ab") as output:
        try:
            process = subprocess.Popen(
                command.words, env={**os.environ, **command.environment}, start_new_session=True,
                stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        except OSError as error:
            raise BenchError(f"cannot start {command.words[0]}: {error.strerror}") from error
    try:
        yield process
    finally:
        # Launchers and daemons clean up after themselves if they are asked first.
        for stop in (signal.SIGTERM, signal.SIGKILL):
            if process.poll() is None:
                os.killpg(process.pid, stop)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(5)


def _await_all(processes: Sequence["subprocess.Popen[bytes]"]) -> str | None:
    """Says what went wrong, if anything did. It sleeps, so as to take no core from the run."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    with ExitStack() as stack:
        running = {os.pidfd_open(process.pid): process for process in processes}
        for descriptor in running:
            stack.callback(os.close, descriptor)
        while running:
            ended, _, _ = select.select(running, [], [], max(0, deadline - time.monotonic()))
            if not ended:
                return f"did not end within {TIMEOUT_SECONDS} s"
            for descriptor in ended:
                if status := running.pop(descriptor).wait():
                    return f"ended with status {status}"
    return None


def take_reading(contender: Contender, settings: Settings) -> float:
    """Makes one run, and returns the one number that its processes report."""
    with scratch_directory() as directory:
        log = directory / "output"
        commands = contender.launch(settings, directory)
        with ExitStack() as stack:
            fault = _await_all([stack.enter_context(started(each, log)) for each in commands])
        lines = log.read_text(errors="replace").splitlines()
    readings = contender.read(lines)
    if fault is None and len(readings) == 1:
        return readings[0]
    raise BenchError("\n  ".join([f"a run {fault or 'did not give one reading'}:",
                                  *(shlex.join(each.words) for each in commands), *lines[-20:]]))
