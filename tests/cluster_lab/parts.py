"""The parts of a recording, one by one, and a run to act on."""

import os
import signal
import struct
from collections import namedtuple
from pathlib import Path

from lab import eventually
from runs import Console, words

MISSING, LATE, BUILT, OVERLAP = 1, 2, 4, 16

Part = namedtuple("Part", "source frame flags payload")


def messages(path="out.tlr"):
    """Each as a list of its parts."""
    data = Path(path).read_bytes()
    at = 32 + struct.unpack_from("<I", data, 12)[0]
    while at < len(data):
        kind, table, size = struct.unpack_from("<IIQ", data, at)
        entry, payload = at + 32, at + 32 + table
        at = payload + size
        end, parts = payload, []
        while kind == 1 and entry < end:
            what, length = struct.unpack_from("<HH", data, entry)
            if what == 1:
                source, frame, flags, stored = struct.unpack_from("<4xIQ4xI8xQ", data, entry)
                parts.append(Part(source, frame, flags, data[payload:payload + stored]))
                payload += stored
            entry += length
        if parts:
            yield parts


class Run(Console):
    """Of t.toml."""

    def __init__(self, lab, *flags, hosts=1):
        super().__init__(lab, (lab.members or lab.hosts(hosts))[0])
        joining = ["--join=host1:7500", f"--hosts={hosts}"] if hosts > 1 else []
        self.jobs = lab.by_hand(words(lab, *joining, *flags))

    def freeze(self, name):
        """Returns its process id, once it has stopped."""
        pid = self.started()[name]["pid"]
        os.kill(pid, signal.SIGSTOP)
        eventually(lambda: Path(f"/proc/{pid}/stat").read_text().rsplit(") ")[1][0] == "T")
        return pid

    def end(self):
        """Returns all that it said."""
        assert [job.wait() for job in self.jobs] == [0] * len(self.jobs)
        return "".join(job.output() + job.errors() for job in self.jobs)

    def interrupt(self):
        self.jobs[0].signal(signal.SIGINT)
        return self.end()
