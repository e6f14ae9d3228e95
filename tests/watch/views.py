"""Counters, `top` and `doctor`. Each function whose name has no leading underscore is a test."""

import fcntl
import json
import os
import pty
import re
import resource
import signal
import struct
import subprocess
import termios
from pathlib import Path

from watching import (BY_FRAME, ENDLESS, SURE, Run, by_name, chain, channel, channels, device, main,
                      publish, report, sink, write)


def each_channel_is_counted_apart_and_samples_leave_no_trace(lab):
    keys = "frames = 50; sources = 2; size = 4096"
    write(device("a", "generator", keys),
          device("b", "generator", "frames = 7; sources = 1; size = 8"),
          device("slow", "relay", "delay = '2ms'"),
          device("builder", "builder", "sources = [0, 1, 5]; timeout = '60s'"),
          device("store", "file-sink", "path = 'out.tlr'"), sink("odd"), sink("whole"),
          publish("a", "builder"), publish("a", "slow", "filter = { sources = [1] }"),
          channel("b", "slow"), channel("slow", "odd"), publish("builder", "store"),
          publish("builder", "whole", "filter = { without_flags = [0x8000] }"))
    assert Run(lab).job.wait() == 0
    found = channels(report())
    assert {ends: (entry["messages"], entry["bytes"]) for ends, entry in found.items()} == {
        ("a", "builder"): (100, 409600), ("a", "slow"): (50, 204800), ("b", "slow"): (7, 56),
        ("slow", "odd"): (57, 204856), ("builder", "store"): (50, 409600),
        ("builder", "whole"): (50, 409600)}
    assert report()["missing"] == [{"device": "builder", "source": 5, "frames": 50}]
    latency = found["slow", "odd"]["latency"]
    assert 0 < latency["samples"] <= 57
    assert 0 < latency["p50_ns"] <= latency["p90_ns"] <= latency["p99_ns"]
    assert latency["p99_ns"] < 2e9 * report()["seconds"]
    assert found["a", "slow"]["latency"]["samples"] > 0, "behind a filter too"

    # A recording would be longer for any user bytes that were left on.
    recordings = []
    for sieve in ("", "filter = { without_flags = [0x8000] }"):
        write(device("a", "generator", keys),
              device("store", "file-sink", "path = 'out.tlr'; overwrite = true"),
              publish("a", "store", sieve))
        assert Run(lab).job.wait() == 0
        assert (channels(report())["a", "store"]["latency"]["samples"] == 0) == bool(sieve)
        recordings.append(Path("out.tlr").stat().st_size - Path("t.toml").stat().st_size)
    assert recordings[0] == recordings[1]


def what_is_sent_again_after_a_crash_is_counted_on_its_channel(lab):
    write(device("gen", "generator", "frames = 20; sources = 1"), sink(),
          device("work", [lab.device, "crash"],
                 "frame = 5; times = 1; how = 'kill'; tally = 'tally'; restart = 'on-failure'"),
          chain("gen", "work", "store", keys=SURE))
    assert Run(lab).job.wait() == 0
    found = channels(report())
    assert found["gen", "work"]["repeats"] >= 1 and found["gen", "work"]["messages"] >= 21
    assert found["work", "store"]["repeats"] == 0


