"""The suite `local`: processes on one host. Its programs report messages a second."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from . import launchers, machine
from .model import LIMIT, TAILRACE, Case, Contender, Settings

MIB = 1 << 20

OURS = Contender(TAILRACE, launchers.each_role("bench_local_tailrace"),
                 method="push and pull on local://, one call a message")
OPENMPI = Contender("openmpi", launchers.openmpi("bench_local_openmpi"),
                    method=f"{launchers.OPENMPI_OPTIONS}; --bind-to core for two ranks")
MPICH = Contender("mpich", launchers.mpich("bench_local_mpich"), method="UCX on shared memory only")
ICEORYX = Contender("iceoryx", launchers.each_role("bench_local_iceoryx"),
                    method="untyped API, polling subscriber, blocking queue; a relay copies")
ZEROMQ = Contender("zeromq", launchers.each_role("bench_local_zeromq"),
                   method="PUSH and PULL on ipc://, large messages zero-copy, I/O threads unpinned")
BARE = Contender(LIMIT, launchers.single("bench_local_limit"))

# A handover can be no faster than this either, since its handle has to cross.
CACHE_LINE = replace(BARE, method="a bare cache-line exchange", knobs={"lines": [1, 2]},
                     settings={"work": "latency", "size": 64, "stride": 256})
SINGLE_COPY: dict[str, list[int | str]] = {"single_copy": ["cma", "none"]}


def _cpus(*cpus: int) -> str:
    return ",".join(map(str, cpus))


def _ping_pong(name: str, settings: Settings, contenders: list[Contender]) -> Case:
    return Case(name, "us", False, lambda trips: 1e6 / trips / 2, settings, contenders)


def _latency(pair: str) -> Case:
    return _ping_pong(
        "latency_64B", {"work": "latency", "size": 64, "roles": 2, "cpus": pair, "stride": 256}, [
            OURS,
            OPENMPI,
            MPICH,
            replace(ICEORYX, settings={"depth": 4}, service=partial(launchers.roudi, 64, 16)),
            replace(ZEROMQ, settings={"depth": 1000, "stride": 16},
                    knobs={"wait": ["block", "yield"], "cpus": [pair, "any"]}),
            CACHE_LINE,
        ])


def _rate(pair: str) -> Case:
    windows: dict[str, list[int | str]] = {
        "complete": ["acknowledged", "window", "each", "blocking"], "depth": [64, 16, 256, 1024]}
    return Case(
        "rate_64B", "messages/s", True, float,
        {"work": "rate", "size": 64, "roles": 2, "cpus": pair}, [
            OURS,
            replace(OPENMPI, knobs=windows),
            replace(MPICH, knobs=windows),
            replace(ICEORYX, knobs={"depth": [256, 16]},
                    service=partial(launchers.roudi, 64, 512)),
            replace(ZEROMQ, settings={"wait": "block"},
                    knobs={"depth": [10000, 1000, 100000], "cpus": [pair, "any"]}),
            replace(BARE, method="a bare ring",
                    knobs={"batch": [64, 1, 16, 256], "depth": [4096, 1024, 16384]}),
        ])


def _handover(mebibytes: int, pair: str) -> Case:
    size = mebibytes * MIB
    no_copy = {"stride": 256}
    return _ping_pong(
        f"handover_{mebibytes}MiB",
        {"work": "handover", "size": size, "roles": 2, "cpus": pair, "stride": 1}, [
            replace(OURS, settings={"depth": 16, **no_copy}),
            replace(OPENMPI, knobs=SINGLE_COPY),
            replace(MPICH, knobs=SINGLE_COPY),
            replace(ICEORYX, settings={"depth": 4, **no_copy},
                    service=partial(launchers.roudi, size, 6)),
            replace(ZEROMQ, settings={"depth": 1000, "wait": "block", "malloc": "keep"},
                    knobs={"cpus": [pair, "any"]}),
            CACHE_LINE,
        ])


def _pipeline(cores: list[int]) -> Case:
    first, second = cores[:2]
    places: list[int | str] = [_cpus(first, second, second), _cpus(first, second, first), "any"]
    if len(cores) > 2:
        places.insert(0, _cpus(*cores[:3]))

    # Whether spreading out pays depends on how far apart the cores are, which a virtual machine's
    # host may change at any moment. So everyone runs all ways in every round.
    def all_ways(contender: Contender, settings: Settings,
                 knobs: dict[str, list[int | str]]) -> list[Contender]:
        return [
            replace(contender, form="sink alone",
                    settings={**settings, "cpus": _cpus(first, first, second)},
                    knobs={"depth": [2, 4, 8], **knobs}),
            replace(contender, form="spread", settings=settings,
                    knobs={"cpus": places, "depth": [2, 1, 4], **knobs}, service=nullcontext),
            replace(contender, form="one core",
                    settings={**settings, "cpus": _cpus(first, first, first)},
                    knobs={"depth": [2, 1, 4], **knobs}, service=nullcontext)]

    polling: Settings = {"wait": "yield"}
    bare = {"roles": 2, "cpus": _cpus(first, second)}
    return Case(
        "pipeline_1MiB", "GB/s", True, lambda messages: messages * MIB / 1e9,
        {"work": "pipeline", "size": MIB, "roles": 3}, [
            *all_ways(OURS, {}, {}),
            *all_ways(OPENMPI, polling, SINGLE_COPY),
            *all_ways(MPICH, polling, SINGLE_COPY),
            *all_ways(replace(ICEORYX, service=partial(launchers.roudi, MIB, 64)), polling, {}),
            *all_ways(ZEROMQ, {"wait": "block", "malloc": "keep"}, {}),
            replace(BARE, form="one thread", method="one process", settings={**bare, "threads": 1}),
            replace(BARE, form="two threads", method="one process",
                    settings={**bare, "threads": 2, "batch": 1}, knobs={"depth": [4, 2, 8]}),
        ])


def cases() -> list[Case]:
    cores = machine.cores()
    pair = _cpus(*cores[:2])
    return [_latency(pair), _rate(pair), _handover(1, pair), _handover(256, pair), _pipeline(cores)]
