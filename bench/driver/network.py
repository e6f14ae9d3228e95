"""The suite `network`: two processes over TCP. Unless a case says otherwise, its programs report
messages a second."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from . import machine, network_launchers as launchers
from .hosts import FAST, LOOPBACK, SLOW, Hosts
from .model import LIMIT, TAILRACE, Case, Command, Contender, Settings

KIB = 1 << 10
MIB = 1 << 20

Values = Sequence[int | str]
PINS: Values = ["process", "thread", "none"]
BUFFERS: Values = ["default", 2 * MIB]
WAITS: Values = ["ready", "retry", "block"]


class Field:
    """The contenders on one set of hosts, before their settings for a case."""

    def __init__(self, hosts: Hosts) -> None:
        self.hosts = hosts
        self.ours = Contender(TAILRACE, partial(self._launch, launchers.tailrace),
                              method="push and pull on tcp://, one call a message")
        self.openmpi = Contender("openmpi", partial(self._launch, launchers.openmpi),
                                 method="--mca pml ob1 --mca btl self,tcp")
        self.zeromq = Contender("zeromq", partial(self._launch, launchers.zeromq),
                                method="tcp://, large messages zero-copy, malloc on huge pages")
        self.ucx = Contender("ucx", partial(self._launch, launchers.ucx_perftest),
                             method="ucx_perftest with UCX_TLS=tcp; it writes and checks nothing",
                             read=launchers.ucx_rates)
        self.bare = Contender(LIMIT, partial(self._launch, launchers.sockets),
                              method="a bare TCP_NODELAY socket on each rail",
                              read=partial(launchers.sum_over_rails, hosts))

    def _launch(self, launch: Callable[[Hosts, Settings, Path], list[Command]], settings: Settings,
                directory: Path) -> list[Command]:
        if "congestion" in settings:
            self.hosts.control_congestion(str(settings["congestion"]))
        return launch(self.hosts, settings, directory)

    def case(self, name: str, unit: str, convert: Callable[[float], float], settings: Settings,
             contenders: list[Contender]) -> Case:
        pair = ",".join(map(str, machine.cores()[:2]))
        return Case(name, unit, unit.endswith("/s"), convert,
                    {"roles": 2, "cpus": pair, "pin": "process", **settings}, contenders,
                    service=self.hosts.running)


def _latency(field: Field) -> Case:
    def round_trips(lines: Sequence[str]) -> list[float]:
        return [rate / 2 for rate in launchers.ucx_rates(lines)]

    return field.case(
        "latency_64B", "us", lambda trips: 1e6 / trips / 2,
        {"work": "latency", "size": 64, "stride": 16}, [
            replace(field.ours, knobs={"pin": PINS[:2]}),
            field.openmpi,
            replace(field.zeromq, settings={"socket": "pair"},
                    knobs={"wait": ["yield", "block"], "pin": PINS}),
            replace(field.ucx, settings={"pace": 50_000}, read=round_trips,
                    knobs={"test": ["ucp_am_lat", "tag_lat"]}),
            replace(field.bare, knobs={"wait": WAITS[:2]}),
        ])


def _rate(field: Field) -> Case:
    return field.case(
        "rate_64B", "messages/s", float, {"work": "stream", "size": 64}, [
            replace(field.ours, knobs={"pin": PINS}),
            replace(field.openmpi, settings={"depth": 64, "btl_tcp_use_nagle": 1},
                    knobs={"complete": ["each", "blocking"]}),
            replace(field.zeromq, settings={"wait": "block"},
                    knobs={"depth": [100000, 10000], "pin": PINS}),
            replace(field.ucx, settings={"pace": 200_000, "depth": 64, "UCX_TCP_NODELAY": "n"},
                    knobs={"test": ["tag_bw", "ucp_am_bw"]}),
            replace(field.bare, knobs={"batch": [1024, 4096], "wait": WAITS[:2]}),
        ])


def _stream(field: Field) -> Case:
    return field.case(
        "bandwidth_1MiB", "GB/s", lambda messages: messages * MIB / 1e9,
        {"work": "stream", "size": MIB}, [
            replace(field.ours, knobs={"depth": [16, 4, 2]}),
            replace(field.openmpi, settings={"complete": "each"},
                    knobs={"btl_tcp_eager_limit": [64 * KIB, 2 * MIB], "depth": [2, 1],
                           "buffer": BUFFERS}),
            replace(field.zeromq, settings={"wait": "block"},
                    knobs={"depth": [2, 8], "buffer": BUFFERS}),
            replace(field.ucx, settings={"pace": 2500, "depth": 4},
                    knobs={"segment": ["1m", "256k"], "test": ["tag_bw", "stream_bw"],
                           "UCX_RNDV_THRESH": ["inf", "auto"]}),
            replace(field.bare, knobs={"wait": WAITS}),
        ])


def _single(field: Field) -> Case:
    """A run takes seconds, so nothing is searched."""
    size = 4096 * MIB
    case = field.case(
        "bandwidth_4GiB", "GB/s", lambda messages: messages * size / 1e9,
        {"work": "single", "size": size}, [
            replace(field.ours, settings={"pool": "heap"}),
            replace(field.openmpi, settings={"complete": "each", "depth": 1}),
            replace(field.zeromq, settings={"wait": "block"}),
            replace(field.bare, settings={"wait": "ready", "piece": MIB}),
        ])
    return replace(case, left_out={
        "ucx": "given this size, ucx_perftest 1.13 returns at once, without moving that much"})


def _rails(field: Field) -> Case:
    size = 2 * MIB
    case = field.case(
        "rails_unequal", "MB/s", lambda messages: messages * size / 1e6,
        {"work": "stream", "size": size}, [
            replace(field.ours, settings={"depth": 8}),
            replace(field.openmpi, settings={"complete": "each", "depth": 4}),
            replace(field.ucx, settings={"pace": 30, "test": "tag_bw", "depth": 4,
                                         "segment": "256k"}),
            replace(field.bare, settings={"wait": "block", "buffer": 512 * KIB}),
        ])
    return replace(case, stretch=2, left_out={"zeromq": "it cannot stripe one ordered stream"})


def _overlap(field: Field) -> Case:
    """Its programs report the figure itself. One more than that is the total time, in transfers."""
    case = field.case(
        "overlap", "share", float, {"work": "overlap", "size": 64 * MIB, "pin": "thread"}, [
            field.ours,
            replace(field.openmpi,
                    settings={"complete": "each", "depth": 1, "btl_tcp_progress_thread": 1}),
            replace(field.zeromq, settings={"wait": "block"}),
        ])
    return replace(case, offset=1, left_out={"ucx": "ucx_perftest has no such test"})


def _reactivity(field: Field) -> Case:
    """Its programs report seconds."""
    case = field.case(
        "reactivity", "us", lambda seconds: seconds * 1e6,
        {"work": "reactivity", "size": 64, "threads": 4, "period": 500, "stride": 1}, [
            replace(field.ours, knobs={"reply": ["handler", "thread"]}),
            replace(field.zeromq, settings={"wait": "block"}),
        ])
    return replace(case, stretch=3)


def _threads(field: Field) -> Case:
    return field.case(
        "threads_8", "messages/s", float,
        {"work": "threads", "size": 64, "threads": 8, "pin": "none"}, [
            replace(field.ours, knobs={"sender": ["shared", "each"]}),
            replace(field.openmpi, knobs={"complete": ["blocking", "window"]},
                    settings={"mpi_yield_when_idle": 1, "btl_tcp_use_nagle": 1, "depth": 64}),
            replace(field.ours, name=LIMIT, settings={"threads": 1},
                    method="Tailrace with one sending thread"),
        ])


def cases() -> list[Case]:
    loopback = Field(Hosts(LOOPBACK))
    return [_latency(loopback), _rate(loopback), _stream(loopback), _single(loopback),
            _rails(Field(Hosts(FAST, SLOW))), _overlap(Field(Hosts(FAST))),
            _reactivity(loopback), _threads(loopback)]
