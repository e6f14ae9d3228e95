"""Makes the runs of the suite `cluster`, in the lab of tests/cluster_lab.

Arguments: the directory of the programs, and the number of hosts. Each line of its input is a
run's settings in JSON, and it answers with a line of figures in JSON.
"""

import importlib
import itertools
import json
import signal
import sys
import time
from pathlib import Path
from typing import Any

import kernel

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests" / "cluster_lab"))
laboratory = importlib.import_module("cluster")

WATCHDOG_SECONDS = 90

Figures = dict[str, float]

# Every source may send to every builder, so connecting eagerly would take a link for each pair.
TOPOLOGY = """
[device.readout]
type = "generator"
replicas = {replicas}
sources = {replicas}
size = "1KiB"

[device.builder]
type = "builder"
replicas = {replicas}

[[channel]]
from = "readout"
to = "builder"
pattern = "by-frame"
"""


class Run:
    """Its sources are paused, so no message flows."""

    _numbers = itertools.count()

    def __init__(self, lab: Any, each_host: int, *flags: str) -> None:
        self.lab, self.each_host, self.root = lab, each_host, lab.members[0]
        self.number = next(self._numbers)
        self.domain = f"bench{self.number}"
        Path("run.toml").write_text(TOPOLOGY.format(replicas=len(lab.members) * each_host // 2))
        self.words = [lab.tailrace, "run", "run.toml", "--domain", self.domain, "--paused", *flags]
        self.ready = f"running on {len(lab.members)} hosts"
        self.jobs: list[Any] = []

    def start_by_hand(self) -> "Run":
        # Heartbeats would pass for a broadcast's transmissions, and all hosts share a few cores.
        self.jobs = self.lab.by_hand([
            *self.words, "--join", f"{self.root.ip()}:{7000 + self.number}", "--rank", "{rank}",
            "--hosts", len(self.lab.members), "--host-timeout", "600s"])
        self.jobs[0].await_text(self.ready)
        return self

    def status(self) -> Any:
        return self.root.call([self.lab.tailrace, "status", "--domain", self.domain,
                               "--json"]).json()

    def control(self, order: str) -> None:
        job = self.root.call([self.lab.tailrace, "ctl", order, "--domain", self.domain])
        assert job.wait() == 0, job

    def processes(self) -> list[list[int]]:
        """Each host's devices, having checked that they all run, and where they are said to."""
        devices = self.status()["devices"]
        assert {device["state"] for device in devices} <= {"running", "paused"}, devices
        by_host = []
        for host in self.lab.members:
            own = {device["pid"] for device in devices if device["host"] == host.name}
            network = Path("/run/netns", host.name)
            assert len(own) == self.each_host, f"{host.name} has {len(own)} devices"
            assert all(network.samefile(f"/proc/{each}/ns/net") for each in own)
            by_host.append(list(own))
        return by_host

    def stop(self) -> None:
        self.control("stop")
        for job in self.jobs:
            assert job.wait() == 0, job


def seconds_until(lab: Any, words: list[str], text: str, **launch: Any) -> tuple[float, Any]:
    start = time.monotonic()
    job = lab.launch(words, **launch)
    job.await_text(text)
    return time.monotonic() - start, job


class Bench:
    def __init__(self, lab: Any) -> None:
        self.lab = lab
        self.standing: Run | None = None

    def sockets(self, settings: Any) -> Figures:
        run = Run(self.lab, settings["each_host"]).start_by_hand()
        counts = [kernel.most_sockets(processes) for processes in run.processes()]
        run.stop()
        return {"connections": max(each[0] for each in counts),
                "sockets": max(each[1] for each in counts)}

    def broadcast(self, settings: Any) -> Figures:
        """One run serves all rounds. The count is the kernel's, and the root's own must fit it."""
        if self.standing is None:
            flags = ["--multicast"] if settings["by"] == "multicast" else []
            self.standing = Run(self.lab, settings["each_host"], *flags).start_by_hand()
            self.standing.processes()
            kernel.count_multicasts(self.standing.root)
        run = self.standing
        before = run.status()["control"]
        sent, cast = kernel.tcp_bytes_sent(run.root), kernel.multicasts(run.root)
        run.control("pause")
        written = sum(count > sent.get(peer, 0)
                      for peer, count in kernel.tcp_bytes_sent(run.root).items())
        cast = kernel.multicasts(run.root) - cast
        said = {key: count - before[key] for key, count in run.status()["control"].items()}
        # The second status is a broadcast too.
        assert said["broadcasts"] == 2, said
        assert 2 * cast >= said["root_multicasts"], said
        assert cast > 0 or 2 * written == said["root_sends"], said
        return {"sends": written + cast}

    def startup(self, settings: Any) -> Figures:
        run = Run(self.lab, settings["each_host"])
        seconds, job = seconds_until(self.lab, run.words, run.ready)
        run.jobs = [job]
        run.processes()
        run.stop()
        return {"seconds": seconds}

    def mpi_startup(self, settings: Any) -> Figures:
        chosen = {f"OMPI_MCA_{key}": str(value) for key, value in settings.items()
                  if key in ("pml", "btl", "mpi_yield_when_idle")}
        if settings["modex"] == "lazy":
            # With async_mpi_init and pmix_base_async_modex as well, MPI_Init fails in the lab.
            chosen["OMPI_MCA_pmix_base_collect_data"] = "0"
        ranks = len(self.lab.members) * settings["each_host"]
        seconds, job = seconds_until(self.lab, [self.lab.mpi], f"running as {ranks} ranks",
                                     per_host=settings["each_host"], **chosen)
        assert job.wait() == 0, job
        return {"seconds": seconds}


def serve(lab: Any) -> None:
    lab.hosts(int(sys.argv[2]))
    bench = Bench(lab)
    for line in sys.stdin:
        signal.alarm(WATCHDOG_SECONDS)
        settings = json.loads(line)
        settings["each_host"] = int(settings["each_host"])
        print(json.dumps(getattr(bench, settings["work"])(settings)), flush=True)
        lab.forget_ended()


if __name__ == "__main__":
    laboratory.enter()
    programs = Path(sys.argv[1])
    laboratory.Cluster(tailrace=programs / "tailrace",
                       mpi=programs / "bench_cluster_openmpi").play(serve)