class _Terminal:
    """`top`, on a terminal of its own."""

    def __init__(self, lab, columns, rows):
        self.ours, self.theirs = pty.openpty()
        self.modes = termios.tcgetattr(self.theirs)
        self.resize(columns, rows)
        self.seen = ""
        self.process = subprocess.Popen(
            [lab.tailrace, "top", "--interval=100ms"], stdin=self.theirs, stdout=self.theirs,
            stderr=self.theirs, start_new_session=True, env={**os.environ, "TERM": "xterm"},
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))

    def resize(self, columns, rows):
        fcntl.ioctl(self.ours, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def read_to(self, mark):
        while mark not in self.seen:
            self.seen += os.read(self.ours, 65536).decode()
        before, self.seen = self.seen.split(mark, 1)
        return before

    def screen(self, rows, text):
        """The next that has so many rows, and that text."""
        while True:
            lines = re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]|\r", "", self.read_to("\x1b[H")).split("\n")
            if len(lines) == rows and any(text in line for line in lines):
                return lines

    def expect_restored(self):
        self.read_to("\x1b[?7h\x1b[?25h\x1b[?1049l")
        assert self.process.wait() == 0 and termios.tcgetattr(self.theirs) == self.modes


def top_fits_its_terminal_and_gives_it_back(lab):
    write(device("gen", "generator", ENDLESS), device("work", "relay", "replicas = 8"),
          device("slow", "relay", "delay = '10ms'"), sink(),
          channel("gen", "work", BY_FRAME, "window = '32KiB'"), chain("work", "slow", "store"))
    run = Run(lab)
    run.started()
    terminal = _Terminal(lab, 120, 30)
    lines = terminal.screen(30, "bottleneck: slow, busy")
    assert sum(line.startswith("work/") for line in lines) == 8
    assert any(re.match(r"device +state +busy .* host", line) for line in lines)
    assert any(line.startswith("work > slow") for line in lines)
    assert termios.tcgetattr(terminal.theirs) != terminal.modes
    terminal.resize(44, 16)
    lines = terminal.screen(16, "work x8")
    assert max(map(len, lines)) <= 44 and any(line.startswith("slow ") for line in lines)
    terminal.resize(3, 2)
    assert max(map(len, terminal.screen(2, "tes"))) <= 3
    os.write(terminal.ours, b"q")
    terminal.expect_restored()

    terminal = _Terminal(lab, 80, 24)
    terminal.screen(24, "device")
    terminal.process.send_signal(signal.SIGTSTP)
    os.waitid(os.P_PID, terminal.process.pid, os.WSTOPPED)
    assert termios.tcgetattr(terminal.theirs) == terminal.modes
    terminal.process.send_signal(signal.SIGCONT)
    terminal.read_to("\x1b[?1049l")
    terminal.screen(24, "device")
    os.write(terminal.ours, b"\x03")
    terminal.expect_restored()

    plain = run.call("top", "--count=2", "--interval=100ms")
    assert plain.returncode == 0 and plain.stdout.count("\nwork/7 ") == 2
    assert "\x1b" not in plain.stdout

    terminal = _Terminal(lab, 80, 24)
    terminal.screen(24, "device")
    assert by_name(run.end(drain=False))["slow"]["messages_in"] > 0
    terminal.expect_restored()
    terminal.read_to("the run has ended")
    gone = run.call("top")
    assert gone.returncode == 2 and "there is no run in the domain 'test'" in gone.stderr


def doctor_says_what_to_change_and_changes_nothing(lab):
    host, = lab.hosts(1)

    def doctor(directory, *limits):
        def restrict():
            for limit, value in limits:
                resource.setrlimit(limit, (value, value))

        ended = subprocess.run(
            ["/run/lab/on-host", host.name, "env", f"TAILRACE_DIR={directory}", lab.tailrace,
             "doctor", "--json"], preexec_fn=restrict, capture_output=True, text=True, check=False)
        checks = {check["check"]: check for check in json.loads(ended.stdout)["checks"]}
        assert all((check["grade"] == "ok") == (check["remedy"] == "") for check in checks.values())
        return ended.returncode, checks

    def packets():
        return [line for line in host.run("cat /proc/net/snmp").splitlines()
                if line.startswith(("Tcp:", "Udp:"))]

    before = packets()
    status, checks = doctor("/run/fresh", (resource.RLIMIT_NOFILE, 256),
                            (resource.RLIMIT_RTPRIO, 0), (resource.RLIMIT_MEMLOCK, 65536))
    assert status == 0 and not Path("/run/fresh").exists() and packets() == before
    assert [(checks[name]["grade"], checks[name]["found"])
            for name in ("descriptors", "locked memory", "real-time priority")] == [
        ("warning", "256 a process"), ("note", "64 KiB"), ("note", "not allowed")]
    assert "LimitNOFILE" in checks["descriptors"]["remedy"]
    assert checks["interface rail1"]["found"].startswith("10.0.1.1; MTU 1500")
    assert checks["TCP rails"]["found"].endswith("--interface rail0,rail1")
    for name in ("UCX", "PMIx", "NORM", "hwloc", "libpcap", "directory"):
        assert checks[name]["grade"] == "ok"
    assert {"ZeroMQ", "memory", "cgroup memory", "UDP buffers", "RDMA rails"} <= set(checks)

    Path("file").touch()
    status, checks = doctor("file")
    assert status == 1 and checks["directory"]["found"] == "'file' is not a directory"

    Path("libnorm.so.1").touch()
    job = host.call([lab.tailrace, "doctor"], LD_LIBRARY_PATH=os.getcwd())
    assert job.wait() == 0 and re.search(r"note +NORM .*\n +-> .*install libnorm1\n", job.output())


if __name__ == "__main__":
    main(globals())
