"""A cluster made of namespaces, without root, under real mpirun or real Slurm.

    hosts = lab.hosts(4)
    job = lab.launch([lab.tailrace, "run", "its.toml"])
    hosts[2].cut_off()
    assert job.wait() == 0, job

Host N is `hostN`, counting from 1, and has rank N - 1 when each host has one. It has two networks.
Tailrace's is rail0, 10.0.0.N, where its name, its default route and multicast all lead. The
launcher's is rail1, 10.0.1.N. The lab itself is the head node. Files are shared, but each host has
its own $TAILRACE_DIR. A scenario starts in an empty directory.

The lab has its own process ids, so nothing that it starts can outlive it.
"""

import itertools
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "hosts"))

import lab as laboratory  # noqa: E402
from lab import eventually, run  # noqa: E402
from slurm import Slurm  # noqa: E402

MOST_HOSTS = 250
HEAD = "10.0.1.254"

# on-host HOST COMMAND... Unlike nsenter, ip gives it the /sys in which UCX looks for interfaces.
_ON_HOST = """#!/bin/sh
export TAILRACE_DIR="/run/$1"
exec nsenter --uts="/run/uts/$1" ip netns exec "$@"
"""
# What mpirun uses in place of ssh.
_AGENT = """#!/bin/sh
host=$1
shift
exec /run/lab/on-host "$host" sh -c "$*"
"""


def enter():
    """Starts this program again in namespaces of its own, or says why it cannot."""
    if not os.environ.get("TAILRACE_IN_LAB"):
        unshare = ["unshare", "--user", "--map-root-user", "--net", "--mount", "--uts", "--pid",
                   "--kill-child", "--mount-proc"]
        trial = subprocess.run([*unshare, "true"], capture_output=True, text=True, check=False)
        if trial.returncode != 0:
            print(f"skipped, since this system allows no user namespaces: {trial.stderr.strip()}")
            sys.exit(laboratory.SKIPPED)
        # A job that the lab itself runs in is none of its business.
        environment = {name: value for name, value in os.environ.items()
                       if not name.startswith(("SLURM", "PMI", "OMPI_"))}
        environment.update(TAILRACE_IN_LAB="1", PATH=os.environ["PATH"] + ":/usr/sbin:/sbin")
        os.execvpe("unshare", [*unshare, sys.executable, "-B", *sys.argv], environment)
    # The first process reaps orphans. When it ends, the kernel kills all the rest.
    if child := os.fork():
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: os.kill(child, signal.SIGINT))
        while (ended := os.wait())[0] != child:
            pass
        os._exit(os.waitstatus_to_exitcode(ended[1]) & 0xFF)


class Job:
    """A command that has been started. Printing it shows all that it has said."""

    _numbers = itertools.count()

    def __init__(self, words, environment=None):
        self.words = [str(word) for word in words]
        number = next(self._numbers)
        self._files = [Path(f"/run/lab/{number}.{stream}") for stream in ("out", "err")]
        with self._files[0].open("ab") as output, self._files[1].open("ab") as errors:
            self.process = subprocess.Popen(
                self.words, env={**os.environ, **(environment or {})}, start_new_session=True,
                stdin=subprocess.PIPE, stdout=output, stderr=errors, text=True)

    def __repr__(self):
        return (f"$ {' '.join(self.words)}\n{self.output()[-4000:]}{self.errors()[-8000:]}"
                f"(status {self.process.poll()})")

    def output(self):
        return self._files[0].read_text(errors="replace")

    def errors(self):
        return self._files[1].read_text(errors="replace")

    def lines(self):
        return self.output().splitlines()

    def json(self):
        assert self.wait() == 0, self
        return json.loads(self.output())

    def tell(self, *words):
        print(*words, file=self.process.stdin, flush=True)

    def await_text(self, text, times=1):
        """On either stream. Fails if the command ends without saying it."""
        def said():
            return (self.output() + self.errors()).count(text) >= times

        eventually(lambda: not self.running() or said())
        assert said(), f"it never said {text!r}:\n{self}"

    def running(self):
        return self.process.poll() is None

    def signal(self, number):
        self.process.send_signal(number)

    def wait(self):
        """Its exit status, or minus the signal that ended it."""
        return self.process.wait()


