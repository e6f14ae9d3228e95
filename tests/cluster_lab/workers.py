"""Devices that spawn workers, and the groups of devices' replicas. farmer.cpp has the devices. Each
function whose name has no leading underscore is a test."""

import os
import signal
from pathlib import Path

import cluster
from lab import eventually
from runs import Console, channel, device, words, write

_SUMS = [str(100_000 * task) for task in range(12)]


def _join(lab, hosts):
    return lab.by_hand(words(lab, "--join=host1:7500", f"--hosts={len(hosts)}", "--rank={rank}",
                             "--host-timeout=2s"), hosts)


def _lines(name, count=0):
    """Waits until the file has so many."""
    def read():
        return Path(name).read_text().splitlines() if Path(name).exists() else []

    eventually(lambda: len(read()) >= count)
    return read()


def _forget(*names):
    for name in names:
        Path(name).unlink()


def _busy_workers(count):
    """Their hosts and process ids, once each has a task."""
    _lines("busy", count)
    return [(line.split()[0], int(line.split()[1])) for line in _lines("workers", count)]


def _await_ends(workers):
    eventually(lambda: not any(Path(f"/proc/{process}").exists() for _, process in workers))


def _left_behind():
    return list(Path("/run").glob("host*/worker-*"))


def workers_are_spread_over_the_hosts_and_outlive_a_kill_and_a_lost_host(lab):
    hosts = lab.hosts(3)
    write(device("farm", [lab.farmer, "master"], "count = 6; spread = true; hosts = [1]"))
    Path("hold").touch()
    root, second, third = _join(lab, hosts)
    workers = _busy_workers(6)
    names = [host for host, _ in workers]
    assert sorted(names) == ["host1", "host1", "host2", "host2", "host3", "host3"]
    victim = names.index("host1")
    os.kill(workers[victim][1], signal.SIGKILL)
    assert _lines("ends", 1) == [f"{victim} was killed by SIGKILL"]
    hosts[2].cut_off()
    lost = [number for number, host in enumerate(names) if host == "host3"]
    assert sorted(_lines("ends", 3)[1:]) == [f"{number} was lost with its host" for number in lost]
    _forget("hold")
    assert [job.wait() for job in (root, second, third)] == [0, 0, 1]
    assert _lines("sums") == _SUMS
    assert sorted(root.lines()[:3]) == sorted(
        f"[{host}] farm/worker {number}: dismissed" for number, host in enumerate(names)
        if number not in (victim, *lost))
    _await_ends(workers)
    assert _left_behind() == []


def results_come_from_another_host_though_arguments_fill_the_pool(lab):
    write(device("farm", [lab.farmer, "master"],
                 "on = [1]; hosts = [0]; echoes = true; memory = '2MiB'"))
    assert [job.wait() for job in _join(lab, lab.hosts(2))] == [0, 0]
    assert _lines("echoes") == ["same"] * 12


def workers_end_with_their_master_and_with_its_host(lab):
    hosts = lab.hosts(3)
    write(device("farm", [lab.farmer, "master"],
                 "count = 3; on = [2, 1, 0]; hosts = [1]; restart = 'on-failure'"),
          device("idle", [lab.farmer, "fellow"], "hosts = [0]"))
    Path("hold").touch()
    root, second, third = _join(lab, hosts)
    console = Console(lab, hosts[0])
    workers = _busy_workers(3)
    assert [host for host, _ in workers] == ["host3", "host2", "host1"]
    os.kill(console.now()["farm"]["pid"], signal.SIGKILL)
    _await_ends(workers)
    workers = _busy_workers(6)
    second.signal(signal.SIGKILL)
    _await_ends(workers)
    console.ctl("stop")
    assert [root.wait(), third.wait()] == [1, 1]
    assert _left_behind() == []


