"""Numbered runs, on one host and on two.

Each function whose name has no leading underscore is a test.
"""

import json
import os
import random
import signal
import subprocess
from pathlib import Path

import cluster
from lab import eventually
from runs import BY_FRAME, SURE, Run, channel, device, report, store, words, write

_AGAIN = "restart = 'on-failure'; max_restarts = 100"


class _Night(Run):
    ends_with = "quit"

    def start(self, *number):
        job = self.call("ctl", "start", *map(str, number))
        assert job.wait() == 0, job
        return job.json()

    def flow_in_all(self, prefix, more):
        def count(devices):
            return sum(each["messages_in"] for name, each in devices.items()
                       if name.startswith(prefix))
        wanted = count(self.now()) + more
        return self.until(lambda devices: count(devices) >= wanted)


def _sink(keys=""):
    return device("store", "file-sink", "path = 'run{run}_{replica}.tlr'; " + keys)


def _listing(lab, run):
    return json.loads(subprocess.check_output([lab.tailrace, "inspect", f"run{run}_*", "--json"]))


def _expect_only_its_own(lab, run, sources):
    """Each source sent frames from 0, filled with the run's number. Returns how many in all."""
    listing = _listing(lab, run)
    assert not listing["cut"] and listing["run"]["number"] == run
    sent = 0
    for source in range(sources):
        ids = [frame["frame"] for frame in listing["frames"] if source in frame["sources"]]
        assert ids == list(range(len(ids))) and ids, (run, source, listing["frames"])
        payload = subprocess.check_output(
            [lab.tailrace, "extract", f"run{run}_*", "--source", str(source)])
        assert payload == bytes([run]) * 1000 * len(ids)
        sent += len(ids)
    assert [frame for frame in listing["frames"] if frame["late"]] == []
    return sent


def _stamps(lab, keys="", *channel_keys):
    write(device("readout", [lab.device, "stamp"], "replicas = 3; " + keys),
          device("builder", "builder", "replicas = 2; timeout = '1h'; " + keys),
          device("relay", "relay", "replicas = 2; " + keys), _sink("replicas = 2; " + keys),
          channel("readout", "builder", BY_FRAME, *channel_keys),
          channel("builder", "relay", *channel_keys),
          channel("relay", "store", BY_FRAME, *channel_keys))


def each_run_has_all_of_its_own_and_nothing_is_restarted_or_reconnected(lab):
    _stamps(lab, "", "idle_timeout = '1h'")
    with _Night(lab, 2) as night:
        before, sent = None, 0
        for run in (1, 2, 7):
            assert night.start(*([run] if run == 7 else [])) == run
            night.flow_in_all("store", 30)
            assert night.last["run"]["number"] == run and night.last["run"]["state"] == "running"
            night.ctl("stop")
            devices = night.now()
            assert night.last["run"]["state"] == "stopped"
            sent += _expect_only_its_own(lab, run, 3)
            assert sent == sum(each["messages_out"] for name, each in devices.items()
                               if name.startswith("readout"))
            links = {name: _sockets(each["pid"]) for name, each in devices.items()}
            assert before is None or all(before[name] <= links[name] for name in links)
            before = links
    assert [each["run"] for each in report()["runs"]] == [1, 2, 7]
    for each in report()["runs"]:
        frames = _listing(lab, each["run"])["frames"]
        complete = sum(frame["complete"] for frame in frames)
        assert each["frames"] == {"complete": complete, "incomplete": len(frames) - complete}
    assert report()["restarts"] == report()["lost"] == 0


def _sockets(pid):
    """The inodes of its established TCP connections."""
    process = Path("/proc", str(pid))
    rows = [line.split() for line in (process / "net" / "tcp").read_text().splitlines()[1:]]
    own = set()
    for link in (process / "fd").iterdir():
        try:
            own.add(os.readlink(link)[8:-1])
        except FileNotFoundError:
            continue
    return own & {row[9] for row in rows if row[3] == "01"}


