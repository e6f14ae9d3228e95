"""`tailrace ctl`, and links that open and close, on one host and on two.

Each function whose name has no leading underscore is a test.
"""

import os
import re
import signal
from pathlib import Path

import cluster
from runs import (BY_FRAME, PATIENT, SURE, Run, building, by_name, channel, device,
                  expect_each_frame_once, recorded, report, store, words, write)

_ENDLESS = "frames = 1000000000; size = 1024"


def _connections(entry):
    """Its sockets that are not listening, by the kernel's tables."""
    process = Path("/proc", str(entry["pid"]))
    rows = [line.split() for name in ("unix", "tcp")
            for line in (process / "net" / name).read_text().splitlines()[1:]]
    connected = {row[6] for row in rows if row[5] == "03"}
    connected |= {row[9] for row in rows if row[3] == "01"}
    try:
        return sum(os.readlink(link)[8:-1] in connected for link in (process / "fd").iterdir())
    except FileNotFoundError:
        return None


def links_open_at_first_use_and_close_when_idle(lab):
    idle = "idle_timeout = '100ms'"
    write(device("first", [lab.device, "steps"], "frames = [1, 2, 3]"),
          device("relay", "relay", "replicas = 4"), device("last", [lab.device, "note"]),
          channel("first", "relay", idle), channel("relay", "last", idle, SURE))
    with Run(lab, 2) as run:
        assert {(_connections(each), each["sockets"]) for each in run.now().values()} == {(1, 1)}
        for frame in (1, 2, 3):
            Path(f"first-{frame}").touch()
            devices = run.until(lambda now: now["last"]["messages_in"] == frame)
            assert sum(each["sockets"] == 1 for each in devices.values()) >= 4 - frame
            run.until(lambda now: {_connections(each) for each in now.values()} == {1})
    assert Path("last.log").read_text() == "1 r\n2 r\n3 r\n" and report()["lost"] == 0


def the_end_reaches_a_device_that_acknowledges_nothing_before_it(lab):
    write(device("readout", "generator", "sources = 1; frames = 2"),
          device("relay", "relay", "replicas = 4"), device("hoard", [lab.device, "hoard"]), store(),
          channel("readout", "relay", SURE), channel("relay", "hoard", SURE),
          channel("hoard", "store", SURE))
    assert [job.wait() for job in Run(lab, 1).jobs] == [0]
    expect_each_frame_once(lab, 2)
    assert [entry["messages_in"] for entry in report()["devices"]].count(0) == 3


def links_that_keep_closing_lose_nothing(lab):
    building("replicas = 2; frames = 200; size = 1024; rate = 200", f"replicas = 3; {PATIENT}",
             "idle_timeout = '1ms'")
    assert [job.wait() for job in Run(lab, 2).jobs] == [0, 0]
    expect_each_frame_once(lab, 200)


def a_run_starts_paused_and_takes_options_meanwhile(lab):
    write(device("fast", [lab.device, "count"], "frames = 300; id.source = 9"),
          device("slow", "generator", "sources = 1; frames = 300; size = 1000; rate = 0.001"),
          device("builder", "builder", f"replicas = 2; {PATIENT}"), store(),
          channel("fast", "builder", BY_FRAME), channel("slow", "builder", BY_FRAME),
          channel("builder", "store"))
    run = Run(lab, 2, "--paused")
    run.started()
    run.until(lambda now: now["slow"]["state"] == "paused")
    assert run.last["paused"]
    run.ctl("set", "slow.rate=1e9")
    assert run.now()["builder/0"]["messages_in"] == 0
    run.ctl("resume")
    assert [job.wait() for job in run.jobs] == [0, 0]
    expect_each_frame_once(lab, 300)


def a_paused_run_stands_still_through_a_restart_and_then_goes_on(lab):
    building(f"replicas = 2; restart = 'on-failure'; rate = 1000; {_ENDLESS}",
             f"replicas = 2; {PATIENT}", SURE)
    with Run(lab, 2) as run:
        run.flow("store")
        run.ctl("pause")
        before = run.now()
        os.kill(before["readout/1"]["pid"], signal.SIGKILL)
        after = run.until(lambda now: (now["readout/1"]["restarts"],
                                       now["readout/1"]["state"]) == (1, "paused"))
        assert all(after[name]["messages_out"] == before[name]["messages_out"]
                   for name in ("readout/0", "readout/1"))
        run.ctl("resume")
        run.flow("store", 100)
    expect_each_frame_once(lab)