def _hardware_address(rail, number):
    return f"02:00:00:00:{rail:02x}:{number:02x}"


class Host(laboratory.Host):
    """It also has ip(), throttle(), drop(), dropped() and bytes_sent()."""

    def __init__(self, lab, number, count):
        self.lab, self.number, self.name = lab, number, f"host{number}"
        Path("/run/uts", self.name).touch()
        run(f"unshare --uts=/run/uts/{self.name} hostname {self.name}")
        outside, inside = [f"netns add {self.name}"], ["link set lo up"]
        for rail in (0, 1):
            port = f"v{number}r{rail}"
            outside += [f"link add {port} type veth peer name rail{rail} netns {self.name} "
                        f"address {_hardware_address(rail, number)}",
                        f"link set {port} addrgenmode none",
                        f"link set {port} master switch{rail} up"]
            inside += [f"address add {self.ip(rail)}/24 dev rail{rail}",
                       f"link set rail{rail} addrgenmode none", f"link set rail{rail} up"]
        inside += ["route add default dev rail0", "route add 224.0.0.0/4 dev rail0"]
        # All namespaces share one table of 1,024 learnt neighbours, in which these do not count.
        inside += [f"neighbour add 10.0.0.{other} dev rail0 lladdr {_hardware_address(0, other)}"
                   for other in range(1, count + 1) if other != number]
        run("ip -batch -", "\n".join(outside))
        self.run("ip -batch -", "\n".join(inside))

    def start(self, words, **environment):
        """As by hand: there is no launcher, and the key is in a file."""
        return self.lab.start(["/run/lab/on-host", self.name, *words],
                              **{"TAILRACE_KEY_FILE": "/run/key", **environment})

    def call(self, words, **environment):
        """Like start(), but the job has ended."""
        job = self.start(words, **environment)
        job.wait()
        return job

    def cut_off(self, launcher_too=False):
        """Packets to and from it vanish, with no word to anyone. If the launcher's do too, mpirun
        does not end until mend(), and srun ends after about 30 s."""
        for rail in (0, 1) if launcher_too else (0,):
            run(f"ip link set v{self.number}r{rail} nomaster")

    def drop_multicast(self, percent):
        """Of what arrives, at random."""
        self.drop("ip daddr 224.0.0.0/4 meta l4proto udp"
                  + (f" numgen random mod 100 < {percent}" if percent < 100 else ""))

    def mend(self):
        """Undoes cut_off() and every drop."""
        self.run("nft flush ruleset")
        for rail in (0, 1):
            run(f"ip link set v{self.number}r{rail} master switch{rail}")

    def processes(self):
        """The ids of all that run on it, a launcher's daemons among them."""
        return [int(word) for word in run(f"ip netns pids {self.name}").split()]


