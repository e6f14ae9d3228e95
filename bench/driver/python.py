"""The suite `python`: two Python processes on one host. They report round trips a second."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from . import launchers, machine
from .local import CACHE_LINE, MIB, SINGLE_COPY
from .model import TAILRACE, Case, Command, Contender, Launcher, Settings

PROGRAM = str(Path(__file__).resolve().parents[1] / "python" / "ping_pong.py")
ENVIRONMENT = {"PYTHONPATH": str(launchers.PROGRAMS.parent / "python"), "OPENBLAS_NUM_THREADS": "1"}


def _in_python(launcher: Launcher) -> Launcher:
    def launch(settings: Settings, directory: Path) -> Sequence[Command]:
        return [Command(each.words, {**each.environment, **ENVIRONMENT})
                for each in launcher(settings, directory)]
    return launch


OURS = Contender(TAILRACE, _in_python(launchers.each_role(PROGRAM)), {"with": "tailrace"},
                 method="push and pull on local://, with default options")
MPI4PY = Contender("mpi4py", _in_python(launchers.openmpi(PROGRAM)),
                   {"with": "mpi4py", "calls": "bare"},
                   method="buffers that are allocated once, over Open MPI with no thread support")
PYZMQ = Contender("pyzmq", _in_python(launchers.each_role(PROGRAM)),
                  {"with": "pyzmq", "wait": "block", "malloc": "keep"},
                  method="PAIR on ipc://, its compiled methods, large messages with copy=False")


def cases() -> list[Case]:
    pair = ",".join(map(str, machine.cores()[:2]))

    def ping_pong(name: str, work: str, size: int, contenders: list[Contender]) -> Case:
        return Case(name, "us", False, lambda trips: 1e6 / trips / 2,
                    {"work": work, "size": size, "roles": 2, "cpus": pair, "stride": 1},
                    [*contenders, CACHE_LINE])

    return [
        ping_pong("latency_64B", "latency", 64, [
            OURS,
            replace(MPI4PY, knobs={"calls": ["typed", "bare", "persistent"]}),
            replace(PYZMQ, knobs={"wait": ["block", "yield"], "cpus": [pair, "any"]})]),
        ping_pong("handover_64MiB", "handover", 64 * MIB, [
            replace(OURS, settings={**OURS.settings, "stride": 256}),
            replace(MPI4PY, knobs=SINGLE_COPY),
            replace(PYZMQ, knobs={"cpus": [pair, "any"]})]),
    ]
