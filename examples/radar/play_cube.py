#!/usr/bin/python3
"""Stands in for the radar of live.toml: play_cube.py CUBE DOMAIN [TIMES]

The cube is 128 chirps x 8 antennas x 128 samples of 16-bit I and Q. A real board cannot be told to
wait. This one asks the run what has arrived, so that the smallest socket buffer is enough.
"""

import json
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

CHIRPS, ANTENNAS, CHIRP_BYTES = 128, 8, 512
BURST = 128


def received(domain: str, at_least: int) -> int:
    """Waits until the run is up, and has had so many datagrams."""
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        done = subprocess.run(["tailrace", "status", "--json", "--domain", domain],
                              capture_output=True, check=False)
        if done.returncode == 0:
            status = json.loads(done.stdout)
            count: int = status["datagrams"]["received"]
            if count >= at_least and all(each["state"] == "running" for each in status["devices"]):
                return count
        time.sleep(0.005)
    sys.exit(f"no run in the domain {domain!r} is taking the datagrams")


def main(path: str, domain: str, times: str = "1") -> None:
    cube = Path(path).read_bytes()
    if len(cube) != CHIRPS * ANTENNAS * CHIRP_BYTES:
        sys.exit(f"{path} is not {CHIRPS} x {ANTENNAS} chirps of {CHIRP_BYTES} bytes")
    before = received(domain, 0)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as board:
        for sent in range(before, before + int(times) * CHIRPS * ANTENNAS):
            number, row = divmod(sent, CHIRPS * ANTENNAS)
            chirp, antenna = divmod(row, ANTENNAS)
            samples = cube[row * CHIRP_BYTES:(row + 1) * CHIRP_BYTES]
            board.sendto(struct.pack("<IHH", number, antenna, chirp) + samples, ("127.0.0.1", 7502))
            if (sent + 1) % BURST == 0:
                received(domain, sent + 1)


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    main(*sys.argv[1:])
