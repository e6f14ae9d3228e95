"""What the kernel says of processes in the lab."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

# For each table of /proc/net: the columns of the inode and the state, and the states with no peer.
_TABLES = {"unix": (6, 5, ["01"]), "tcp": (9, 3, ["07", "0A"]), "tcp6": (9, 3, ["07", "0A"]),
           "udp": (9, 3, ["07"]), "udp6": (9, 3, ["07"])}


def _connected(process: int) -> set[str]:
    """The inodes of all sockets on that process's host that have a peer, or are seeking one."""
    inodes = set()
    for name, (inode, state, lone) in _TABLES.items():
        table = Path(f"/proc/{process}/net/{name}")
        rows = table.read_text().splitlines()[1:] if table.exists() else []
        inodes |= {row[inode] for row in map(str.split, rows) if row[state] not in lone}
    return inodes


def _sockets(process: int) -> set[str]:
    targets = [os.readlink(each) for each in Path(f"/proc/{process}/fd").iterdir()]
    return {target[8:-1] for target in targets if target.startswith("socket:[")}


def most_sockets(processes: Sequence[int]) -> tuple[int, int]:
    """The most connections that any of one host's processes has, and the most sockets."""
    held = [_sockets(process) for process in processes]
    connected = _connected(processes[0])
    return max(len(each & connected) for each in held), max(map(len, held))


def tcp_bytes_sent(host: Any) -> dict[str, int]:
    """By peer, for each of the host's connections."""
    sent = {}
    for line in host.run("ss --tcp --info --numeric --no-header --oneline").splitlines():
        count = re.search(r"bytes_sent:(\d+)", line)
        sent[" ".join(line.split()[3:5])] = int(count[1]) if count else 0
    return sent


def count_multicasts(host: Any) -> None:
    """Counts NORM's packets of data that are no repairs (RFC 5740: type 2, and flag 1 clear)."""
    host.run("nft -f -", "table inet count { chain leaving {\ntype filter hook output priority 0\n"
             "ip daddr 224.0.0.0/4 meta l4proto udp @th,68,4 2 @th,167,1 0 counter\n}\n}\n")


def multicasts(host: Any) -> int:
    listing = host.run("nft list table inet count").split()
    return int(listing[listing.index("packets") + 1])
