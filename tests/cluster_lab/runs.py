"""Topologies, and what the scenarios of whole runs ask of them."""

import json
import subprocess
from pathlib import Path

from lab import eventually

SURE = "delivery = 'at-least-once'"
BY_FRAME = "pattern = 'by-frame'"
# For a builder whose timeout is not under test: any source may get no turn on a core for a while.
PATIENT = "timeout = '20s'"


def device(name, kind, keys=""):
    """`kind` is a stock type or a command, and `keys` are lines of TOML with "; " between them."""
    what = f"type = '{kind}'" if isinstance(kind, str) else f"command = {json.dumps(kind)}"
    return f"[device.{name}]\n{what}\n" + keys.replace("; ", "\n") + "\n"


def channel(sender, receiver, *keys):
    return f"[[channel]]\nfrom = '{sender}'\nto = '{receiver}'\n" + "\n".join(keys) + "\n"


def store(keys=""):
    return device("store", "file-sink", "path = 'out.tlr'; overwrite = true; " + keys)


def building(readout, builder="", *keys, kind="builder", source="generator"):
    """Sources, builders and a recording, in t.toml."""
    write(device("readout", source, readout), device("builder", kind, builder), store(),
          channel("readout", "builder", BY_FRAME, *keys), channel("builder", "store", *keys))


def write(*tables):
    Path("t.toml").write_text("".join(tables))


def words(lab, *more):
    return [lab.tailrace, "run", "t.toml", "--domain", "test", "--report", "report.json", *more]


def report():
    return json.loads(Path("report.json").read_text())


def by_name(listing):
    return {entry["name"]: entry for entry in listing["devices"]}


def recorded(lab, path="out.tlr"):
    """Its frames, in order of id."""
    listing = subprocess.check_output([lab.tailrace, "inspect", path, "--json"])
    return sorted(json.loads(listing)["frames"], key=lambda frame: frame["frame"])


def payloads(lab, sources):
    return [subprocess.check_output([lab.tailrace, "extract", "out.tlr", "--source", str(source)])
            for source in sources]


def expect_each_frame_once(lab, count=None):
    """Without a count, the run was drained, and its sources may have stopped apart."""
    frames = recorded(lab)
    assert [frame["frame"] for frame in frames] == list(range(count or len(frames)))
    while not count and not frames[-1]["complete"]:
        frames.pop()
    assert [frame for frame in frames if not frame["complete"]] == []
    assert len({frame["bytes"] for frame in frames}) == 1
    assert report()["lost"] == 0


class Console:
    """An operator's, on one host."""

    def __init__(self, lab, host):
        self.lab, self.host = lab, host

    def call(self, *arguments):
        return self.host.call([self.lab.tailrace, *arguments, "--domain", "test"])

    def ctl(self, *arguments):
        job = self.call("ctl", *arguments)
        assert job.wait() == 0 and job.errors() == "", job

    def refuses(self, reason, *arguments, status=2):
        job = self.call("ctl", *arguments)
        assert job.wait() == status and reason in job.errors(), job

    def until(self, condition):
        """Gives the first status that passes, as its devices by name."""
        def passes():
            job = self.call("status", "--json")
            self.last = job.json() if job.wait() == 0 else None
            self.lab.jobs.remove(job)
            job.process.stdin.close()
            return self.last and condition(by_name(self.last))

        self.last = None
        eventually(passes)
        return by_name(self.last)

    def now(self):
        return self.until(lambda _: True)

    def started(self):
        return self.until(lambda devices: all(each["state"] in ("running", "paused")
                                              for each in devices.values()))

    def flow(self, name, more=20):
        """Waits until the replica has taken in so many more messages."""
        wanted = self.now()[name]["messages_in"] + more
        return self.until(lambda devices: devices[name]["messages_in"] >= wanted)


class Run(Console):
    """Leaving it drains the run, which must then succeed."""

    ends_with = "stop"

    def __init__(self, lab, count, *flags):
        hosts = lab.hosts(count)
        super().__init__(lab, hosts[-1])
        joining = ["--join=host1:7500", f"--hosts={count}"] if count > 1 else []
        self.jobs = lab.by_hand(words(lab, *joining, *flags))

    def __enter__(self):
        self.started()
        return self

    def __exit__(self, failure, *_):
        if failure is None:
            self.ctl(self.ends_with)
            assert [job.wait() for job in self.jobs] == [0] * len(self.jobs)
