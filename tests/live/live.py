"""What the tests of live sources share. Only udp.py needs a network, and so namespaces."""

import json
import os
import signal
import struct
import subprocess
import sys
import tempfile
from collections import namedtuple
from pathlib import Path
from types import SimpleNamespace

sys.path.append(str(Path(__file__).resolve().parents[1] / "cluster_lab"))

import cluster  # noqa: E402
from runs import by_name, channel, device, report, store, words, write  # noqa: E402

eventually = cluster.eventually
LATE = 2
RECORDS = ("format = 'records'; length = { offset = 0, type = 'u16le' }; "
           "source = { offset = 2, type = 'u16le' }; frame = { offset = 8, type = 'u64le' }; ")
SEQUENCE = "sequence = { offset = 4, type = 'u16le' }; "
LAST = "last = { offset = 6, type = 'u8' }; "
SINGLE = RECORDS + "records_per_id = 1; "

Part = namedtuple("Part", "source frame index last flags user payload")


def record(frame, source=0, place=0, last=False, size=128):
    header = struct.pack("<HHHBxQ", size, source, place, last, frame)
    return (header * (size // 16 + 1))[:size]


def shared(lab, name):
    path = Path(lab.data, name)
    if not path.exists():
        print(f"skipped, since there is no {path}")
        sys.exit(77)
    return path


def cut(data, size_at):
    records, at = [], 0
    while at < len(data):
        records.append(data[at:at + size_at(at)])
        at += len(records[-1])
    return records


def rdh_pages(lab, name):
    data = shared(lab, "alice/" + name).read_bytes()
    return cut(data, lambda at: struct.unpack_from("<H", data, at + 8)[0])


def vdif_frames(lab, seconds, first=0):
    """sample.vdif, again for each second, by frame id and thread in the order of the file."""
    frames = {}
    for shift in range(first, first + seconds):
        for frame in cut(shared(lab, "vdif/sample.vdif").read_bytes(), lambda _: 5032):
            second, number, _, ids = struct.unpack_from("<4I", frame)
            key = ((second & 0x3fffffff) + shift << 24 | number & 0xffffff, ids >> 16 & 0x3ff)
            frames[key] = struct.pack("<I", second + shift) + frame[4:]
    return frames


def parts(path="out.tlr"):
    """In the order in which they were recorded; docs/formats.md has the layout."""
    data, found = Path(path).read_bytes(), []
    at = 32 + struct.unpack_from("<I", data, 12)[0]
    while at < len(data):
        kind, table_size, payload_size = struct.unpack_from("<IIQ", data, at)
        entry, payload = at + 32, at + 32 + table_size
        while kind == 1 and entry < at + 32 + table_size:
            sort, size = struct.unpack_from("<HH", data, entry)
            if sort == 1:
                source, frame, index, flags, last, user, stored = struct.unpack_from(
                    "<IQII3xBH2xQ", data, entry + 4)
                found.append(Part(source, frame, index, bool(last), flags,
                                  data[entry + 56:entry + 56 + user], data[payload:][:stored]))
                payload += stored
            entry += size
        at += 32 + table_size + payload_size
    return found


def counts(listing=None):
    """Those that are not 0, but for how many were received."""
    return {name: count for name, count in (listing or report())["datagrams"].items()
            if count and name != "received"}


def pipeline(kind, keys, builder=None):
    """A source and a recording, with a builder between them if it has keys."""
    middle = [channel("in", "store")] if builder is None else [
        device("builder", "builder", "timeout = '1h'; " + builder),
        channel("in", "builder"), channel("builder", "store")]
    write(device("in", kind, keys), store(), *middle)


def run(lab, *flags, status=0, before=(), **how):
    """Returns all that it said."""
    done = subprocess.run([*before, *words(lab, *flags)], stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, check=False, **how)
    assert done.returncode == status, done.stdout.decode()
    return done.stdout.decode()


def refused(lab, kind, keys, complaint):
    pipeline(kind, keys)
    done = subprocess.run([lab.tailrace, "check", "t.toml"], capture_output=True, text=True,
                          check=False)
    assert done.returncode == 2 and complaint in done.stderr, (keys, done.stderr)


class Running:
    """Leaving it drains the run, which must then end with `status` unless that is None."""

    def __init__(self, lab, *flags, status=0, before=(), **how):
        self.lab, self.expected, self.said = lab, status, ""
        self.log = tempfile.TemporaryFile("w+")
        self.process = subprocess.Popen([*before, *words(lab, *flags)], stdout=self.log,
                                        stderr=self.log, start_new_session=True, **how)

    def __enter__(self):
        try:
            self.until(lambda now: all(each["state"] in ("running", "idle", "ready", "finished")
                                       for each in now["devices"]))
        except BaseException as failure:
            self.__exit__(failure)
            raise
        return self

    def __exit__(self, failure, *_):
        if failure is None:
            self.process.send_signal(signal.SIGINT)
        elif self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        status = self.process.wait()
        self.log.seek(0)
        self.said = self.log.read()
        print(self.said)
        assert failure or self.expected in (status, None), status

    def ask(self, *arguments):
        return subprocess.run([self.lab.tailrace, *arguments, "--domain", "test"], text=True,
                              capture_output=True, check=False)

    def ctl(self, *arguments):
        done = self.ask("ctl", *arguments)
        assert done.returncode == 0, done.stderr

    def until(self, condition):
        """Gives the first status that passes."""
        def passes():
            assert self.process.poll() is None, "the run has ended"
            done = self.ask("status", "--json")
            self.last = json.loads(done.stdout) if done.returncode == 0 else None
            return self.last and condition(self.last)

        eventually(passes)
        return self.last

    def device(self, name):
        return by_name(self.until(lambda _: True))[name]

    def restart(self, name, state="running"):
        before = self.device(name)
        os.kill(before["pid"], signal.SIGKILL)
        self.until(lambda now: (by_name(now)[name]["restarts"], by_name(now)[name]["state"])
                   == (before["restarts"] + 1, state))

    def stopped(self):
        self.until(lambda now: now["run"]["state"] == "stopped")

    def stored(self, count):
        self.until(lambda now: by_name(now)["store"]["messages_in"] >= count)


def main(scenarios):
    """As cluster.main(), with no namespaces."""
    def overdue(*_):
        raise TimeoutError("the watchdog's time has passed")

    signal.signal(signal.SIGALRM, overdue)
    signal.alarm(120)
    lab = SimpleNamespace(**{name: os.path.abspath(path)
                             for name, path in (word.split("=", 1) for word in sys.argv[2:])})
    with tempfile.TemporaryDirectory(prefix="tailrace-live-", dir="/tmp") as directory:
        os.chdir(directory)
        os.environ["TAILRACE_DIR"] = directory
        scenarios[sys.argv[1]](lab)
