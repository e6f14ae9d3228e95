"""Private networks for a case, made of namespaces and without root."""

import itertools
import os
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from .model import BenchError

# A user's path may lack ip and tc.
_ENVIRONMENT = {**os.environ, "PATH": f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"}
# UCX finds its interfaces in /sys. The namespaces last until the driver closes cat's input.
_HOLD = "mount -t sysfs sysfs /sys && ip link set lo up && echo ready && exec cat"


@dataclass(frozen=True)
class Rail:
    interface: str
    # Of role 0 and of role 1.
    addresses: tuple[str, str]
    megabits: int = 0


LOOPBACK = Rail("lo", ("127.0.0.1", "127.0.0.1"))
FAST = Rail("fast", ("10.0.0.1", "10.0.0.2"), 1000)
SLOW = Rail("slow", ("10.0.1.1", "10.0.1.2"), 250)


def _impossible(said: str) -> BenchError:
    return BenchError(
        "this suite runs in network namespaces of its own, since it shapes their links and its "
        f"peers listen on every interface, and they cannot be set up here:\n  {said.strip()}\n"
        "It needs user namespaces (try `unshare -Urnm true`), which a container may forbid, and "
        "the kernel's veth and sch_tbf.")


class Hosts:
    """One host with only its loopback, or two that are joined by shaped rails."""

    def __init__(self, *rails: Rail) -> None:
        self.rails = rails
        self.apart = LOOPBACK not in rails
        self._holders: list[int] = []
        self._ports = itertools.cycle(range(10000, 30000))

    def port(self) -> int:
        """One that no recent run has left a connection on."""
        return next(self._ports)

    def enter(self, role: int) -> list[str]:
        """The words that run a command on the role's host."""
        return ["nsenter", "--target", str(self._holders[role if self.apart else 0]),
                "--user", "--net", "--mount", "--uts", "--preserve-credentials"]

    def control_congestion(self, algorithm: str) -> None:
        """For new connections. It must be one of net.ipv4.tcp_allowed_congestion_control."""
        for role in (0, 1):
            self._run(role, "sh -c 'echo $0 >/proc/sys/net/ipv4/tcp_congestion_control' "
                            + shlex.quote(algorithm))

    @contextmanager
    def running(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.callback(self._holders.clear)
            self._hold(stack, ["unshare", "-Urnmu"])
            if self.apart:
                self._hold(stack, [*self.enter(0), "unshare", "-nmu"])
                # Open MPI tells hosts apart by name.
                self._run(1, "hostname far")
                for rail in self.rails:
                    self._join(rail)
            yield

    def _hold(self, stack: ExitStack, words: Sequence[str]) -> None:
        try:
            holder = stack.enter_context(subprocess.Popen(
                [*words, "sh", "-c", _HOLD], env=_ENVIRONMENT, text=True,
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT))
        except OSError as error:
            raise _impossible(f"cannot start {words[0]}: {error.strerror}") from error
        assert holder.stdout is not None
        if (said := holder.stdout.readline()) != "ready\n":
            raise _impossible(said)
        self._holders.append(holder.pid)

    def _join(self, rail: Rail) -> None:
        name = rail.interface
        self._run(0, f"ip link add name {name} type veth peer name {name} netns {self._holders[1]}")
        for role, address in enumerate(rail.addresses):
            self._run(role, f"ip address add {address}/24 dev {name}")
            self._run(role, f"ip link set dev {name} up")
            # The bucket holds two of the kernel's 64 KiB segments, so that it need not cut them up.
            self._run(role, f"tc qdisc add dev {name} root tbf rate {rail.megabits}mbit "
                            "burst 144kb latency 50ms")
        # The kernel takes up to a second to see the carrier, and until then UCX ignores the rail.
        wait = f"until grep -qx up /sys/class/net/{name}/operstate; do sleep 0.02; done"
        for role in (0, 1):
            self._run(role, f"timeout 5 sh -c '{wait}'")

    def _run(self, role: int, command: str) -> None:
        done = subprocess.run([*self.enter(role), *shlex.split(command)], env=_ENVIRONMENT,
                              text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        if done.returncode != 0:
            raise _impossible(f"{command}: {done.stdout}")
