"""One `tailrace run` of generator -> builder -> relay -> sink, watched from outside."""

import contextlib
import dataclasses
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

WATCHDOG_SECONDS = 30
DOMAIN = "chaos"
STAGES = {"generator": "generator", "builder": "builder", "relay": "relay", "sink": "file-sink"}

Json = dict[str, Any]


class Failure(Exception):
    """Tailrace broke a promise."""


@dataclasses.dataclass(frozen=True)
class Shape:
    sources: int
    frames: int
    generators: int = 1
    workers: int = 1  # Replicas of the builder, and of the relay.

    def topology(self, commands: dict[str, list[str]]) -> str:
        """`commands` replaces the stock devices of the stages that it names."""
        # Shares are large enough to be lent, and pools small enough for a leak to stop the run.
        options: dict[str, Json] = {
            "generator": {"replicas": self.generators, "sources": self.sources, "seed": 7,
                          "frames": self.frames, "size": 1000, "memory": "4MiB"},
            "builder": {"replicas": self.workers, "timeout": "2s"},
            "relay": {"replicas": self.workers},
            "sink": {"path": "recording.tlr"},
        }
        lines = []
        for name, kind in STAGES.items():
            program: Json = {"command": commands[name]} if name in commands else {"type": kind}
            keys = {**program, **options[name], "restart": "on-failure", "max_restarts": 1000}
            lines += [f"[device.{name}]", *(f"{k} = {json.dumps(v)}" for k, v in keys.items())]
        for sender, receiver in zip(STAGES, list(STAGES)[1:]):
            pattern = "by-frame" if receiver == "builder" else "push"
            lines += ["[[channel]]", f'from = "{sender}"', f'to = "{receiver}"',
                      f'pattern = "{pattern}"', 'delivery = "at-least-once"']
        return "\n".join(lines) + "\n"


def session_of(pid: int) -> int | None:
    """Nothing for a process that has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if fields[0] in "ZX" else int(fields[3])


class Run:
    """Has a session of its own, which is how its processes are told from all others."""

    def __init__(self, tailrace: Path, directory: Path, topology: str) -> None:
        self.tailrace = tailrace
        self.directory = directory
        self.recording = directory / "recording.tlr"
        self.environment = {**os.environ, "TAILRACE_DIR": str(directory / "sockets")}
        (directory / "sockets").mkdir(mode=0o700)
        (directory / "topology.toml").write_text(topology)
        with open(directory / "log", "w") as log:
            self.supervisor = subprocess.Popen(
                [tailrace, "run", "topology.toml", "--domain", DOMAIN, "--report", "report.json"],
                cwd=directory, env=self.environment, stdin=subprocess.DEVNULL, stdout=log,
                stderr=log, start_new_session=True)

    def ended(self) -> bool:
        return self.supervisor.poll() is not None

    def log(self) -> list[str]:
        return (self.directory / "log").read_text(errors="replace").splitlines()

    def ask(self, *arguments: str) -> "subprocess.CompletedProcess[str]":
        return subprocess.run([self.tailrace, *arguments], env=self.environment, text=True,
                              capture_output=True, timeout=WATCHDOG_SECONDS)

    def devices(self) -> list[Json]:
        """Empty before the supervisor listens, and after it has stopped."""
        answer = self.ask("status", "--domain", DOMAIN, "--json")
        if answer.returncode not in (0, 2):
            raise Failure(f"status failed: {answer.stderr}")
        return list(json.loads(answer.stdout)["devices"]) if answer.returncode == 0 else []

    def send(self, pid: int, number: signal.Signals) -> bool:
        """Returns false if the process has gone. A later owner of its id is never signalled."""
        try:
            handle = os.pidfd_open(pid)
        except ProcessLookupError:
            return False
        try:
            if session_of(pid) != self.supervisor.pid:
                return False
            signal.pidfd_send_signal(handle, number)
            return True
        except ProcessLookupError:
            return False
        finally:
            os.close(handle)

    def processes(self) -> list[int]:
        pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
        return [pid for pid in pids if session_of(pid) == self.supervisor.pid]

    def wait_until(self, what: str, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + WATCHDOG_SECONDS
        while not condition():
            if self.ended() and not condition():
                raise Failure(f"the run ended before {what}")
            if time.monotonic() > deadline:
                raise Failure(f"waited {WATCHDOG_SECONDS} s until {what}\n{self.who_is_stuck()}")
            time.sleep(0.002)

    def who_is_stuck(self) -> str:
        lines = [self.ask("status", "--domain", DOMAIN).stdout]
        for device in self.devices():
            with contextlib.suppress(OSError):
                tasks = sorted(Path(f"/proc/{device['pid']}/task").iterdir())
                places = ", ".join((task / "wchan").read_text() for task in tasks)
                lines.append(f"the threads of {device['name']} wait in: {places}")
        return "\n".join(lines)

    def finish(self) -> Json:
        """Waits for a clean end that leaves nothing behind, and returns the report."""
        self.wait_until("the run ends", self.ended)
        if self.supervisor.returncode != 0:
            raise Failure(f"the run exited with status {self.supervisor.returncode}")
        # A restart would otherwise hide a device that crashed by itself.
        for line in self.log():
            if "restarting it" in line and "SIGKILL" not in line or "Sanitizer" in line:
                raise Failure(f"a device failed by itself: {line}")
        if left := self.processes():
            raise Failure(f"processes were left behind: {left}")
        if sockets := [path.name for path in self.directory.rglob("*") if path.is_socket()]:
            raise Failure(f"sockets were left behind: {sockets}")
        return dict(json.loads((self.directory / "report.json").read_text()))

    def destroy(self) -> None:
        self.supervisor.kill()
        self.supervisor.wait()
        while left := self.processes():
            for pid in left:
                self.send(pid, signal.SIGKILL)


@contextlib.contextmanager
def running(tailrace: Path, topology: str) -> Iterator[Run]:
    with tempfile.TemporaryDirectory(prefix="chaos-") as directory:
        run = Run(tailrace, Path(directory), topology)
        try:
            yield run
        except Failure as failure:
            raise Failure("\n".join([str(failure), "The run said:", *run.log()[-60:]])) from None
        finally:
            run.destroy()


def run_main(main: Callable[[], None]) -> None:
    """Cleans up on SIGTERM too, and turns a Failure into a message and status 1."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    try:
        main()
    except Failure as failure:
        sys.exit(f"FAILED: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
