"""Runs that are formed with --join.

Each function whose name has no leading underscore is a test.
"""

import os
import signal
import time
from pathlib import Path

import cluster
from lab import eventually
from runs import (PATIENT, SURE, Console, building, by_name, channel, device,
                  expect_each_frame_once, recorded, report, words, write)

_ROOT = "--join=host1:7500"
_ENDLESS = "frames = 1000000000; size = 1024; rate = 500"


def _join(lab, hosts, *flags):
    return lab.by_hand(words(lab, _ROOT, f"--hosts={len(hosts)}", "--rank={rank}", *flags), hosts)


def _end(console, jobs, status=0):
    console.ctl("stop")
    assert [job.wait() for job in jobs] == [status] * len(jobs)


def hosts_join_in_any_order_and_share_one_log_report_and_status(lab):
    hosts = lab.hosts(3)
    building("replicas = 3; frames = 100", "replicas = 3; hosts = [2, 1, 0]; says = 'a\\b'",
             kind=[lab.device, "build"])
    third, second = lab.by_hand(words(lab, _ROOT, "--encrypt"), hosts[:0:-1])
    root = hosts[0].start(words(lab, _ROOT, "--encrypt"))
    assert [job.wait() for job in (root, second, third)] == [0, 0, 0]
    expect_each_frame_once(lab, 100)
    assert second.output() + second.errors() + third.output() + third.errors() == ""
    for name, entry in by_name(report()).items():
        if name.startswith("builder"):
            assert f"[{entry['host']}] {name}: a\\b to output\n" in root.output()
            assert f"[{entry['host']}] {name}: \\x1b unfinished\n" in root.errors()
    assert {entry["host"] for entry in report()["devices"]} == {"host1", "host2", "host3"}


def a_host_with_another_key_topology_or_rank_is_refused_and_the_run_waits(lab):
    root, other = lab.hosts(2)
    building("replicas = 2; frames = 10", PATIENT)
    job = root.start(words(lab, _ROOT, "--hosts=2"))

    def refused(reason, *flags, **environment):
        call = other.call(words(lab, _ROOT, *flags), **environment)
        assert call.wait() == 2 and reason in call.errors(), call

    refused("needs the run's key", TAILRACE_KEY_FILE="")
    refused("its key is not the same", TAILRACE_KEY_FILE="/run/other-key")
    refused("`encrypt`", "--encrypt")
    refused("not the same as the root's", "--set=readout.frames=11")
    refused("rank 0 must listen at", "--rank=0")
    refused("no interface 'eth9'", "--interface=eth9")
    refused("from 224.0.0.0", "--multicast-group=10.0.0.9:1")
    assert other.call(words(lab, _ROOT)).wait() == 0 and job.wait() == 0
    expect_each_frame_once(lab, 10)

    alone = root.call(words(lab, _ROOT, "--hosts=3", "--join-timeout=200ms"))
    assert alone.wait() == 1 and "the hosts of rank 1-2 have not joined" in alone.errors()
    stray = other.call(words(lab, _ROOT, "--join-timeout=200ms"))
    assert stray.wait() == 1 and "could not join the run at 10.0.0.1:7500" in stray.errors()


def an_address_that_every_host_has_is_passed_over(lab):
    hosts = lab.hosts(3)
    for host in hosts:
        host.run("ip -batch -",
                 "link add docker0 up type bridge\naddress add 172.17.0.1/16 dev docker0")
    lab.name_hosts("172.17.0.1 host1\n10.0.0.1 host1\n")
    building("replicas = 3; frames = 20", f"replicas = 3; {PATIENT}")
    assert [job.wait() for job in _join(lab, hosts, "--fan-out=1")] == [0, 0, 0]
    expect_each_frame_once(lab, 20)


def each_interface_is_a_rail_and_ucx_can_carry_the_data(lab):
    hosts = lab.hosts(2)
    building("frames = 40; size = '1MiB'", f"hosts = [1]; {PATIENT}")
    assert [job.wait() for job in _join(lab, hosts, "--interface=rail0,rail1")] == [0, 0]
    expect_each_frame_once(lab, 40)
    assert min(hosts[0].bytes_sent(rail) for rail in (0, 1)) > 1 << 20
    building("frames = 40", f"hosts = [1]; {PATIENT}")
    for flag in ("--transport=ucx", "--threads"):
        assert [job.wait() for job in _join(lab, hosts, flag)] == [0, 0]
        expect_each_frame_once(lab, 40)


def the_tree_heals_round_a_supervisor_that_is_killed(lab):
    hosts = lab.hosts(4)
    building(f"replicas = 2; hosts = [0, 3]; {_ENDLESS}",
             f"replicas = 3; hosts = [1, 2, 3]; {PATIENT}", SURE)
    jobs = _join(lab, hosts, "--fan-out=1", "--host-timeout=3s")
    console = Console(lab, hosts[3])
    builder = console.flow("builder/0")["builder/0"]["pid"]
    jobs.pop(1).signal(signal.SIGKILL)
    console.until(lambda devices: devices["builder/0"]["state"] == "lost")
    assert [host["lost"] for host in console.last["hosts"]] == [False, True, False, False]
    assert not Path(f"/proc/{builder}").exists()
    console.flow("store", 200)
    _end(console, jobs)
    expect_each_frame_once(lab)


