"""The suite `frames`: building time frames, end to end. Its programs report frames a second."""

import json
from pathlib import Path

from . import launchers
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

    size = int(settings["size"])
    path = directory / "frames.toml"
    path.write_text(f"""
        [device.source]
        command = {command("source")}
        replicas = {SOURCES}
        [device.builder]
        type = "builder"
        replicas = {BUILDERS}
        [device.sink]
        command = {command("sink")}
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


def _build(name: str, size: int, depths: list[int | str]) -> Case:
    return Case(
        name, "GB/s", True, lambda frames: frames * SOURCES * size / 1e9, {"size": size}, [
            Contender(TAILRACE, _topology, knobs={"depth": ["default", *depths]},
                      method="tailrace run, with the stock builder"),
            Contender("zeromq", launchers.each_role("bench_frames_zeromq"),
                      settings={"roles": SOURCES + BUILDERS + 1, "malloc": "keep"},
                      knobs={"depth": depths, "buffer": [4 << 20, "default"],
                             "buffers": ["recycled", "malloc"]},
                      method="PUSH and PULL on ipc://; builders read their sources in step, and "
                             "send multipart messages zero-copy"),
        ], stretch=2)


def cases() -> list[Case]:
    return [_build("build_8KiB", 8 << 10, [64, 16, 256, 1000]),
            _build("build_1MiB", 1 << 20, [2, 1, 4, 8])]