def devices_are_called_at_each_step_and_sources_that_run_out_end_the_run(lab):
    write("[runs]\nfirst = 40\n", device("readout", "generator", "sources = 1; frames = 5"),
          device("hoard", [lab.device, "hoard"]), device("diary", [lab.device, "diary"]), _sink(),
          channel("readout", "hoard", SURE), channel("hoard", "diary", SURE),
          channel("diary", "store", SURE))
    with _Night(lab, 1) as night:
        night.refuses("no run has been started", "stop")
        assert night.now()["readout"]["messages_out"] == 0
        for run in (40, 41):
            assert night.start() == run
            night.until(lambda _: night.last["run"]["state"] == "stopped")
            night.ctl("stop")
            assert [frame["frame"] for frame in _listing(lab, run)["frames"]] == list(range(5))
    assert Path("diary.log").read_text().splitlines() == [
        "start 40", "drain 5", "stop", "start 41", "drain 5", "stop", "end"]


def numbers_go_on_from_the_recordings_and_a_refused_run_harms_nothing(lab):
    write(device("readout", [lab.device, "stamp"]),
          device("diary", [lab.device, "diary"], "shuns = 13"), _sink(),
          channel("readout", "diary"), channel("diary", "store"))
    Path("run12_0.tlr").write_text("precious")
    with _Night(lab, 1) as night:
        night.refuses("the next is 13", "start", "12", status=1)
        night.refuses("run 13 was refused by diary: the magnet is off", "start", status=1)
        Path("run14_0.tlr").write_text("precious")
        night.refuses("run14_0.tlr already exists", "start", status=1)
        assert night.now()["readout"]["messages_out"] == 0
        assert night.start() == 15
        night.refuses("run 15 is under way", "start")
        night.flow("store")
    # Quitting closes the run.
    assert _expect_only_its_own(lab, 15, 1) == report()["devices"][0]["messages_out"]
    assert [each["run"] for each in report()["runs"]] == [15]
    assert Path("run12_0.tlr").read_text() == Path("run14_0.tlr").read_text() == "precious"


def a_topology_with_one_run_says_how_to_get_more(lab):
    write(device("readout", [lab.device, "stamp"]), device("diary", [lab.device, "diary"]),
          store(), channel("readout", "diary"), channel("diary", "store"))
    with _Night(lab, 1) as night:
        night.refuses("put {run} in a file-sink's path", "start")
    sent = report()["devices"][0]["messages_out"]
    assert Path("diary.log").read_text().splitlines() == ["start 0", f"drain {sent}", "stop", "end"]


def kills_while_runs_start_and_stop_lose_and_mix_nothing(lab):
    _stamps(lab, _AGAIN, SURE)
    dice = random.Random(1)
    with _Night(lab, 1) as night:
        for run in range(1, 7):
            for action in ("start", "stop"):
                victim = dice.choice(list(night.started().values()))
                # Stopped first, it holds the change up at its own step, and dies there.
                os.kill(victim["pid"], signal.SIGSTOP)
                job = night.host.start([lab.tailrace, "ctl", action, "--domain", "test"])
                night.until(lambda _: night.last.get("run", {}).get("state")
                            == {"start": "starting", "stop": "stopping"}[action])
                os.kill(victim["pid"], signal.SIGKILL)
                assert job.wait() == 0, job
                if action == "start":
                    night.until(lambda now: _all_sent_more(now, night))
            _expect_only_its_own(lab, run, 3)
            night.sent = {name: each["messages_out"] for name, each in night.now().items()}
    assert report()["restarts"] == 12 and report()["lost"] == 0


def _all_sent_more(devices, night):
    return all(each["messages_out"] >= getattr(night, "sent", {}).get(name, 0) + 20
               for name, each in devices.items() if name.startswith("readout"))


