"""What the processes of a run hold while no data moves."""

import collections
import contextlib
import os
import re
import signal
from pathlib import Path

from pipeline import Failure, Json, Run

Holdings = dict[str, dict[str, int]]


def held_by(pid: int) -> dict[str, int]:
    """Counts a process's descriptors and its mappings of shared memory, by kind."""
    counts: collections.Counter[str] = collections.Counter()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            counts["open " + re.sub(r":\[\d+\]", "", os.readlink(descriptor))] += 1
    maps = Path(f"/proc/{pid}/maps").read_text()
    counts.update("mapped " + name for name in re.findall(r"/memfd:\S+", maps))
    return dict(counts)


class Audit:
    """For a run with one source, so that pausing it leaves no frame half built."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.latest: Holdings = {}

    def await_flow(self) -> list[Json]:
        """Waits until every device runs, and the links that they have now have carried data."""
        devices: list[Json] = []

        def all_running() -> bool:
            devices[:] = self.run.devices()
            return bool(devices) and all(device["state"] == "running" for device in devices)

        def all_moved() -> bool:
            return all(moved(now) >= moved(then) + 1000
                       for then, now in zip(devices, self.run.devices()))

        def moved(device: Json) -> int:
            return int(max(device["messages_in"], device["messages_out"]))

        self.run.wait_until("every device runs", all_running)
        self.run.wait_until("data flows through every device", all_moved)
        return devices

    def look(self) -> Holdings:
        """Pauses the source until every other device has given back all its buffers."""
        source, *others = self.await_flow()
        if not self.run.send(source["pid"], signal.SIGSTOP):
            return {}

        def emptied() -> bool:
            return not any(d["bytes_held"] or d["bytes_lent"] for d in self.run.devices()[1:])

        self.run.wait_until("no device holds or lends a byte", emptied)
        self.latest = {device["name"]: held_by(device["pid"]) for device in (source, *others)}
        self.latest["supervisor"] = held_by(self.run.supervisor.pid)
        self.run.send(source["pid"], signal.SIGCONT)
        return self.latest

    def require_return_to(self, before: Holdings) -> None:
        def returned() -> bool:
            now = self.look()
            # When first looked at, the supervisor may still have had a `status` call's socket.
            return bool(now) and now | {"supervisor": before["supervisor"]} == before and (
                collections.Counter(now["supervisor"]) <= collections.Counter(before["supervisor"]))

        try:
            self.run.wait_until("all hold what they held before", returned)
        except Failure as failure:
            changes = [f"{name}: {kind}: {before[name].get(kind, 0)}, then {now.get(kind, 0)}"
                       for name, now in self.latest.items() for kind in sorted(now | before[name])
                       if now.get(kind) != before[name].get(kind)]
            raise Failure("\n".join([str(failure), *changes])) from None
