"""Whole runs under a launcher. cluster.py says how to use the lab.

Each function whose name has no leading underscore is a test.
"""

import sys
from pathlib import Path

import cluster
from lab import SKIPPED
from runs import (PATIENT, SURE, Console, building, by_name, channel, device,
                  expect_each_frame_once, payloads, recorded, report, store, words, write)


def _same_as_on_one_host(lab, host, sources, launch):
    """Runs t.toml there alone, and then by `launch`, which returns its job."""
    assert host.call(words(lab, "--set=readout.rate=1e9") if "rate" in Path("t.toml").read_text()
                     else words(lab)).wait() == 0
    wanted = recorded(lab), payloads(lab, sources)
    Path("out.tlr").unlink()
    job = launch()
    assert job.wait() == 0
    assert (recorded(lab), payloads(lab, sources)) == wanted
    assert job.output().count("done after") == 1
    return job


def _alice(lab):
    path = Path(lab.data, "alice", "12_links_2hbf.raw")
    if not path.exists():
        print(f"skipped, since there is no {path}")
        sys.exit(SKIPPED)
    building(f"replicas = 4; path = '{path}'; format = 'rdh'", f"replicas = 4; {PATIENT}",
             source="file-source")


def detector_data_gives_the_same_frames_on_four_hosts_as_on_one(lab):
    hosts = lab.hosts(4)
    _alice(lab)
    _same_as_on_one_host(lab, hosts[0], range(12), lambda: lab.launch(words(lab)))
    assert [len(frame["sources"]) for frame in recorded(lab)] == [12, 12]
    devices = by_name(report())
    for rank, host in enumerate(hosts):
        assert devices[f"readout/{rank}"]["host"] == devices[f"builder/{rank}"]["host"] == host.name
    assert report()["frames"] == {"complete": 2, "incomplete": 0} and report()["hosts"] == 4


def multicast_carries_control_at_five_percent_loss(lab):
    hosts = lab.hosts(4)
    _alice(lab)
    for host in hosts[1:]:
        host.drop_multicast(5)

    def launch():
        job = lab.launch(words(lab, "--multicast", "--paused"))
        console = Console(lab, hosts[2])
        console.started()
        before = console.last["control"]

        def made(key):
            return console.last["control"][key] - before[key]

        # Each status is a broadcast. In the end, some host has had one by multicast alone.
        console.until(lambda _: sum(host.dropped() for host in hosts[1:]) >= 5
                      and made("root_sends") < 3 * made("broadcasts"))
        assert made("root_multicasts") == made("broadcasts")
        console.ctl("resume")
        return job

    _same_as_on_one_host(lab, hosts[0], range(12), launch)


def the_frames_of_a_builder_host_that_is_cut_off_go_to_the_others(lab):
    hosts = lab.hosts(4)
    building("replicas = 2; hosts = [0, 1]; frames = 4000; size = 2048; rate = 400",
             "replicas = 3; hosts = [1, 2, 3]; timeout = '2s'", SURE, "window = '256KiB'")

    def launch():
        job = lab.launch(words(lab, "--host-timeout=3s"))
        console = Console(lab, hosts[0])
        console.flow("builder/2", 100)
        hosts[3].cut_off()
        console.ctl("set", "readout.rate=1e9")
        return job

    job = _same_as_on_one_host(lab, hosts[0], range(4), launch)
    expect_each_frame_once(lab, 4000)
    assert "lost the host 'host4' of rank 3, and with it builder/2" in job.errors()
    assert report()["hosts_lost"] == 1 and by_name(report())["builder/2"]["state"] == "lost"
    assert report()["frames"] == {"complete": 4000, "incomplete": 0}


def ranks_on_one_host_use_local_links(lab):
    host, = lab.hosts(1)
    building("replicas = 3; frames = 50; size = '256KiB'", f"replicas = 3; {PATIENT}")
    assert lab.launch(words(lab), per_host=3).wait() == 0
    expect_each_frame_once(lab, 50)
    assert {entry["rank"] for entry in report()["devices"]} == {0, 1, 2}
    links = host.run("cat /proc/net/dev").splitlines()
    assert all(int(line.split()[1]) < 1 << 20 for line in links[2:])


def a_mistake_is_told_once_wherever_it_is_found(lab):
    lab.hosts(3)
    write(device("readout", "generator", "replicas = 3; frame = 1"), store("hosts = [2]"),
          channel("readout", "store"), channel("store", "nowhere"))
    job = lab.launch(words(lab))
    assert job.wait() == 2 and job.errors().count("unknown device 'nowhere'") == 1

    write(device("readout", "generator", "replicas = 3; frame = 1"),
          device("mine", ["./absent"], "hosts = [2]"), channel("readout", "mine"))
    job = lab.launch(words(lab))
    assert job.wait() == 2
    assert job.errors().count("t.toml:4: unknown key 'frame'") == 1
    assert job.errors().count("t.toml:6: device 'mine': there is no program") == 1


if __name__ == "__main__":
    cluster.main(globals())