def builders_come_and_go_in_runs_and_between_them(lab):
    _stamps(lab)
    with _Night(lab, 1) as night:
        for run, (before, during) in enumerate([(2, 4), (3, 1), (2, 2)], 1):
            night.ctl("scale", "builder", str(before))
            night.start()
            night.flow_in_all("store", 60)
            night.ctl("scale", "builder", str(during))
            night.until(lambda now: _all_sent_more(now, night))
            night.ctl("stop")
            _expect_only_its_own(lab, run, 3)
            night.sent = {name: each["messages_out"] for name, each in night.now().items()}
            # No frame was split between two builders.
            complete = [frame["complete"] for frame in _listing(lab, run)["frames"]]
            built = sum(each["messages_in"] for name, each in night.now().items()
                        if name.startswith("store"))
            assert built - getattr(night, "built", 0) == len(complete)
            night.built = built
    assert report()["lost"] == report()["late_parts"] == 0


def a_paused_source_and_an_ordered_merger_let_a_run_stop(lab):
    write(device("readout", [lab.device, "stamp"]), device("work", "relay", "replicas = 3"),
          device("merge", "merger", "order = 'frame'; timeout = '1h'"), _sink(),
          channel("readout", "work"), channel("work", "merge", "window = 2000"),
          channel("merge", "store"))
    with _Night(lab, 1) as night:
        for run in (1, 2):
            night.start()
            night.flow("store")
            night.ctl("set", "work.delay=1ms")
            night.ctl("pause")
            night.ctl("stop")
            _expect_only_its_own(lab, run, 1)
            night.ctl("resume")
    assert [each["out_of_order"] for each in report()["devices"] if each["name"] == "merge"] == [0]
    assert "ctl set" not in _listing(lab, 1)["run"]["topology"]
    assert _listing(lab, 2)["run"]["topology"].endswith("# ctl set work.delay=1ms\n")


def a_source_that_is_held_back_for_a_paused_one_lets_a_run_stop(lab):
    write(device("slow", "generator", "sources = 2; replicas = 2; rate = 1; size = '16KiB'"),
          device("builder", "builder", "timeout = '200ms'; memory = '1MiB'"), _sink(),
          channel("slow", "builder", "window = '64KiB'"), channel("builder", "store"))
    with _Night(lab, 1) as night:
        night.ctl("set", "slow/0.rate=1e9")
        night.start()
        night.until(lambda now: now["slow/0"]["messages_out"] > now["slow/1"]["messages_out"] + 16)
        night.host.start([lab.tailrace, "ctl", "pause", "--domain", "test"])
        night.until(lambda now: now["slow/1"]["state"] == "paused")
        night.ctl("stop")
        assert not _listing(lab, 1)["frames"][-1]["complete"]


def a_replay_whose_recording_is_away_refuses_runs_until_it_is_back(lab):
    write(device("gen", "generator", "frames = 5"), store(), channel("gen", "store"))
    subprocess.run(words(lab), check=True, capture_output=True)
    write(device("again", "replay", "path = 'out.tlr'"), _sink(), channel("again", "store"))
    with _Night(lab, 1) as night:
        night.start()
        night.until(lambda _: night.last["run"]["state"] == "stopped")
        os.rename("out.tlr", "away.tlr")
        for _ in range(2):
            night.refuses("was refused by again", "start", status=1)
        os.rename("away.tlr", "out.tlr")
        assert night.start() == 4
        night.until(lambda _: night.last["run"]["state"] == "stopped")
    assert [frame["frame"] for frame in _listing(lab, 4)["frames"]] == list(range(5))


def nothing_uses_a_core_between_runs(lab):
    _stamps(lab)
    with _Night(lab, 1) as night:
        night.start()
        night.flow_in_all("store", 10)
        night.ctl("stop")
        tasks = [Path("/proc", str(each["pid"]), "status") for each in night.now().values()]

        def wakes():
            return [line for task in tasks for line in task.read_text().splitlines()
                    if line.startswith("voluntary")]

        def stands_still():
            before = wakes()
            # A wait that a poll would show up in, and that passes however long it takes.
            subprocess.run(["sleep", "0.15"], check=True)
            return wakes() == before

        eventually(stands_still)


if __name__ == "__main__":
    cluster.main(globals())
