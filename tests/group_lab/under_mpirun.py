"""Groups under mpirun, beside Open MPI. oracle.cpp has the cases.

Each function whose name has no leading underscore is a test. $TAILRACE_SEED and $TAILRACE_CASES
give other cases, and more.
"""

import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "cluster_lab"))

import cluster  # noqa: E402

MIB = 1 << 20
MPI = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_mpi_yield_when_idle": "1",
       "OMPI_MCA_btl": "self,vader,tcp", "OMPI_MCA_btl_vader_single_copy_mechanism": "none"}


def _agree(lab, seed, **placing):
    words = [lab.oracle, os.environ.get("TAILRACE_SEED", seed), os.environ.get("TAILRACE_CASES", 4)]
    job = lab.launch(words, **placing, **MPI)
    assert job.wait() == 0
    assert sorted(job.lines()) == [f"{size} agree" for size in range(1, 8)]


def collectives_agree_with_open_mpi_on_one_host(lab):
    lab.hosts(1)
    _agree(lab, 1, per_host=7)


def collectives_agree_with_open_mpi_across_hosts(lab):
    lab.hosts(3)
    _agree(lab, 2, per_host=3, flags=["-n", "7"])


def collectives_cross_the_network_once_a_host(lab):
    hosts = lab.hosts(2)
    job = lab.launch([lab.oracle, "traffic"], per_host=3, TAILRACE_INTERFACES="rail0")
    assert job.wait() == 0
    # The root's broadcast; half of a reduction each way, twice; and half of an all-gather.
    for host, least in zip(hosts, (20 * MIB, 12 * MIB)):
        assert least - MIB // 8 < host.bytes_sent(0) < 1.1 * least, host.bytes_sent(0)


def survivors_on_several_hosts_go_on(lab):
    lab.hosts(2)
    job = lab.launch([lab.survivor, "again"], per_host=2, survive=True)
    job.await_text("whose", times=3)
    said = sorted(line for line in job.lines() if "whose" in line)
    assert [line.split(" has")[0] for line in said] == [
        f"{rank} of 3, whose sum is 4, after peer lost: rank 2" for rank in range(3)]


if __name__ == "__main__":
    cluster.main(globals())
