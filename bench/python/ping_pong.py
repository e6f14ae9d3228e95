#!/usr/bin/python3
"""One role of the suite `python`. Its arguments are KEY=VALUE words.

Each contender has loops of its own, since a call through a common port would take as long as a
message. In `latency` each side sends the next of 256 payloads, and compares what it gets with the
same. In `handover` it sends a buffer untouched, with a number beside it, and takes what it gets as
an array.
"""

import importlib
import os
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

JOB = dict(word.split("=", 1) for word in sys.argv[1:])
SIZE = int(JOB["size"])
PAYLOADS = [bytes([number]) * 64 for number in range(256)]
Array = NDArray[np.uint8]


class Port(NamedTuple):
    role: int
    # A round trip for each of PAYLOADS.
    latency: Callable[[], None]
    # Sends a buffer with a label, after filling it if asked to.
    give: Callable[[int, bool], None]
    take: Callable[[], tuple[int, Array]]
    # Role 0 tells role 1 whether to go on.
    agree: Callable[[bool], bool]


def wrong() -> None:
    sys.exit("a message is wrong, missing or out of order")


def pin(role: int) -> None:
    """This thread only, so a library's own threads stay free."""
    if JOB["cpus"] != "any":
        os.sched_setaffinity(0, {int(JOB["cpus"].split(",")[role])})


def tailrace_port() -> Port:
    import tailrace
    role = int(JOB["role"])
    node = tailrace.Node()
    send = node.push(f"local://{1 - role}", window=max(16 << 20, 16 * SIZE)).send
    receive = node.pull(f"local://{role}").receive

    def ping() -> None:
        for payload in PAYLOADS:
            send(payload)
            if receive().tobytes() != payload:
                wrong()

    def pong() -> None:
        for payload in PAYLOADS:
            if receive().tobytes() != payload:
                wrong()
            send(payload)

    def give(label: int, fill: bool) -> None:
        message = node.allocate(SIZE, frame=label)
        if fill:
            message.array()[:] = 7
        send(message)

    def take() -> tuple[int, Array]:
        message = receive()
        return message.frame, message.array()

    def agree(more: bool) -> bool:
        if role == 1:
            return receive().tobytes() == b"\1"
        send(bytes([more]))
        return more

    return Port(role, pong if role else ping, give, take, agree)


def mpi4py_port() -> Port:
    # Open MPI takes no locks for a program with one thread.
    importlib.import_module("mpi4py").rc.threads = False
    mpi: Any = importlib.import_module("mpi4py.MPI")
    world = mpi.COMM_WORLD
    role: int = world.rank
    other, send, receive = 1 - role, world.Send, world.Recv
    got, staged = bytearray(64), bytearray(64)
    typed = JOB["calls"] == "typed"
    into = [got, 64, mpi.BYTE] if typed else got
    steps = [(each, [each, 64, mpi.BYTE] if typed else each) for each in PAYLOADS]

    def ping() -> None:
        for payload, buffer in steps:
            send(buffer, other)
            receive(into, other)
            if got != payload:
                wrong()

    def pong() -> None:
        for payload, buffer in steps:
            receive(into, other)
            if got != payload:
                wrong()
            send(buffer, other)

    def persistent() -> None:
        for payload in PAYLOADS:
            if role == 0:
                staged[:] = payload
                start_send()
                wait_send()
            start_receive()
            wait_receive()
            if got != payload:
                wrong()
            if role == 1:
                staged[:] = payload
                start_send()
                wait_send()

    sending, receiving = world.Send_init(staged, other), world.Recv_init(got, other)
    start_send, wait_send = sending.Start, sending.Wait
    start_receive, wait_receive = receiving.Start, receiving.Wait
    outgoing, incoming = np.full(SIZE, 7, np.uint8), np.empty(SIZE, np.uint8)
    status = mpi.Status()

    def give(label: int, fill: bool) -> None:
        send(outgoing, other, label)

    def take() -> tuple[int, Array]:
        receive(incoming, other, status=status)
        return status.tag, incoming

    return Port(role, persistent if JOB["calls"] == "persistent" else pong if role else ping,
                give, take, lambda more: bool(world.bcast(more)))


def pyzmq_port() -> Port:
    zmq: Any = importlib.import_module("zmq")
    role = int(JOB["role"])
    socket = zmq.Context().socket(zmq.PAIR)
    (socket.connect if role else socket.bind)(f"ipc://{JOB['directory']}/pair")
    # The compiled methods, without the Python that wraps them.
    compiled = zmq.backend.Socket
    send, receive = compiled.send.__get__(socket), compiled.recv.__get__(socket)
    polls = JOB["wait"] == "yield"

    def latency() -> None:
        for payload in PAYLOADS:
            if role == 0:
                send(payload)
            while polls and not socket.get(zmq.EVENTS) & zmq.POLLIN:
                os.sched_yield()
            if receive() != payload:
                wrong()
            if role == 1:
                send(payload)

    outgoing = np.full(SIZE, 7, np.uint8)

    def give(label: int, fill: bool) -> None:
        socket.send_multipart([b"%d" % label, outgoing], copy=False)

    def take() -> tuple[int, Array]:
        return int(receive()), np.frombuffer(receive(copy=False), np.uint8)

    def agree(more: bool) -> bool:
        if role == 1:
            more = receive() == b"\1"
        send(bytes([more]))
        if role == 0:
            receive()
        return more

    return Port(role, latency, give, take, agree)


def hand_over(port: Port, label: int) -> None:
    """One round trip. Only the first one's payloads are written and read."""
    if port.role == 0:
        port.give(label, label == 0)
    got, array = port.take()
    if got != label or array.size != SIZE or (label == 0 and (array != 7).any()):
        wrong()
    if port.role == 1:
        port.give(label, label == 0)


def main() -> None:
    port = {"tailrace": tailrace_port, "mpi4py": mpi4py_port, "pyzmq": pyzmq_port}[JOB["with"]]()
    pin(port.role)

    def batch() -> int:
        if JOB["work"] == "latency":
            port.latency()
            return len(PAYLOADS)
        for label in range(1, int(JOB["stride"]) + 1):
            hand_over(port, label)
        return int(JOB["stride"])

    if JOB["work"] == "handover":
        hand_over(port, 0)
    timed = int(JOB["milliseconds"]) / 1000
    # A warm-up, and then the stretch that counts.
    for limit in (timed / 4, timed):
        trips, seconds = 0, 0.0
        while port.agree(seconds < limit):
            start = time.perf_counter()
            trips += batch()
            seconds += time.perf_counter() - start
    if port.role == 0:
        print("reading", trips / seconds)


if __name__ == "__main__":
    main()
