"""The suite `frames`: building time frames, end to end. Its programs report frames a second."""

import json
from pathlib import Path

from . import launchers, machine
from .model import TAILRACE, Case, Command, Contender, Settings

SOURCES = 4
BUILDERS = 2


def _topology(settings: Settings, directory: Path) -> list[Command]:
    def command(role: str) -> str:
        return json.dumps(launchers.program_words(
            "bench_frames_tailrace", {**settings, "role": role, "directory": str(directory)}))

    def window(fragments: int) -> str:
        depth = settings["depth"]
        return "" if depth == "default" else f"window = {int(depth) * fragments * size}"

    def pin(first: int, count: int) -> str:
        cpus = str(settings["cpus"]).split(",")[first:first + count]
        return "" if settings["cpus"] == "any" else f"pin.cores = [{', '.join(sorted(set(cpus)))}]"

    size = int(settings["size"])
    path = directory / "frames.toml"
    path.write_text(f"""
        [device.source]
        command = {command("source")}
        replicas = {SOURCES}
        {pin(0, SOURCES)}
        [device.builder]
        type = "builder"
        replicas = {BUILDERS}
        {pin(SOURCES, BUILDERS)}
        [device.sink]
        command = {command("sink")}
        {pin(SOURCES + BUILDERS, 1)}
        [[channel]]
        from = "source"
        to = "builder"
        pattern = "by-frame"
        {window(1)}
        [[channel]]
        from = "builder"
        to = "sink"
        {window(SOURCES)}
        """)
    return [Command([str(launchers.PROGRAMS / "tailrace"), "run", str(path)],
                    {"TAILRACE_DIR": str(directory)})]


def _placings() -> list[int | str]:
    """The cores of the sources, the builders and the sink."""
    a, b = machine.cores()[:2]
    return ["any", *(",".join(map(str, cpus)) for cpus in (
        [a, a, b, b, a, b, b], [a, a, a, a, b, b, b], [a, a, a, a, a, a, b], [a] * 7))]


def _build(name: str, size: int, depths: list[int | str]) -> Case:
    return Case(
        name, "GB/s", True, lambda frames: frames * SOURCES * size / 1e9, {"size": size}, [
            Contender(TAILRACE, _topology,
                      knobs={"depth": [*depths, "default"], "cpus": _placings()},
                      method="tailrace run, with the stock builder"),
            Contender("zeromq", launchers.each_role("bench_frames_zeromq"),
                      settings={"roles": SOURCES + BUILDERS + 1, "malloc": "keep"},
                      knobs={"cpus": _placings(), "depth": depths, "buffer": ["default", 4 << 20],
                             "buffers": ["recycled", "malloc"]},
                      method="PUSH and PULL on ipc://; builders read their sources in step, and "
                             "send multipart messages zero-copy"),
        ], stretch=2)


def cases() -> list[Case]:
    return [_build("build_8KiB", 8 << 10, [64, 16, 256, 1000]),
            _build("build_1MiB", 1 << 20, [2, 1, 4, 8])]
