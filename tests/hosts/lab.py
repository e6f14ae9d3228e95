"""Hosts made of network namespaces, inside a user namespace that has no way out."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

WATCHDOG_SECONDS = 170
SKIPPED = 77
MIB = 1 << 20


def enter():
    """Starts this program again in namespaces of its own, or says why it cannot."""
    if os.environ.get("TAILRACE_IN_LAB"):
        return
    unshare = ["unshare", "--user", "--map-root-user", "--net", "--mount"]
    trial = subprocess.run([*unshare, "true"], capture_output=True, text=True, check=False)
    if trial.returncode != 0:
        print(f"skipped, since this system allows no user namespaces: {trial.stderr.strip()}")
        sys.exit(SKIPPED)
    os.environ["TAILRACE_IN_LAB"] = "1"
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    os.execvp("unshare", [*unshare, sys.executable, "-B", *sys.argv])


def run(command, text=None):
    return subprocess.run(command.split(), input=text, stdout=subprocess.PIPE, text=True,
                          check=True).stdout


def eventually(condition):
    """The watchdog ends a wait that never comes true."""
    while not condition():
        time.sleep(0.005)


class Peer:
    """A process with one node. peer.cpp has the commands."""

    def __init__(self, words, environment):
        self.process = subprocess.Popen(words, env=environment, text=True, bufsize=1,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def tell(self, *words):
        print(*words, file=self.process.stdin, flush=True)

    def hear(self):
        return self.process.stdout.readline().strip()

    def ask(self, *words):
        self.tell(*words)
        return self.hear()

    def finished(self):
        answer = self.hear()
        assert answer == "ok", answer

    def do(self, *words):
        self.tell(*words)
        self.finished()

    def stats(self, address):
        pairs = (word.split("=") for word in self.ask("stats", address).split())
        return {key: int(value) for key, value in pairs}

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def exit(self):
        self.process.stdin.close()
        assert self.process.wait() == 0


class Host:
    """Its address on rail R is 10.0.R.N, and on rail 0 also fd00::N."""

    def __init__(self, lab, number, rails):
        self.lab, self.number, self.name = lab, number, f"host{number}"
        run(f"ip netns add {self.name}")
        inside = ["link set lo up"]
        for rail in range(rails):
            run("ip -batch -",
                f"link add v{number}r{rail} type veth peer name rail{rail} netns {self.name}\n"
                f"link set v{number}r{rail} master switch{rail} up\n")
            inside += [f"address add {self.ip(rail)}/24 dev rail{rail}", f"link set rail{rail} up"]
        inside.append(f"address add fd00::{number}/64 dev rail0 nodad")
        self.run("ip -batch -", "\n".join(inside))

    def ip(self, rail=0):
        return f"10.0.{rail}.{self.number}"

    def run(self, command, text=None):
        return run(f"nsenter --net=/run/netns/{self.name} {command}", text)

    def start(self, name, *flags, memory=256 * MIB, heartbeat_ms=100, key="key"):
        environment = {**os.environ, "TAILRACE_DIR": f"/run/{self.name}", "UCX_TLS": "tcp",
                       "TAILRACE_KEY_FILE": f"/run/{key}"}
        # Unlike nsenter, this gives it the /sys in which UCX looks for interfaces.
        peer = Peer(["ip", "netns", "exec", self.name, self.lab.program, name, str(memory),
                     str(heartbeat_ms), *flags], environment)
        self.lab.peers.append(peer)
        return peer

    def throttle(self, rate, rail=0):
        self.run(f"tc qdisc add dev rail{rail} root tbf rate {rate} burst 64kb latency 20ms")

    def drop(self, match):
        """Drops the arriving packets that match, with no word to anyone."""
        self.run("nft -f -", "table inet faults { chain arriving {\n"
                 f"type filter hook input priority 0\n{match} counter drop\n}}\n}}\n")

    def dropped(self):
        listing = self.run("nft list table inet faults").split()
        return int(listing[listing.index("packets") + 1])

    def mend(self):
        self.run("nft delete table inet faults")

    def bytes_sent(self, rail=0):
        links = json.loads(self.run(f"ip -json -statistics link show dev rail{rail}"))
        return links[0]["stats64"]["tx"]["bytes"]


class Lab:
    def __init__(self, program):
        self.program, self.peers = program, []
        run("mount -t tmpfs lab /run")
        for name in ("key", "other-key"):
            Path("/run", name).write_text(os.urandom(24).hex())
            Path("/run", name).chmod(0o600)

    def hosts(self, count, rails=1):
        for rail in range(rails):
            run(f"ip link add switch{rail} up type bridge")
        return [Host(self, number + 1, rails) for number in range(count)]

    @staticmethod
    def name_hosts(text):
        """Names are looked up in this text alone."""
        for name, content in (("hosts", text), ("nsswitch.conf", "hosts: files\n"),
                              ("host.conf", "multi on\n")):
            Path("/run", name).write_text(content)
            if Path("/etc", name).exists():
                run(f"mount --bind /run/{name} /etc/{name}")

    def play(self, scenario):
        def overdue(*_):
            raise TimeoutError("the watchdog's time has passed")

        signal.signal(signal.SIGALRM, overdue)
        signal.alarm(WATCHDOG_SECONDS)
        try:
            scenario(self)
            # One that still lives must leave in good order, which is when a sanitizer has its say.
            living = [peer for peer in self.peers if peer.process.poll() is None]
            for peer in living:
                peer.process.stdin.close()
            for peer in living:
                peer.exit()
        finally:
            for peer in self.peers:
                peer.kill()
