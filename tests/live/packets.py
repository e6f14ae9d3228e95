"""Packets and captures, made byte by byte."""

import struct
from pathlib import Path

ETHERNET, NULL, RAW, COOKED, COOKED_V2 = 1, 0, 101, 113, 276
EPOCH_NS = 1_700_000_000 * 10**9


def udp(payload, port=7502):
    return struct.pack(">4H", 5000, port, len(payload) + 8, 0) + payload


def ipv4(body, mtu=65535, ident=1, protocol=17):
    """A list of fragments, as is ipv6()."""
    step = (mtu - 20) // 8 * 8
    return [struct.pack(">BxHHHBBH4B4B", 0x45, 20 + len(body[at:at + step]), ident,
                        (at + step < len(body)) << 13 | at // 8, 64, protocol, 0,
                        10, 0, 0, 1, 10, 0, 0, 2) + body[at:at + step]
            for at in range(0, len(body), step)]


def ipv6(body, mtu=65535, ident=1):
    """Each has a hop-by-hop header."""
    def packet(protocol, rest):
        return (struct.pack(">IHBB", 6 << 28, len(rest) + 8, 0, 64) + bytes(15) + b"\1" + bytes(15)
                + b"\2" + bytes([protocol, 0, 1, 4, 0, 0, 0, 0]) + rest)

    step = (mtu - 56) // 8 * 8
    if len(body) <= step:
        return [packet(17, body)]
    return [packet(44, struct.pack(">BxHI", 17, at | (at + step < len(body)), ident)
                   + body[at:at + step]) for at in range(0, len(body), step)]


def framed(link, packet, tags=0):
    kind = struct.pack(">H", 0x800 if packet[0] >> 4 == 4 else 0x86dd)
    vlans = b"\x88\xa8\0\5" * (tags - 1) + b"\x81\0\0\7" * min(tags, 1)
    return {ETHERNET: bytes(12) + vlans + kind,
            COOKED: bytes(14) + kind, COOKED_V2: kind + bytes(18), RAW: b"",
            NULL: struct.pack("<I", 2)}[link] + packet + bytes(4 if link == ETHERNET else 0)


def pcap(frames, link=RAW, snap=262144):
    """`frames` are pairs of milliseconds and bytes. Gives the header, and then each packet."""
    return [struct.pack("<IHH8xII", 0xa1b23c4d, 2, 4, snap, link)] + [
        struct.pack("<4I", *divmod(EPOCH_NS + round(time * 1e6), 10**9), len(frame[:snap]),
                    len(frame)) + frame[:snap] for time, frame in frames]


def pcapng(frames, link=RAW):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack("<II", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)

    return [block(0x0a0d0d0a, struct.pack("<IHHq", 0x1a2b3c4d, 1, 0, -1))
            + block(1, struct.pack("<HHI", link, 0, 0))] + [
        block(6, struct.pack("<5I", 0, *divmod(EPOCH_NS // 1000 + round(time * 1e3), 1 << 32),
                             len(frame), len(frame)) + frame) for time, frame in frames]


def save(pieces):
    Path("in.pcap").write_bytes(b"".join(pieces))


def capture(datagrams, gap=1):
    """They are `gap` milliseconds apart. A number among them is a further silence."""
    time, frames = 0, []
    for datagram in datagrams:
        time += gap if isinstance(datagram, bytes) else datagram
        if isinstance(datagram, bytes):
            frames.append((time, ipv4(udp(datagram))[0]))
    save(pcap(frames))
