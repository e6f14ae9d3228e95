"""The suite `udp`: datagrams of 8 KiB over the loopback, into a real run or a bare loop."""

import json
import os
import signal
import socket
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from statistics import median

from .launchers import PROGRAMS, program_words
from .model import LIMIT, TAILRACE, BenchError, Case, Command, Contender, Settings
from .processes import TIMEOUT_SECONDS, scratch_directory, started

FLAT_OUT = 10**9
LATENCIES = ("median", "p999", "worst")
TOPOLOGY = """
[device.readout]
type = "udp-source"
listen = "127.0.0.1:{port}"
receive_buffer = {buffer}
batch_time = "{batch_us}us"
format = "records"
record_size = 8192
frame = {{ offset = 0, type = "u64le" }}
records_per_id = 1
memory = "256MiB"
realtime.pretouch = {pretouch}
pin.cores = [{receiver}]

[device.sink]
command = ["{sink}"]
timed = {timed}
memory = "1MiB"
realtime.pretouch = {pretouch}
pin.cores = [{sink_core}]

[[channel]]
from = "readout"
to = "sink"
"""

Figures = Mapping[str, float]


def _free_port() -> int:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _source_pid(environment: Mapping[str, str]) -> int | None:
    done = subprocess.run([PROGRAMS / "tailrace", "status", "--json", "--domain", "bench"],
                          env={**os.environ, **environment}, capture_output=True, check=False)
    devices = json.loads(done.stdout)["devices"] if done.returncode == 0 else []
    running = {each["name"]: each["pid"] for each in devices if each["state"] == "running"}
    return int(running["readout"]) if len(running) == 2 else None


def _receiver(name: str, job: Settings, directory: Path) -> Command:
    if name != TAILRACE:
        return Command(program_words("bench_udp_limit", job))
    topology = directory / "udp.toml"
    topology.write_text(TOPOLOGY.format(sink=PROGRAMS / "bench_udp_sink", **job))
    return Command([str(PROGRAMS / "tailrace"), "run", str(topology), "--domain", "bench"],
                   {"TAILRACE_DIR": str(directory)})


def _run(name: str, settings: Settings) -> Figures:
    """The sender has the first core and the receiver the second, with its sink if there is no
    third."""
    cores = sorted(os.sched_getaffinity(0))[:3]
    receiver = cores[min(1, len(cores) - 1)]
    job: Settings = {"timed": "false", "port": _free_port(), "cpus": f"{cores[0]},{receiver}",
                     "receiver": receiver, "sink_core": cores[-1], **settings}
    with scratch_directory() as directory:
        log, command = directory / "output", _receiver(name, job, directory)
        with started(command, log) as process:
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while not (pid := _source_pid(command.environment) if name == TAILRACE
                       else "ready" in log.read_text() and process.pid):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise BenchError(f"the receiver did not start:\n{log.read_text()}")
                time.sleep(0.01)
            sender = subprocess.run(program_words("bench_udp_sender", {**job, "pid": pid}),
                                    capture_output=True, text=True, check=False)
            process.send_signal(signal.SIGINT)
            status = process.wait(TIMEOUT_SECONDS)
        said = sender.stdout + sender.stderr + log.read_text()
    if status or sender.returncode:
        raise BenchError(f"a run failed:\n{said}")
    return {line.split()[1]: float(line.split()[2]) for line in said.splitlines()
            if line.startswith("figure ")}


def _cpu(name: str, settings: Settings) -> float:
    figures = _run(name, {"rate": FLAT_OUT, **settings})
    return figures["cpu"] / figures["received"]


class Rates:
    """Finds each contender's highest rate, and remembers it for the cases of latency."""

    def __init__(self) -> None:
        self._found: dict[str, list[float]] = {}
        self._unused: dict[tuple[str, str], list[float]] = defaultdict(list)

    def highest(self, name: str, settings: Settings) -> float:
        """Goes down from flat out, in steps of 15%, until a run loses nothing."""
        wanted = FLAT_OUT
        while wanted > 1000:
            figures = _run(name, {**settings, "rate": wanted})
            rate = figures["sent"] / figures["seconds"]
            if figures["received"] == figures["sent"]:
                self._found.setdefault(name, []).append(rate)
                return rate
            wanted = int(0.85 * min(rate, wanted))
        raise BenchError(f"{name} loses datagrams at every rate")

    def latency(self, which: str, name: str, settings: Settings) -> float:
        """One run gives a reading to each case of latency."""
        if not self._unused[name, which]:
            half = median(self._found.get(name) or [self.highest(name, settings)]) / 2
            figures = _run(name, {"rate": int(half), **settings, "timed": "true",
                                  "milliseconds": 1000})
            for each in LATENCIES:
                self._unused[name, each].append(figures[each])
        return self._unused[name, which].pop(0)


def cases() -> list[Case]:
    def case(title: str, unit: str, scale: float, take: Callable[[str, Settings], float]) -> Case:
        def contender(name: str, batch_us: int, method: str) -> Contender:
            return Contender(name, settings={"batch_us": batch_us}, method=method,
                             take=partial(take, name))

        plain = "blocking recvmmsg of up to 64 into the same buffers, handing nothing on"
        return Case(title, unit, title.startswith("rate"), lambda figure: figure * scale,
                    {"buffer": 4 << 20, "pretouch": "true"}, stretch=2, contenders=[
                        contender(TAILRACE, 200, "udp-source, pushing to another process"),
                        contender("batched", 200, plain + ", with a sleep after each short batch"),
                        contender(LIMIT, 0, plain)])

    rates = Rates()
    return [case("udp_8KiB", "µs", 1e6, _cpu),
            case("rate_8KiB", "thousand a second", 1e-3, rates.highest),
            *(case(f"latency_{which}", "µs", 1e6, partial(rates.latency, which))
              for which in LATENCIES)]
