"""Checks what a run recorded against what an undisturbed run records."""

import dataclasses
import hashlib
import json
import struct
from collections.abc import Iterator
from pathlib import Path

from pipeline import Failure, Json, Run, Shape, running

FILE_HEADER = struct.Struct("<12xI16x")
RECORD_HEADER = struct.Struct("<IIQ16x")
FIRST_PART = struct.Struct("<8xQ")
MESSAGE = 1


def records(path: Path) -> Iterator[tuple[int, bytes]]:
    """The frame of each stored message, and a digest of its headers and payloads.

    `tailrace inspect` merges records by frame, and so would not show one stored twice.
    """
    with open(path, "rb") as file:
        file.read(FILE_HEADER.unpack(file.read(FILE_HEADER.size))[0])
        while header := file.read(RECORD_HEADER.size):
            kind, table_size, payload_size = RECORD_HEADER.unpack(header)
            body = file.read(table_size + payload_size)
            if kind == MESSAGE:
                yield FIRST_PART.unpack_from(body)[0], hashlib.sha1(body).digest()


def require_none(what: str, frames: list[int]) -> None:
    if frames:
        raise Failure(f"{len(frames)} frames are {what}, starting with {sorted(frames)[:10]}")


class Checker:
    def __init__(self, tailrace: Path) -> None:
        self.tailrace = tailrace
        self.references: dict[int, dict[int, bytes]] = {}

    def reference(self, shape: Shape) -> dict[int, bytes]:
        if len(self.references.get(shape.sources, {})) < shape.frames:
            with running(self.tailrace, shape.topology({})) as run:
                run.finish()
                self.references[shape.sources] = dict(records(run.recording))
        return self.references[shape.sources]

    def check(self, run: Run, shape: Shape, interrupted: bool = False) -> Json:
        """Waits for the run to end, and returns its report if all is as it should be."""
        report = run.finish()
        answer = run.ask("inspect", str(run.recording), "--json")
        if answer.returncode != 0:
            raise Failure(f"inspect failed: {answer.stderr}")
        listing = json.loads(answer.stdout)
        if listing["cut"] or listing["corrupt"]:
            raise Failure(f"the recording is damaged: {answer.stderr}")
        listed = {frame["frame"]: frame["complete"] for frame in listing["frames"]}
        if interrupted:
            shape = dataclasses.replace(shape, frames=max(listed) + 1)
        require_none("missing", [frame for frame in range(shape.frames) if frame not in listed])
        require_none("invented", [frame for frame in listed if frame >= shape.frames])
        require_none("incomplete", [frame for frame, complete in listed.items() if not complete])

        stored = sorted(records(run.recording))
        require_none("stored twice", [a[0] for a, b in zip(stored, stored[1:]) if a[0] == b[0]])
        reference = self.reference(shape)
        require_none("altered", [frame for frame, digest in stored if reference[frame] != digest])

        expected = {"frames": {"complete": shape.frames, "incomplete": 0},
                    "frames_may_repeat": False, "lost": 0, "dropped": 0, "set_aside": []}
        reported = {key: report[key] for key in expected}
        if reported != expected:
            raise Failure(f"the report says {reported}, and should say {expected}")
        return report