def a_run_on_one_host_labels_its_workers_and_says_why_one_cannot_start(lab):
    host, = lab.hosts(1)
    Path("wrapper").write_text(f"#!/bin/sh\necho wrapped >&2\n{lab.farmer}\n")
    Path("wrapper").chmod(0o755)
    write(device("farm", [lab.farmer, "master"],
                 "count = 2; spread = true; program = ['./wrapper']"))
    job = host.call(words(lab))
    assert job.wait() == 0 and _lines("sums") == _SUMS
    assert "farm/worker 1: dismissed" in job.lines() and "farm/worker 0: wrapped\n" in job.errors()

    for keys, why in (("on = [1]", "the run has no host of rank 1"),
                      ("program = ['./absent']", "there is no program './absent' on host1")):
        _forget("sums")
        write(device("farm", [lab.farmer, "master"], keys))
        assert host.call(words(lab)).wait() == 0
        assert _lines("refused")[-1].endswith("worker 0 could not be started: " + why)
        assert all("no worker is left" in line and why in line for line in _lines("sums", 12))
    assert _left_behind() == []


def a_run_with_no_key_starts_workers_only_on_the_masters_own_host(lab):
    host, = lab.hosts(1)
    write(device("farm", [lab.farmer, "master"], "count = 2; on = [0, 1]"))
    jobs = [host.start(["env", f"TAILRACE_DIR=/run/host1-{rank}",
                        *words(lab, "--join=127.0.0.1:7500", "--hosts=2", f"--rank={rank}")],
                       TAILRACE_KEY_FILE="") for rank in (0, 1)]
    assert [job.wait() for job in jobs] == [0, 0]
    assert "worker 1 could not be started: a run with no key starts no" in _lines("refused")[0]
    assert _lines("sums") == _SUMS and set(_lines("busy")) == {"0"}


def _expect_loss(replicas, count, rank, total):
    """Each has now said so many lines, the last two of them about this loss."""
    for replica in replicas:
        reason, result = _lines(f"fellow{replica}", count)[count - 2:count]
        assert f"rank {rank} " in reason and result == f"sum {total}", (reason, result)


def replicas_are_a_group_across_hosts_and_go_on_after_a_death_and_a_lost_host(lab):
    hosts = lab.hosts(3)
    write(device("fellow", [lab.farmer, "fellow"],
                 "replicas = 5; hosts = [0, 1, 0, 1, 2]; restart = 'on-failure'"))
    root, second, third = _join(lab, hosts)
    console = Console(lab, hosts[0])
    for replica in range(5):
        assert _lines(f"fellow{replica}", 2) == [f"rank {replica} on hosts 01012", "sum 31"]
    devices = console.started()
    hosts[2].cut_off()
    _expect_loss(range(4), 4, 4, 15)
    os.kill(devices["fellow/3"]["pid"], signal.SIGKILL)
    _expect_loss(range(3), 6, 3, 7)
    assert "fellow/3 has no rank: it has been restarted" in _lines("fellow3", 5)[4]
    console.ctl("stop", "--now")
    assert [job.wait() for job in (root, second, third)] == [1, 1, 1]


def a_group_opens_at_first_use_and_knows_who_has_ended_or_come_since(lab):
    host, = lab.hosts(1)
    write(device("fellow", [lab.farmer, "fellow"],
                 "replicas = 4; lazy = true; restart = 'on-failure'"))
    job = host.start(words(lab))
    console = Console(lab, host)
    before = console.started()["fellow/0"]["sockets"]
    assert not list(Path("/run/host1/test").glob("door-*"))
    Path("finish3").touch()
    console.until(lambda devices: devices["fellow/3"]["state"] == "finished")
    Path("open").touch()
    _expect_loss(range(3), 2, 3, 7)
    assert "(fellow/3) has finished" in _lines("fellow0")[0]
    assert console.now()["fellow/0"]["sockets"] > before
    Path("throw2").touch()
    _expect_loss(range(2), 4, 2, 3)
    assert "has left" not in _lines("fellow0")[2]
    console.ctl("stop", "--now")
    assert job.wait() == 1


def a_replica_that_is_added_has_no_rank(lab):
    host, = lab.hosts(1)
    write(device("source", "generator", "frames = 1000000000; rate = 100"),
          device("fellow", [lab.farmer, "sink"], "replicas = 2"), channel("source", "fellow"))
    job = host.start(words(lab))
    console = Console(lab, host)
    console.started()
    console.ctl("scale", "fellow", "3")
    assert "added by `tailrace ctl scale`, and the group is the 2 that" in _lines("fellow2", 1)[0]
    console.ctl("stop")
    assert job.wait() == 0
    assert _lines("fellow1") == ["rank 1 on hosts 00", "sum 3", "sum 3"]


if __name__ == "__main__":
    cluster.main(globals())