class Cluster(laboratory.Lab):
    """`launcher` is "mpirun" or "slurm". Each of `programs` becomes an attribute."""

    def __init__(self, launcher="mpirun", **programs):
        super().__init__(None)
        self.launcher, self.members, self.jobs, self._slurm = launcher, [], [], None
        for name, path in programs.items():
            setattr(self, name, str(Path(path).resolve()))
        for directory in ("lab", "uts", "tmp"):
            Path("/run", directory).mkdir()
        for name, text in (("on-host", _ON_HOST), ("agent", _AGENT)):
            Path("/run/lab", name).write_text(text)
            Path("/run/lab", name).chmod(0o755)
        # What a killed launcher or MPI leaves behind goes with the lab.
        run("mount -t tmpfs lab /dev/shm")
        os.environ.update(TMPDIR="/run/tmp", UCX_TLS="tcp")
        os.environ.pop("TAILRACE_KEY_FILE", None)

    def hosts(self, count):
        """Call it once."""
        assert count <= MOST_HOSTS and not self.members
        run("hostname head")
        setting = ["link set lo up"]
        for rail in (0, 1):
            setting += [f"link add switch{rail} address {_hardware_address(rail, 254)} "
                        "type bridge mcast_snooping 0",
                        f"link set switch{rail} addrgenmode none", f"link set switch{rail} up"]
        run("ip -batch -", "\n".join([*setting, f"address add {HEAD}/24 dev switch1"]))
        self.members = [Host(self, number + 1, count) for number in range(count)]
        self.name_hosts(f"127.0.0.1 localhost\n{HEAD} head\n"
                        + "".join(f"{host.ip()} {host.name}\n" for host in self.members))
        return list(self.members)

    def start(self, words, **environment):
        """On the head node, which is not on Tailrace's network."""
        self.jobs.append(Job(words, environment))
        return self.jobs[-1]

    def launch(self, words, per_host=1, hosts=None, survive=False, flags=(), **environment):
        """Ranks fill the hosts in order. With `survive`, the job goes on when a rank fails, and
        mpirun's status then says nothing. `flags` go to the launcher."""
        hosts = hosts or self.members
        launcher = (self.srun if self.launcher == "slurm" else self.mpirun)
        return self.start([*launcher(hosts, per_host, survive), *flags, *words], **environment)

    def by_hand(self, words, hosts=None, **environment):
        """A job on each host. "{rank}" in a word stands for the host's place in the list."""
        return [host.start([str(word).replace("{rank}", str(rank)) for word in words],
                           **environment)
                for rank, host in enumerate(hosts or self.members)]

    def forget_ended(self):
        """Frees the descriptors of jobs that have ended, for a scenario that starts thousands."""
        for job in [job for job in self.jobs if not job.running()]:
            job.process.stdin.close()
            self.jobs.remove(job)

    @staticmethod
    def mpirun(hosts, per_host=1, survive=False):
        settings = {"plm_rsh_agent": "/run/lab/agent", "plm_rsh_no_tree_spawn": 1,
                    "plm_rsh_num_concurrent": MOST_HOSTS, "routed": "direct",
                    "oob_tcp_if_include": "10.0.1.0/24", "btl_tcp_if_include": "10.0.0.0/24"}
        return ["mpirun.openmpi", "--allow-run-as-root", "--bind-to", "none", "--oversubscribe",
                *(word for pair in settings.items() for word in ("--mca", *pair)),
                "--host", ",".join(f"{host.name}:{per_host}" for host in hosts),
                "--map-by", f"ppr:{per_host}:node", *(["--enable-recovery"] if survive else [])]

    def srun(self, hosts, per_host=1, survive=False):
        """Starts Slurm if need be."""
        return self.slurm().command(
            "srun", "--mpi=pmix", "--overcommit", f"--ntasks-per-node={per_host}",
            f"--ntasks={per_host * len(hosts)}", "--nodelist=" + ",".join(h.name for h in hosts),
            *(["--no-kill", "--kill-on-bad-exit=0"] if survive else []))

    def slurm(self):
        self._slurm = self._slurm or Slurm(self, HEAD)
        return self._slurm

    def play(self, scenario):
        # Not in /run, since a recording may be large.
        with tempfile.TemporaryDirectory(prefix="tailrace-lab-", dir="/tmp") as directory:
            os.chdir(directory)
            try:
                super().play(scenario)
            except BaseException:
                print(*self.jobs[:8], *self.jobs[8:][-4:], sep="\n\n", file=sys.stderr)
                raise
            finally:
                self._end_all()

    @staticmethod
    def _end_all():
        """/proc shows only the lab's own processes."""
        assert os.getppid() == 1
        for entry in Path("/proc").glob("[0-9]*"):
            if int(entry.name) not in (1, os.getpid()):
                try:
                    os.kill(int(entry.name), signal.SIGKILL)
                except ProcessLookupError:
                    pass


def main(scenarios):
    """Arguments: a scenario's name, and NAME=PATH for each program. $TAILRACE_LAUNCHER may say
    "slurm"."""
    enter()
    programs = dict(word.split("=", 1) for word in sys.argv[2:])
    Cluster(os.environ.get("TAILRACE_LAUNCHER", "mpirun"), **programs).play(scenarios[sys.argv[1]])
