"""The busy signal, and the dropping of whole frames.

Each function whose name has no leading underscore is a test.
"""

import os
import signal
import struct
from pathlib import Path

import cluster
from lab import eventually
from parts import BUILT, Run, messages
from runs import BY_FRAME, SURE, by_name, channel, device, recorded, report, store, write

_DROPS = "overload.policy = 'drop-frames'"
_VETOED = "log = 'log'; gate = 'go'; overload.high = 0.6"
_PATIENT = "timeout = '1h'"


def _generated(source, frame, size):
    def scramble(value):
        value = (value ^ value >> 32) * 0xd6e8feb86659fd93 % 2**64
        return value ^ value >> 32

    step, counter = 0x9e3779b97f4a7c15, 0
    for key in (0, source, frame):
        counter = scramble(scramble((counter + step) % 2**64) ^ key)
    return [struct.pack("<Q", scramble((counter + word * step) % 2**64))
            for word in (1, size // 8)]


def _expect_whole_frames(sources, size, offered, path="out.tlr", dropped=None):
    """Returns the ids of those that were recorded."""
    frames = []
    for parts in messages(path):
        frames.append(parts[0].frame)
        assert [part[:3] for part in parts] == [(each, frames[-1], BUILT)
                                                for each in range(sources)]
        for source, frame, _, payload in parts:
            assert len(payload) == size
            assert [payload[:8], payload[-8:]] == _generated(source, frame, size)
    assert len(set(frames)) == len(frames)
    assert len(frames) + (dropped or report()["frames_dropped"]) == offered
    assert report()["frames"]["incomplete"] == report()["lost"] == report()["late_parts"] == 0
    return frames


def _readouts(devices):
    return [entry for name, entry in devices.items() if name.startswith("readout")]


def _offer_all_to_a_stopped(run, name, frames):
    pid = run.freeze(name)
    run.ctl("resume")
    run.until(lambda now: all(each["frames_dropped"] + each["messages_out"] >= frames
                              and each["frames_dropped"] for each in _readouts(now)))
    os.kill(pid, signal.SIGCONT)


def sources_drop_the_same_frames_while_their_builder_is_stopped(lab):
    write(device("readout", "generator", f"replicas = 4; frames = 3000; size = 1024; {_DROPS}"),
          device("builder", "builder", _PATIENT), store(),
          channel("readout", "builder", "window = '128KiB'"), channel("builder", "store"))
    run = Run(lab, "--paused")
    _offer_all_to_a_stopped(run, "builder", 3000)
    said = run.end()
    frames = _expect_whole_frames(4, 1024, 3000)
    assert {each["messages_out"] for each in _readouts(by_name(report()))} == {len(frames)}
    assert 96 < len(frames) < 128 and frames != list(range(len(frames)))
    assert f"frames dropped by overload: {3000 - len(frames)}\n" in said


def drops_cross_hosts_and_forwarders_and_reach_every_builder(lab):
    write(device("readout", "generator", f"replicas = 4; frames = 3000; size = 1024; {_DROPS}"),
          device("relay", "relay", "replicas = 2"),
          device("monitor", "file-sink", "path = '/dev/null'"),
          device("builder", "builder", f"replicas = 2; {_PATIENT}"), store(),
          channel("readout", "relay", BY_FRAME, "window = '64KiB'", "compress = 'lz4'"),
          channel("relay", "builder", BY_FRAME, "window = '64KiB'"),
          channel("builder", "store", "pattern = 'publish'", SURE),
          channel("builder", "monitor", "pattern = 'publish'", SURE))
    run = Run(lab, "--paused", hosts=2)
    _offer_all_to_a_stopped(run, "builder/1", 3000)
    run.end()
    assert _expect_whole_frames(4, 1024, 3000)
    devices = by_name(report())
    assert (devices["relay/0"]["messages_in"] + devices["relay/1"]["messages_in"]
            == sum(each["messages_out"] for each in _readouts(devices)))


def a_full_pool_drops_the_rest_of_a_frame_and_never_blocks(lab):
    keys = f"frames = 200; size = '32KiB'; sources = 6; replicas = 2; memory = '256KiB'; {_DROPS}"
    write(device("readout", "generator", keys + "; overload.high = 0.9"),
          device("builder", "builder", _PATIENT), store(),
          channel("readout", "builder", "pattern = 'publish'"), channel("builder", "store"))
    run = Run(lab, "--paused")
    pid = run.freeze("store")
    run.ctl("resume")
    run.until(lambda now: all(each["frames_dropped"] == 198 for each in _readouts(now)))
    os.kill(pid, signal.SIGCONT)
    run.end()
    assert _expect_whole_frames(6, 32768, 200) == [0, 1]
    assert by_name(report())["builder"]["messages_in"] > 12


def most_of_what_eight_sources_send_to_a_slow_chain_survives(lab):
    keys = f"sources = 8; replicas = 8; frames = 1500; size = 1024; rate = 3000; {_DROPS}"
    write(device("readout", "generator", keys), device("builder", "builder", _PATIENT),
          device("slow", "relay", "delay = '1ms'"), store(),
          channel("readout", "builder", "window = '64KiB'"),
          channel("builder", "slow", "window = '16KiB'"), channel("slow", "store"))
    Run(lab).end()
    frames = _expect_whole_frames(8, 1024, 1500)
    # Had each source chosen for itself, next to none would be whole.
    assert len(frames) > min(each["messages_out"] for each in _readouts(by_name(report()))) / 4


def frames_stay_whole_when_a_builder_is_added_under_overload(lab):
    keys = f"sources = 2; replicas = 2; frames = 1000000000; size = 1024; rate = 5000; {_DROPS}"
    write(device("readout", "generator", keys), device("builder", "builder", _PATIENT),
          device("slow", "relay", "delay = '2ms'"), store(),
          channel("readout", "builder", BY_FRAME, "window = '16KiB'"),
          channel("builder", "slow", "window = '16KiB'"), channel("slow", "store"))
    run = Run(lab)
    run.until(lambda now: now["builder"]["frames_dropped"] > 0)
    run.ctl("scale", "builder", "2")
    run.until(lambda now: now.get("builder/1", {}).get("messages_out", 0) > 20)
    run.interrupt()
    frames = recorded(lab)
    while not frames[-1]["complete"]:  # The sources stop apart.
        frames.pop()
    assert all(frame["complete"] for frame in frames)


def check_refuses_drops_that_could_split_frames(lab):
    host, = lab.hosts(1)
    readout = device("readout", "generator", _DROPS)
    built = device("builder", "builder") + store() + channel("builder", "store")
    for reason, *tables in (
            ("needs a builder", readout, store(), channel("readout", "store")),
            ("needs a builder", readout, built,
             channel("readout", "builder", "pattern = 'publish'", "overflow = 'drop-newest'")),
            ("only after the builder", readout, built, device("relay", "relay"),
             channel("readout", "relay"), channel("relay", "builder", SURE)),
            ("did you mean 'drop-frames'",
             device("readout", "generator", "overload.policy = 'drop-frame'")),
            ("under the high mark", device("readout", "generator", "overload.low = 0.8")),
            ("unknown key 'overload.high'", device("relay", "relay", "overload.high = 0.5"))):
        write(*tables)
        job = host.call([lab.tailrace, "check", "t.toml"])
        assert job.wait() == 2 and reason in job.errors(), job
    write(readout, device("note", [lab.device, "note"]), channel("readout", "note"))
    job = host.call([lab.tailrace, "run", "t.toml"])
    assert job.wait() == 2 and "needs a builder" in job.errors(), job


def _expect_log(text):
    eventually(lambda: Path("log").read_text().count("\n") >= text.count("\n"))
    assert Path("log").read_text() == text, Path("log").read_text()


def busy_rises_at_the_high_mark_and_clears_while_the_source_only_waits(lab):
    # The second time it is the pool that fills, since the relay lends it on.
    for memory, window, stopped in ("64MiB", "100KiB", "relay"), ("100KiB", "1GiB", "store"):
        write(device("board", [lab.device, "vetoed"], f"{_VETOED}; memory = '{memory}'"),
              device("relay", "relay"), store(),
              channel("board", "relay", f"window = '{window}'"), channel("relay", "store"))
        Path("log").write_text("")
        Path("go").unlink(missing_ok=True)
        run = Run(lab)
        # A stopped device opens no link, so a first message has to have got through.
        run.until(lambda now: now["store"]["messages_in"] == 1)
        pid = run.freeze(stopped)
        Path("go").touch()
        _expect_log("1 60\n")
        seen = run.until(lambda now: now["board"]["dead_seconds"] > 0.01)["board"]
        assert 0 < seen["dead_fraction"] <= 1 and "dead time: " in run.call("status").output()
        os.kill(pid, signal.SIGCONT)
        _expect_log("1 60\n0 60\n")
        assert "dead time: " in run.interrupt()
        assert seen["dead_seconds"] < report()["dead_seconds"] < report()["seconds"]
        assert by_name(report())["board"]["busy_signals"] == seen["busy_signals"] >= 1


def a_stop_lowers_the_busy_signal_and_each_run_has_its_own_dead_time(lab):
    # The builder holds the pool until after its source has drained.
    write("[runs]\n", device("board", [lab.device, "vetoed"], f"{_VETOED}; memory = '100KiB'"),
          device("builder", "builder", f"sources = [0, 1, 2]; {_PATIENT}"),
          device("store", "file-sink", "path = '/dev/null'"),
          channel("board", "builder"), channel("builder", "store"))
    Path("log").touch()
    Path("go").touch()
    run = Run(lab)
    run.started()
    assert run.call("ctl", "start").wait() == 0
    _expect_log("1 60\n")
    run.ctl("stop")
    assert Path("log").read_text() == "1 60\n0 60\n"
    run.ctl("pause")
    assert run.call("ctl", "start").wait() == 0
    run.ctl("quit")
    run.end()
    first, second = report()["runs"]
    assert first["dead_seconds"] == report()["dead_seconds"] > second["dead_seconds"] == 0


def a_triggered_generator_stops_at_the_mark_and_loses_nothing(lab):
    write(device("readout", "generator", "replicas = 2; sources = 2; frames = 500; size = 1024; "
                 "triggered = true; overload.high = 0.5"),
          device("builder", "builder", _PATIENT), store(),
          channel("readout", "builder", "window = '64KiB'"), channel("builder", "store"))
    run = Run(lab, "--paused")
    pid = run.freeze("builder")
    run.ctl("resume")
    now = run.until(lambda now: all(each["dead_seconds"] > 0.01 for each in _readouts(now)))
    assert all(each["messages_out"] <= 32 for each in _readouts(now))
    os.kill(pid, signal.SIGCONT)
    run.end()
    assert len(_expect_whole_frames(2, 1024, 500)) == 500


if __name__ == "__main__":
    cluster.main(globals())
