"""The suite `cluster`: whole runs of real processes, on hosts made of namespaces."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .launchers import PROGRAMS
from .model import TAILRACE, BenchError, Case, Contender, Settings

RUNS = Path(__file__).resolve().parents[1] / "cluster" / "runs.py"

FEWEST_HOSTS = 64
MOST_HOSTS = 250  # The lab's network has no more addresses.
HOSTS_A_CPU = 64
MIB_A_HOST = 64


def hosts_that_fit() -> int:
    """As many as start in a few seconds, and take at most half of the free memory."""
    free = re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())
    by_memory = int(free[1]) // 1024 // 2 // MIB_A_HOST if free else 0
    by_time = HOSTS_A_CPU * len(os.sched_getaffinity(0))
    return max(FEWEST_HOSTS, min(by_memory, by_time, MOST_HOSTS))


class Lab:
    """Made for a case's first reading, and kept for the rest."""

    def __init__(self) -> None:
        self._stack = ExitStack()
        self._process: subprocess.Popen[str] | None = None
        self._socket_counts: list[float] = []

    @contextmanager
    def running(self) -> Iterator[None]:
        with self._stack:
            try:
                yield
            finally:
                self._process = None

    def _ask(self, settings: Settings) -> Mapping[str, float]:
        if self._process is None:
            # It ends, with all that it has started, when its input is closed.
            self._process = self._stack.enter_context(subprocess.Popen(
                [sys.executable, "-B", str(RUNS), str(PROGRAMS), str(settings["hosts"])],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), f"{json.dumps(dict(settings))}\n".encode())
        answer = self._process.stdout.readline()
        if not answer.startswith("{"):
            raise BenchError(f"a run in the lab failed: {answer.strip() or 'see above'}")
        figures: Mapping[str, float] = json.loads(answer)
        return figures

    def connections(self, settings: Settings) -> float:
        figures = self._ask(settings)
        self._socket_counts.append(figures["sockets"])
        return figures["connections"]

    def sockets(self, settings: Settings) -> float:
        """From the same runs as the connections, if those have been counted."""
        if not self._socket_counts:
            self.connections(settings)
        return self._socket_counts.pop(0)

    def sends(self, settings: Settings) -> float:
        return self._ask(settings)["sends"]

    def seconds(self, settings: Settings) -> float:
        return self._ask(settings)["seconds"]


def cases() -> list[Case]:
    lab = Lab()
    large: Settings = {"hosts": hosts_that_fit(), "each_host": 8}
    small: Settings = {"hosts": 16, "each_host": 4}

    def case(name: str, unit: str, *contenders: Contender) -> Case:
        return Case(name, unit, False, float, {}, contenders, service=lab.running)

    return [
        case("sockets_at_start", "connections", Contender(
            TAILRACE, take=lab.connections, settings={**large, "work": "sockets"},
            method="the most connected sockets of any device's process, from /proc")),
        case("all_sockets_at_start", "sockets", Contender(
            TAILRACE, take=lab.sockets, settings={**large, "work": "sockets"},
            method="the same, with listening sockets too")),
        case("root_sends", "transmissions", Contender(
            TAILRACE, take=lab.sends, settings={**large, "work": "broadcast", "by": "tree"},
            method="the root's connections on which the kernel sent bytes during `ctl pause`")),
        case("root_sends_multicast", "transmissions", Contender(
            TAILRACE, take=lab.sends, settings={**large, "work": "broadcast", "by": "multicast"},
            method="the same, and its multicast packets of data that are no repairs")),
        case("startup", "s",
             Contender(TAILRACE, take=lab.seconds, settings={**small, "work": "startup"},
                       method="mpirun starts a supervisor on each host, and that its devices"),
             Contender("openmpi", take=lab.seconds, knobs={"modex": ["full", "lazy"]},
                       settings={**small, "work": "mpi_startup", "pml": "ob1",
                                 "btl": "self,vader,tcp", "mpi_yield_when_idle": 1},
                       method="the same mpirun starts ranks that call MPI_Init and MPI_Barrier")),
    ]