def a_cut_that_is_mended_in_time_leaves_no_frame_incomplete(lab):
    hosts = lab.hosts(2)
    building(f"replicas = 2; {_ENDLESS}", "replicas = 2; timeout = '2s'")
    jobs = _join(lab, hosts, "--host-timeout=60s")
    console = Console(lab, hosts[0])
    console.flow("store")
    hosts[1].cut_off()
    time.sleep(3)  # Longer than the builders' timeout.
    hosts[1].mend()
    console.flow("store", 1000)
    _end(console, jobs)
    expect_each_frame_once(lab)


def losing_a_source_or_what_came_at_most_once_fails_the_run_but_does_not_end_it(lab):
    hosts = lab.hosts(2)
    building(f"replicas = 2; {_ENDLESS}", "replicas = 2")
    root, other = _join(lab, hosts, "--host-timeout=2s")
    console = Console(lab, hosts[0])
    console.flow("builder/1")
    hosts[1].cut_off()
    assert other.wait() == 1 and "lost touch with the run" in other.errors()
    root.await_text("the run goes on without what 'readout' produced there")
    root.await_text("what 'builder' held there is lost")
    console.flow("store", 200)
    _end(console, [root], 1)
    assert recorded(lab)[-1]["missing"] == [1, 3]
    assert hosts[1].processes() == []


def losing_the_last_builder_that_was_not_retired_drains_the_run(lab):
    hosts = lab.hosts(2)
    building(_ENDLESS, "replicas = 2; hosts = [1, 0]", SURE)
    root, other = _join(lab, hosts, "--host-timeout=2s")
    console = Console(lab, hosts[0])
    console.flow("store")
    console.ctl("scale", "builder", "1")
    console.until(lambda devices: devices["builder/1"]["state"] == "finished")
    other.signal(signal.SIGKILL)
    assert root.wait() == 1 and "'builder' has no replica left; draining" in root.errors()


def the_others_stop_when_the_root_is_killed(lab):
    hosts = lab.hosts(2)
    building(f"replicas = 2; {_ENDLESS}", "replicas = 2")
    root, other = _join(lab, hosts, "--host-timeout=2s")
    Console(lab, hosts[1]).flow("store")
    root.signal(signal.SIGKILL)
    assert other.wait() == 1
    eventually(lambda: hosts[0].processes() + hosts[1].processes() == [])


def devices_on_other_hosts_are_restarted_and_nothing_is_lost(lab):
    hosts = lab.hosts(3)
    restart = "restart = 'on-failure'"
    building(f"replicas = 2; hosts = [1, 2]; {restart}; {_ENDLESS}",
             f"replicas = 2; hosts = [2, 1]; {restart}; {PATIENT}", SURE)
    jobs = _join(lab, hosts)
    console = Console(lab, hosts[1])
    for name in ("builder/0", "readout/0", "builder/1"):
        os.kill(console.flow("store")[name]["pid"], signal.SIGKILL)
        console.until(lambda devices: devices[name]["restarts"] == 1)
    console.flow("builder/1", 100)
    jobs[2].signal(signal.SIGINT)
    assert [job.wait() for job in jobs] == [0, 0, 0]
    assert "tailrace: [host3] builder/0 was killed by SIGKILL; restarting it" in jobs[0].errors()
    expect_each_frame_once(lab)


def a_host_that_joins_late_takes_a_new_replica_and_the_persistent_buffers(lab):
    hosts = lab.hosts(3)
    building(f"replicas = 2; {_ENDLESS}", f"replicas = 2; {PATIENT}", SURE)
    jobs = _join(lab, hosts[:2], "--fan-out=1")
    consoles = [Console(lab, host) for host in hosts]
    consoles[0].flow("store")

    def publish(console, text):
        Path("gains").write_text(text)
        assert console.call("persistent", "put", "gains", "gains").wait() == 0

    def await_gains(console, text):
        eventually(lambda: console.call("persistent", "get", "gains").output() == text)

    publish(consoles[1], "x" * 3_000_000)
    await_gains(consoles[0], "x" * 3_000_000)
    jobs.append(hosts[2].start(words(lab, _ROOT)))
    await_gains(consoles[2], "x" * 3_000_000)
    publish(consoles[2], "second")
    await_gains(consoles[1], "second")
    assert consoles[1].call("persistent", "list", "--json").json()["buffers"][0]["version"] == 2
    assert consoles[0].call("persistent", "remove", "gains").wait() == 0
    await_gains(consoles[2], "")

    consoles[2].ctl("scale", "builder", "3")
    assert consoles[2].flow("builder/2")["builder/2"]["host"] == "host3"
    assert consoles[2].call("tap", "builder", "--count=1").wait() == 0
    assert "runs on the host of rank 0" in consoles[2].call("tap", "readout/0").errors()
    _end(consoles[2], jobs)
    expect_each_frame_once(lab)


def hosts_that_multicast_does_not_reach_are_served_by_the_tree(lab):
    hosts = lab.hosts(3)
    hosts[2].drop_multicast(100)
    write(device("readout", "generator", f"replicas = 3; {_ENDLESS}"),
          device("relay", "relay", "replicas = 3"), channel("readout", "relay"))
    jobs = _join(lab, hosts, "--multicast-group=239.1.2.3:7000", "--encrypt")
    console = Console(lab, hosts[2])
    console.flow("relay/2")
    console.ctl("pause")
    assert [console.now()[f"readout/{rank}"]["state"] for rank in range(3)] == ["paused"] * 3
    assert hosts[2].dropped() > 0 and console.last["control"]["root_sends"] > 0
    _end(console, jobs)


if __name__ == "__main__":
    cluster.main(globals())