def an_option_is_set_kept_through_a_restart_or_refused_with_the_reason(lab):
    building(f"rate = 500; {_ENDLESS}", "replicas = 2; restart = 'on-failure'; says = 'old'", SURE,
             kind=[lab.device, "build"])
    with Run(lab, 2) as run:
        root = run.jobs[0]
        run.ctl("set", "builder/1.says=new")
        root.await_text("builder/1: new to output")
        run.refuses("builder/1: delay: ", "set", "builder/1.delay=soon")
        os.kill(run.now()["builder/1"]["pid"], signal.SIGKILL)
        root.await_text("builder/1: new to output", times=2)
        assert "builder/0: new" not in root.output()
        run.refuses("readout: size: the device cannot change it", "set", "readout.size=1")
        run.refuses("must be over 0", "set", "readout.rate=0")
        run.refuses("did you mean 'rate'", "set", "readout.rat=1")
        run.refuses("did you mean 'readout'", "set", "redout.rate=1")
        run.refuses("there is no replica 'builder/2'", "set", "builder/2.says=x")
        run.refuses("'memory' cannot be changed", "set", "builder.memory=1GiB")
        run.refuses("expected DEVICE.KEY=VALUE", "set", "builder")
        run.refuses("usage: tailrace ctl scale DEVICE REPLICAS", "scale", "builder")
        run.refuses("did you mean 'pause'", "pase")
        run.flow("builder/1")
    expect_each_frame_once(lab)


def builders_are_added_and_retired_and_no_frame_is_split(lab):
    building(f"replicas = 3; restart = 'on-failure'; rate = 2000; {_ENDLESS}", "timeout = '20s'",
             SURE)
    with Run(lab, 2) as run:
        run.ctl("scale", "builder", "3")
        devices = run.flow("builder/2")
        assert devices["builder"]["host"] != devices["builder/1"]["host"]
        # A restarted sender has to know every table.
        os.kill(devices["readout/1"]["pid"], signal.SIGKILL)
        run.ctl("set", "builder.replicas=2")
        run.until(lambda now: now["builder/2"]["state"] == "finished")
        run.ctl("scale", "builder", "3")
        run.flow("builder/3")
        run.refuses("'readout' is a source", "scale", "readout", "4")
        run.refuses("nothing has changed: store/1: path: each replica needs a file", "scale",
                    "store", "2", status=1)
        run.flow("store")
    expect_each_frame_once(lab)
    assert report()["frames"]["complete"] == sum(frame["complete"] for frame in recorded(lab))


def workers_and_subscribers_are_added_and_retired(lab):
    write(device("readout", "generator", f"sources = 1; rate = 2000; {_ENDLESS}"),
          device("relay", "relay"), device("note", [lab.device, "note"]),
          device("builder", "builder"), store(), channel("readout", "relay"),
          channel("relay", "builder", "pattern = 'publish'"),
          channel("relay", "note", "pattern = 'publish'"), channel("builder", "store"))
    Path("note").mkdir()
    with Run(lab, 1) as run:
        for name in ("relay", "note"):
            run.ctl("scale", name, "3")
            run.flow(f"{name}/2")
            run.ctl("scale", name, "1")
            run.until(lambda now: {now[f"{name}/{index}"]["state"] for index in (1, 2)}
                      == {"finished"})
        run.flow("store")
    expect_each_frame_once(lab)
    devices = by_name(report())
    assert devices["note"]["messages_in"] == devices["readout"]["messages_out"]


def a_slow_builder_gets_fewer_frames(lab):
    building(f"replicas = 2; {_ENDLESS}", "replicas = 3", "window = '16KiB'",
             kind=[lab.device, "build"])
    with Run(lab, 1, "--paused") as run:
        run.ctl("set", "builder/1.delay=5ms")
        run.ctl("resume")
        run.until(lambda now: now["builder/0"]["messages_in"] > 5 * now["builder/1"]["messages_in"]
                  > 1000)
    expect_each_frame_once(lab)


def stop_now_kills_a_run_that_would_not_drain(lab):
    write(device("readout", "generator", _ENDLESS), device("relay", "relay", "delay = '1h'"),
          channel("readout", "relay"))
    run = Run(lab, 1)
    run.started()
    assert run.host.call([lab.tailrace, "ctl", "stop", "--now"]).wait() == 0
    assert run.jobs[0].wait() == 1 and "stopping readout, relay at once" in run.jobs[0].errors()
    run.refuses("there is no run in the domain 'test'", "pause")


def replicas_share_out_the_cores_that_they_are_pinned_to(lab):
    cores = sorted(os.sched_getaffinity(0))[:2]
    write(device("readout", "generator", f"replicas = 2; pin = {{ cores = {cores} }}"),
          device("relay", "relay", "pin = { numa = [0] }"), channel("readout", "relay"))
    with Run(lab, 1, "--paused") as run:
        devices = run.now()
        for index in (0, 1):
            for task in Path("/proc", str(devices[f"readout/{index}"]["pid"]), "task").iterdir():
                assert os.sched_getaffinity(int(task.name)) == {cores[index % len(cores)]}
        assert " bind:0 " in Path("/proc", str(devices["relay"]["pid"]), "numa_maps").read_text()
    job = run.host.call(words(lab, "--set=readout.pin.cores=[9999]"))
    assert job.wait() == 2 and re.search("device 'readout': .*9999", job.errors()), job


if __name__ == "__main__":
    cluster.main(globals())
