"""The suite `growth`: what a job costs at ten times its usual size.

Tailrace's figure is for the larger job, and the limit is ten times the usual job's.
"""

import os
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from .launchers import PROGRAMS
from .model import LIMIT, TAILRACE, BenchError, Case, Command, Contender, Settings
from .processes import scratch_directory, started

RUN = "$tailrace run t.toml"


def _device(name: str, kind: str, **keys: object) -> str:
    lines = [f"{key} = {value!r}\n" for key, value in keys.items()]
    return f"[device.{name}]\ntype = '{kind}'\n" + "".join(lines)


def _channel(sender: str, receiver: str, pattern: str = "push") -> str:
    return f"[[channel]]\nfrom = '{sender}'\nto = '{receiver}'\npattern = '{pattern}'\n"


def _building(source: dict[str, object], path: str = "/dev/null", **builder: object) -> str:
    return (_device("source", "generator", size=256, **source)
            + _device("builder", "builder", timeout="1min", **builder)
            + _device("store", "file-sink", path=path, sync="never")
            + _channel("source", "builder", "by-frame") + _channel("builder", "store"))


def _subscribers(count: int) -> str:
    return (_device("source", "generator", sources=1, frames=4000, size=256)
            + _device("reader", "relay", replicas=count) + _channel("source", "reader", "publish"))


def _chain(length: int) -> str:
    return _device("step0", "generator", sources=1, frames=2000, size=256) + "".join(
        _device(f"step{step + 1}", "relay") + _channel(f"step{step}", f"step{step + 1}")
        for step in range(length))


@dataclass
class Job:
    name: str
    usual: int
    topology: Callable[[int], str]
    script: str = RUN
    # Readings of memory from the runs that were timed, by size.
    unread: dict[int, list[float]] = field(default_factory=dict)

    def seconds(self, size: int) -> float:
        with scratch_directory() as directory:
            (directory / "t.toml").write_text(self.topology(size))
            script = f"cd {shlex.quote(str(directory))} && {self.script}"
            environment = {"TAILRACE_DIR": str(directory), "tailrace": str(PROGRAMS / "tailrace")}
            # A child of this process would inherit its peak of memory.
            words = ["/usr/bin/time", "--format=%M", "sh", "-c", script]
            with started(Command(words, environment), directory / "log") as shell:
                _, status, usage = os.wait4(shell.pid, 0)
            said = (directory / "log").read_text()
        if status != 0:
            raise BenchError(f"{self.name} failed:\n{said[-2000:]}")
        self.unread.setdefault(size, []).append(int(said.split()[-1]) / 1024)
        return float(usage.ru_utime + usage.ru_stime)

    def mebibytes(self, size: int) -> float:
        if not self.unread.get(size):
            self.seconds(size)
        return self.unread[size].pop(0)


def _case(job: Job, kind: str, unit: str, measure: Callable[[int], float]) -> Case:
    def take(factor: int, settings: Settings) -> float:
        return factor * measure(int(settings["size"]))

    return Case(f"{job.name}_{kind}", unit, False, float, {}, [
        Contender(TAILRACE, take=partial(take, 1), settings={"size": 10 * job.usual}),
        Contender(LIMIT, take=partial(take, 10), settings={"size": job.usual},
                  method="ten times the cost of the usual size")])


def cases() -> list[Case]:
    jobs = [
        Job("sources", 500, lambda n: _building(
            {"sources": n, "replicas": 4, "frames": 200}, replicas=2)),
        Job("source_processes", 20, lambda n: _building(
            {"sources": n, "replicas": n, "frames": 500}, replicas=2)),
        Job("builders", 8, lambda n: _building(
            {"sources": 4, "replicas": 4, "frames": 500 * n}, replicas=n)),
        Job("subscribers", 10, _subscribers),
        Job("open_frames", 3000, lambda n: _building(
            {"sources": 1, "frames": n}, sources=[0, 1])),
        Job("recording", 10_000, lambda n: _building({"sources": 4, "frames": n}, "r.tlr"),
            f"{RUN} && $tailrace inspect r.tlr --json >/dev/null"
            " && $tailrace extract r.tlr --source 1 >/dev/null"),
        Job("devices", 20, _chain),
        Job("topology", 400, _chain, "$tailrace check t.toml"),
    ]
    return [case for job in jobs for case in (_case(job, "cpu", "s", job.seconds),
                                              _case(job, "memory", "MiB", job.mebibytes))]
