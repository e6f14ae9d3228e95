"""Reorgs across namespaces, under mpirun. main.cpp says what each rank does.

Each function whose name has no leading underscore is a test.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "cluster_lab"))

import cluster  # noqa: E402


def random_reorgs_match_the_reference(lab):
    hosts = lab.hosts(3)
    job = lab.launch([lab.rank, "rank", 5000, 36, "tcp://host1:7500"], per_host=2,
                     flags=["-x", "TAILRACE_KEY_FILE=/run/key"])
    assert job.wait() == 0
    assert job.lines() == ["packed some"] * 6
    assert all(host.bytes_sent() > 100_000 for host in hosts)


if __name__ == "__main__":
    cluster.main(globals())
