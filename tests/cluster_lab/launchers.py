"""Finding the other ranks under a launcher. rank.cpp has the steps.

Each function whose name has no leading underscore is a test.
"""

import signal
from pathlib import Path

import cluster


def _exchanges(keys, hosts, per_host=1):
    names = [host.name for host in hosts for _ in range(per_host)]
    return sorted(f"{key} {rank}: {' '.join(names)}" for key in keys for rank in range(len(names)))


def every_rank_gets_what_each_has_put(lab):
    hosts = lab.hosts(4)
    job = lab.launch([lab.rank, "find", "first", "find", "second", "leave", "third"], per_host=2)
    assert job.wait() == 0
    assert sorted(job.lines()) == _exchanges(["first", "second", "third"], hosts, 2)


def pmix_works_before_beside_and_after_mpi(lab):
    hosts = lab.hosts(2)
    steps = ("load find before leave MPI_Init MPI_Barrier find beside leave MPI_Barrier "
             "MPI_Finalize find after")
    job = lab.launch([lab.rank, *steps.split()], OMPI_MCA_pml="ob1")
    assert job.wait() == 0
    assert sorted(job.lines()) == _exchanges(["before", "beside", "after"], hosts)


def pmix_takes_no_signal_and_leaks_no_socket(lab):
    lab.hosts(2)
    job = lab.launch([lab.rank, "signals", "child", "find", "signals", "child"])
    assert job.wait() == 0

    def masks(label):
        # Above these are the C library's own.
        return [int(line.split()[1], 16) & 0x7FFFFFFF for line in job.lines() if label in line]

    assert len(masks("SigCgt")) == 4 and len(set(masks("SigCgt"))) == 1
    unblockable = 1 << signal.SIGKILL - 1 | 1 << signal.SIGSTOP - 1
    assert {mask | unblockable for mask in masks("SigBlk")} == {0x7FFFFFFF}
    # Slurm itself leaves a socket open.
    sockets = [line.split()[-1] for line in job.lines() if "socket:" in line]
    assert job.output().count("/proc/") == 4 and all(sockets.count(one) == 2 for one in sockets)


def one_process_has_no_launcher_and_several_need_pmix(lab):
    host, _ = lab.hosts(2)

    def said(**environment):
        return host.call([lab.rank, "find"], **environment).output()

    assert said() == "no launcher\n"
    assert said(SLURM_JOB_ID="7", SLURM_NTASKS="4") == "no launcher\n"
    assert said(SLURM_STEP_ID="4294967290", SLURM_STEP_NUM_TASKS="4") == "no launcher\n"
    assert said(SLURM_STEP_ID="0", SLURM_STEP_NUM_TASKS="4", PMI_SIZE="1",
                MPI_LOCALNRANKS="1") == "no launcher\n"
    assert "use `srun --mpi=pmix`" in said(SLURM_STEP_ID="0", SLURM_STEP_NUM_TASKS="4")
    assert "use Open MPI's" in said(PMI_SIZE="4", MPI_LOCALNRANKS="4")
    assert "cannot reach the launcher" in said(PMIX_NAMESPACE="gone", PMIX_RANK="0")
    job = lab.launch([lab.rank, "find"], hosts=[host])
    assert job.wait() == 0 and job.lines() == ["no launcher"]
    if lab.launcher == "slurm":
        job = lab.launch([lab.rank, "find"], flags=["--mpi=none"])
        assert job.wait() == 1 and "use `srun --mpi=pmix`" in job.output()
        job = lab.start(lab.slurm().command("salloc", "--nodes=2", lab.rank, "find"))
        assert job.wait() == 0 and job.lines() == ["no launcher"]


def the_launcher_outlasts_a_cut_in_the_other_network(lab):
    hosts = lab.hosts(3)
    job = lab.launch([lab.rank, "find", "await=cut", "after"])
    job.await_text("waiting", times=3)
    hosts[1].cut_off()
    Path("cut").touch()
    assert job.wait() == 0
    assert sorted(job.lines()) == _exchanges(["after"], hosts) + ["waiting"] * 3


if __name__ == "__main__":
    cluster.main(globals())
