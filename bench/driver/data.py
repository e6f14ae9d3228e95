"""The suite `data`: payloads of unknown size, and many readers. Its programs report seconds."""

from functools import partial
from pathlib import Path

from . import launchers, machine
from .model import TAILRACE, Case, Command, Contender, Launcher, Settings

MIB = 1 << 20
SUBSCRIBERS = 8
# iceoryx lets a publisher hold no more chunks than this at once.
BURST = 8
# A warm-up of this many messages touches every page of a queue in shared memory.
LAP = 4096


def _program(name: str) -> Launcher:
    """One process, which forks its receivers."""
    def launch(settings: Settings, directory: Path) -> list[Command]:
        return list(launchers.each_role(f"bench_data_{name}")({**settings, "roles": 1}, directory))
    return launch


def _grow(cores: list[int]) -> Case:
    return Case(
        "grow_1GiB", "ms", False, lambda seconds: seconds * 1e3,
        {"work": "grow", "size": 1 << 30, "untimed": 1, "timed": 2,
         "cpus": f"{cores[0]},{cores[1]}"}, [
            Contender(TAILRACE, _program("tailrace"),
                      method="GrowingBuffer::append, then push on local://"),
            Contender("vector", _program("vector"),
                      method="std::vector, then memcpy into shared memory; both on huge pages, "
                             "and both kept from one payload to the next"),
        ])


def _fanout(cores: list[int]) -> Case:
    # The sender has a core to itself, and the subscribers share out the rest.
    others = [cores[1 + index % (len(cores) - 1)] for index in range(SUBSCRIBERS)]
    places: list[int | str] = [",".join(map(str, [cores[0], *others])), "any"]
    waits: list[int | str] = ["yield", "block"]
    return Case(
        f"fanout_{SUBSCRIBERS}", "us", False, lambda seconds: seconds * 1e6,
        {"work": "fanout", "size": MIB, "subscribers": SUBSCRIBERS, "burst": BURST,
         "untimed": LAP}, [
            Contender(TAILRACE, _program("tailrace"), knobs={"wait": waits, "cpus": places},
                      method="publish and subscribe on local://, one call a message"),
            Contender("iceoryx", _program("iceoryx"),
                      knobs={"wait": waits, "cpus": places, "depth": [BURST, 256]},
                      method="untyped API; subscribers poll, or block in a wait set",
                      service=partial(launchers.roudi, MIB, 4 * BURST)),
            Contender("zeromq", _program("zeromq"), knobs={"cpus": places},
                      settings={"malloc": "keep", "untimed": 4 * BURST},
                      method="XPUB and SUB on ipc://, sent zero-copy, I/O threads unpinned"),
        ])


def cases() -> list[Case]:
    cores = machine.cores()
    return [_grow(cores), _fanout(cores)]
