"""How each library's programs are started on a case's hosts.

The setting `pin` is "process" for all threads of a role on its core, "thread" for only the one that
does the work, or "none". `buffer` is the size of a socket's buffers, or "default".
"""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from .hosts import Hosts, Rail
from .launchers import KEEP_FREED_MEMORY, program_words
from .model import Command, Settings, reported


def _pinned(settings: Settings, role: int) -> list[str]:
    cpu = str(settings["cpus"]).split(",")[role]
    return ["taskset", "--cpu-list", cpu] if settings["pin"] == "process" else []


def _role(name: str, settings: Settings, directory: Path, role: int) -> list[str]:
    job: dict[str, int | str] = {**settings, "role": role, "directory": str(directory)}
    if settings["pin"] == "none":
        job["cpus"] = "any"
    return [*_pinned(settings, role), *program_words(f"bench_network_{name}", job)]


def _both(hosts: Hosts, name: str, settings: Settings, directory: Path,
          environment: dict[str, str]) -> list[Command]:
    return [Command([*hosts.enter(role), *_role(name, settings, directory, role)], environment)
            for role in (1, 0)]


def _prefixed(settings: Settings, prefix: str) -> dict[str, str]:
    return {key: str(value) for key, value in settings.items() if key.startswith(prefix)}


def tailrace(hosts: Hosts, settings: Settings, directory: Path) -> list[Command]:
    environment = {"TAILRACE_DIR": str(directory)}
    if hosts.apart:
        key = directory / "key"
        key.touch(0o600)
        key.write_bytes(os.urandom(32))
        environment["TAILRACE_KEY_FILE"] = str(key)

    # Both channels of a round trip meet at one port, on the host of role 1.
    port = hosts.port()
    places = ",".join(f"{rail.addresses[1]}:{port}" for rail in hosts.rails)
    scheme = settings.get("scheme", "tcp")
    addresses = {f"address{role}": f"{scheme}://{places}/role{role}" for role in (0, 1)}
    return _both(hosts, "tailrace", {**settings, **addresses}, directory, environment)


def zeromq(hosts: Hosts, settings: Settings, directory: Path) -> list[Command]:
    addresses = {f"address{role}": f"tcp://{host}:{hosts.port()}"
                 for role, host in enumerate(hosts.rails[0].addresses)}
    huge_pages = {name: f"{value}:glibc.malloc.hugetlb=1"
                  for name, value in KEEP_FREED_MEMORY.items()}
    return _both(hosts, "zeromq", {**settings, **addresses}, directory, huge_pages)


def sockets(hosts: Hosts, settings: Settings, directory: Path) -> list[Command]:
    """A pair of processes on each rail, all at once."""
    def pair(rail: Rail) -> list[Command]:
        (directory / rail.interface).mkdir()
        job: Settings = {**settings, "host": rail.addresses[1], "port": hosts.port()}
        return _both(hosts, "socket", job, directory / rail.interface, {})
    return [command for rail in hosts.rails for command in pair(rail)]


def sum_over_rails(hosts: Hosts, lines: Sequence[str]) -> list[float]:
    readings = reported(lines)
    return [sum(readings)] if len(readings) == len(hosts.rails) else []


def openmpi(hosts: Hosts, settings: Settings, directory: Path) -> list[Command]:
    """Settings whose names start with btl_ or mpi_ are MCA parameters."""
    first = hosts.rails[0]
    parameters = {
        "pml": "ob1", "btl": "self,tcp", "mpi_yield_when_idle": "0",
        "btl_tcp_if_include": ",".join(rail.interface for rail in hosts.rails),
        "oob_tcp_if_include": first.interface, "orte_tmpdir_base": str(directory),
        **_prefixed(settings, "btl_"), **_prefixed(settings, "mpi_")}
    if (size := settings.get("buffer", "default")) != "default":
        parameters |= {"btl_tcp_sndbuf": str(size), "btl_tcp_rcvbuf": str(size)}
    if hosts.apart:
        agent = directory / "agent"
        # Its first word is the host. It is in the user namespace already, and cannot enter again.
        enter = shlex.join(word for word in hosts.enter(1) if word != "--user")
        agent.write_text(f'shift\nexec {enter} sh -c "$*"\n')
        parameters |= {"plm": "rsh", "plm_rsh_agent": f"sh {agent}", "plm_rsh_no_tree_spawn": "1",
                       "orte_leave_session_attached": "1"}
        parameters |= {f"btl_tcp_bandwidth_{rail.interface}": str(rail.megabits)
                       for rail in hosts.rails}
    else:
        parameters["plm"] = "isolated"

    words = [*hosts.enter(0), "mpirun.openmpi", "--allow-run-as-root", "--oversubscribe",
             "--bind-to", "none"]
    for name, value in parameters.items():
        words += ["--mca", name, value]
    for role, host in enumerate(first.addresses):
        words += ["-n", "1", "--host", host, *_role("openmpi", settings, directory, role), ":"]
    return [Command(words[:-1])]


def ucx_perftest(hosts: Hosts, settings: Settings, directory: Path) -> list[Command]:
    """It runs for a count and not a time, so `pace` says how many a second to expect.

    Settings whose names start with UCX_ go into the environment.
    """
    environment = {
        "UCX_TLS": "tcp", "UCX_NET_DEVICES": ",".join(rail.interface for rail in hosts.rails),
        **_prefixed(settings, "UCX_")}
    if segment := settings.get("segment"):
        environment |= {"UCX_TCP_TX_SEG_SIZE": str(segment), "UCX_TCP_RX_SEG_SIZE": str(segment)}
    if (size := settings.get("buffer", "default")) != "default":
        environment |= {"UCX_TCP_SNDBUF": str(size), "UCX_TCP_RCVBUF": str(size)}
    count = max(1, int(settings["pace"]) * int(settings["milliseconds"]) // 1000)
    port = hosts.port()
    server = shlex.join([*_pinned(settings, 1), "ucx_perftest", "-p", str(port)])
    client = [*_pinned(settings, 0), "ucx_perftest", hosts.rails[0].addresses[1], "-p", str(port),
              "-t", str(settings["test"]), "-s", str(settings["size"]), "-n", str(count),
              "-O", str(settings.get("depth", 1)), "-f", "-v"]
    # The client dials only once, so it waits until the server's host has a listener on the port.
    wait = (f"until grep -q ':{port:04X} 00000000:0000 0A' /proc/$(cat {directory}/server)/net/tcp;"
            " do sleep 0.005; done 2>/dev/null")
    return [
        Command([*hosts.enter(1), "sh", "-c", f"echo $$ >{directory}/server; exec {server}"],
                environment),
        Command([*hosts.enter(0), "sh", "-c", f"{wait}; exec {shlex.join(client)}"], environment)]


def ucx_rates(lines: Sequence[str]) -> list[float]:
    """Messages a second, both ways together. The fourth column is microseconds a message."""
    rows = [line.split(",") for line in lines if re.fullmatch(r" *[0-9.]+(,[0-9.]+){7}", line)]
    return [1e6 / float(row[3]) for row in rows]
