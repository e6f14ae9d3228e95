"""The other side of the border: plain sockets of Debian's python3-zmq."""

import itertools
import os
import random
import sys
from pathlib import Path

import zmq

sys.path.append(str(Path(__file__).resolve().parents[1] / "live"))

import live  # noqa: E402

# Frames that travel inline, one that needs the pool, and empty ones in every place.
MESSAGES = [[b"one"], [b""], [b"head", b"", random.Random(1).randbytes(70_000), b""],
            [b"", b"after nothing"], [bytes([number]) for number in range(200)]]

_numbers = itertools.count(21000)
_context = zmq.Context()
_context.linger = 0


def place(scheme="tcp"):
    """A new endpoint. Each process has a loopback address of its own, so no port is contested."""
    if scheme == "ipc":
        return f"ipc://{os.getcwd()}/{next(_numbers)}.sock"
    high, middle, low = os.getpid().to_bytes(3, "big")
    return f"tcp://127.{high + 64}.{middle}.{low}:{next(_numbers)}"


def ways():
    """Endpoints of both schemes, each with what Tailrace is to do there."""
    return [(place(scheme), method) for scheme in ("tcp", "ipc") for method in ("bind", "connect")]


def facing(kind, endpoint, method, **options):
    """A socket for a Tailrace end that does `method` at the endpoint."""
    socket = _context.socket(getattr(zmq, kind.upper()))
    for name, value in ({"subscribe": b""} if kind == "sub" else {}).items() | options.items():
        setattr(socket, name, value)
    socket.reconnect_ivl = 5
    socket.connect(endpoint) if method == "bind" else socket.bind(endpoint)
    return socket


def send(socket, messages):
    for message in messages:
        socket.send_multipart(message)


def receive(socket, count):
    return [socket.recv_multipart() for _ in range(count)]


def publish_until(socket, heard):
    """A PUB socket cannot tell when it has a subscriber, and drops all until then."""
    def probe():
        socket.send(b"probe")
        return heard()

    live.eventually(probe)


main = live.main
