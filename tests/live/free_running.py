"""Time windows and overload at the live sources, in a network namespace of their own.

Each function whose name has no leading underscore is a test.
"""

import os
import random
import signal
import socket
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import live
import packets
from live import RECORDS, SINGLE, Running, counts, eventually, parts, record
from cluster import Cluster
from runs import by_name, channel, device, recorded, report, store, write

_OVERLAP = 16
_WINDOWS = "frame_length = 100; overlap = 10; "
_PORTS = (7502, 7503)


def _shares() -> dict[tuple[int, int, bool], bytes]:
    """By frame, source and whether it is of the overlap."""
    shares: dict[tuple[int, int, bool], bytes] = defaultdict(bytes)
    for part in parts():
        if part.payload:
            shares[part.frame, part.source, bool(part.flags & _OVERLAP)] += part.payload
    return shares


def hits_are_cut_into_the_same_windows_from_a_capture_a_pipe_and_a_file(lab: Cluster) -> None:
    draw, time, hits = random.Random(1), 1000, []
    expected: dict[tuple[int, int, bool], bytes] = defaultdict(bytes)
    for _ in range(300):
        time += draw.choice((1, 3, 9, 40, 90, 2500))
        source = draw.choice((0, 0, 1, 2))
        hits.append(record(time - (0, -7, 500)[source], source))
        for frame in {(time - 10) // 100, (time + 10) // 100}:
            expected[frame, source, frame != time // 100] += hits[-1]
    keys = SINGLE + _WINDOWS + "free_running = true; offsets = { 1 = -7, 2 = 500 }; "
    listed = "sources = [0, 1, 2]; "
    Path("in").write_bytes(b"".join(hits))
    swapped = [hits[at ^ 1] for at in range(len(hits))]
    packets.capture(swapped + swapped[-3:], 0)
    for kind, more in (("pcap-source", keys + "path = 'in.pcap'"),
                       ("file-source", keys + listed + "path = '-'"),
                       ("file-source", keys.replace(SINGLE, RECORDS) + "path = 'in'")):
        live.pipeline(kind, more, "")
        live.run(lab, "--threads", input=b"".join(hits))
        assert _shares() == expected and report()["frames"]["incomplete"] == 0, more
        assert counts() == ({"repeated": 3} if kind == "pcap-source" else {})


def a_lost_datagram_marks_both_frames_that_overlap_it(lab: Cluster) -> None:
    packets.capture([record(stamp) for stamp in range(700) if stamp not in (150, 305, 510)])
    live.pipeline("pcap-source", SINGLE + _WINDOWS + "path = 'in.pcap'; timestamps = true", "")
    live.run(lab, "--threads")
    # The data ends before the overlap of frame 6.
    assert [frame["frame"] for frame in recorded(lab) if frame["complete"]] == [0, 4]
    assert counts() == {"missing": 3}
    assert all(len(part.user) == 8 for part in parts() if part.payload)


def a_boards_clock_that_jumps_is_named(lab: Cluster) -> None:
    packets.capture([record(stamp + (10**9 if source == 1 and stamp >= 1000 else 0), source)
                     for stamp in range(0, 2000, 50) for source in range(3)])
    live.pipeline("pcap-source", SINGLE + "path = 'in.pcap'; frame_length = 100; "
                  "free_running = true; max_jump = 1000", "")
    assert "the clock of source 1 jumped forwards, from frame 9 to 10000010" in live.run(lab)
    assert [frame["missing"] for frame in recorded(lab)] == [[]] * 10 + [[1]] * 10 + [[0, 2]] * 10
    assert report()["clock_jumps"] == 1


def _send(frames: Iterable[int]) -> None:
    """It waits for the sockets to be emptied, which a source that blocks would never do."""
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for frame in frames:
            for source, port in enumerate(_PORTS):
                sender.sendto(record(frame, source, size=1024), ("127.0.0.1", port))
            if frame % 50 == 49:
                eventually(lambda: all(row.split()[4].endswith(":00000000") for row in
                                       Path("/proc/net/udp").read_text().splitlines()[1:]))


def boards_that_cannot_wait_lose_whole_frames_and_only_in_that_run(lab: Cluster) -> None:
    keys = (f"listen = {[f'127.0.0.1:{port}' for port in _PORTS]}; replicas = 2; sources = [0, 1]; "
            "max_size = 1024; reorder.time = '1ms'; overload.policy = 'drop-frames'; ")
    # First it is the links that fill, and then the pools.
    for memory, window in ("16MiB", "256KiB"), ("256KiB", "16MiB"):
        write(device("in", "udp-source", SINGLE + keys + f"memory = '{memory}'"),
              device("builder", "builder", "timeout = '1h'"),
              store().replace("out.tlr", "run{run}.tlr"),
              channel("in", "builder", f"window = '{window}'"), channel("builder", "store"))
        with Running(lab) as run:
            run.ctl("start")
            builder = run.device("builder")["pid"]
            os.kill(builder, signal.SIGSTOP)
            _send(range(1000))
            os.kill(builder, signal.SIGCONT)
            # Nothing comes to wake the sources, and yet their dead time has to end.
            dead: list[list[float]] = [[]]

            def has_settled(now: dict[str, Any], dead: list[list[float]] = dead) -> bool:
                dead.append([by_name(now)[name]["dead_seconds"] for name in ("in/0", "in/1")])
                return dead[-1] == dead[-2]

            run.until(has_settled)
            run.ctl("stop")
            kept = recorded(lab, "run1.tlr")
            run.ctl("start")
            _send(range(900, 950))
            run.ctl("stop")
        assert 100 < len(kept) < 300 and all(frame["bytes"] == 2048 for frame in kept)
        assert [frame["frame"] for frame in recorded(lab, "run2.tlr")] == list(range(900, 950))
        first, second = report()["runs"]
        assert first["frames_dropped"] == report()["frames_dropped"] == 1000 - len(kept)
        assert first["dead_seconds"] > 0 and second["frames_dropped"] == 0
        assert counts() == {} and report()["frames"]["incomplete"] == 0


def _play(lab: Cluster) -> None:
    live.cluster.run("ip link set lo up")
    os.environ["TAILRACE_DIR"] = "/run/lab/domains"
    globals()[sys.argv[1]](lab)


if __name__ == "__main__":
    live.cluster.main({sys.argv[1]: _play})
