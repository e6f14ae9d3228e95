"""Frames that are windows of time, and clocks that jump.

Each function whose name has no leading underscore is a test.
"""

import os
import random
import re
import signal
import struct
import sys
from collections import defaultdict
from pathlib import Path

import cluster
from parts import LATE, MISSING, OVERLAP, Run, messages
from runs import (BY_FRAME, PATIENT, SURE, building, by_name, channel, device, payloads, recorded,
                  report, store, write)

_FIELDS = ("format = 'records'; source = { offset = 0, type = 'u16le' }; "
           "frame = { offset = 2, type = 'u16le' }; free_running = true")
_WINDOWS = "first_frame = 50; frame_length = 100; overlap = 10; offsets = { 1 = -7, 2 = 30000 }"
_BUILDERS = "replicas = 3; timeout = '1h'; sources = [0, 1, 2]"


def _hits(size=16):
    """Records in order of time, over three wraps; and what each frame should have of them."""
    draw = random.Random(1)
    records, frames, time = [], defaultdict(lambda: defaultdict(list)), 100
    for serial in range(400):
        time += draw.choice((1, 3, 9, 40, 90, 2500))
        source = draw.choice((0, 0, 0, 1, 1, 2))
        stamp = (time - (0, -7, 30000)[source]) % 65536
        records.append(struct.pack(f"<HHI{size - 8}x", source, stamp, serial))
        own = (time - 50) // 100
        for frame in {(time - 60) // 100, own, (time - 40) // 100}:
            frames[frame][source, frame != own].append(records[-1])
    return records, {frame: {key: b"".join(each) for key, each in shares.items()}
                     for frame, shares in frames.items()}


def _expect(frames, path="out.tlr"):
    found = {}
    for parts in messages(path):
        assert {part.source for part in parts} == {0, 1, 2} and parts[0].frame not in found
        shares = found[parts[0].frame] = defaultdict(bytes)
        for part in parts:
            assert part.flags & (MISSING | LATE) == 0, parts
            if part.payload:
                shares[part.source, bool(part.flags & OVERLAP)] += part.payload
    assert found == frames
    assert report()["frames"]["incomplete"] == report()["clock_jumps"] == report()["lost"] == 0


def a_file_is_cut_into_windows_with_offsets_and_an_overlap(lab):
    records, frames = _hits(128)
    Path("in").write_bytes(b"".join(records))
    keys = f"path = 'in'; record_size = 128; {_FIELDS}; {_WINDOWS}"
    for replicas in (1, 3):
        building(f"{keys}; replicas = {replicas}", _BUILDERS, source="file-source")
        Run(lab).end()
        _expect(frames)
    assert all(frame["complete"] and frame["sources"] == [0, 1, 2] for frame in recorded(lab))
    assert payloads(lab, [2]) == [b"".join(record for record in records if record[0] == 2)]

    # Both frames have a record at the same place in memory.
    write(device("readout", "file-source", keys),
          device("locate", [lab.device, "locate"], "path = 'log'"),
          store(), channel("readout", "locate"), channel("locate", "store"))
    Run(lab).end()
    places = [line.split(" ", 2)[2] for line in Path("log").read_text().splitlines()]
    uses = defaultdict(set)
    for (part,), place in zip(messages(), places, strict=True):
        uses[part.payload].add(place)
    assert len(uses) < len(places) and {len(each) for each in uses.values()} == {1}


def a_users_source_is_cut_likewise_through_replicated_forwarders(lab):
    records, frames = _hits()
    Path("in").write_bytes(b"".join(records))
    write(device("readout", [lab.device, "stamped"], f"path = 'in'; {_WINDOWS}"),
          device("relay", "relay", "replicas = 2"), device("builder", "builder", _BUILDERS),
          store(), channel("readout", "relay"), channel("relay", "builder", BY_FRAME),
          channel("builder", "store"))
    Run(lab).end()
    _expect(frames)


def a_run_knows_nothing_of_the_last_ones_windows_gaps_or_jumps(lab):
    records, frames = _hits()
    Path("in").write_bytes(b"".join(records))
    described = f"record_size = 16; {_FIELDS}"
    for kind, keys in ([lab.device, "stamped"], ""), ("file-source", described):
        write(device("readout", kind, f"path = 'in'; {_WINDOWS}; {keys}"),
              device("builder", "builder", _BUILDERS), store().replace("out", "run{run}"),
              channel("readout", "builder", BY_FRAME, SURE), channel("builder", "store", SURE))
        _take_two_runs(lab)
        _expect(frames, "run1.tlr")
        _expect(frames, "run2.tlr")
    write(device("readout", "generator", "sources = 3; frames = 200; size = 100; max_jump = 50; "
                 "jump = { source = 1, at = 100, by = 1000 }"),
          device("builder", "builder", "timeout = '1h'"), store().replace("out", "run{run}"),
          channel("readout", "builder"), channel("builder", "store"))
    assert _take_two_runs(lab).count("; clock jumps: 1\n") == 2
    for path in "run1.tlr", "run2.tlr":
        assert [frame["missing"] for frame in recorded(lab, path)] == (
            [[]] * 100 + [[1]] * 100 + [[0, 2]] * 100)


def _take_two_runs(lab):
    run = Run(lab)
    run.started()
    for _ in range(2):
        assert run.call("ctl", "start").wait() == 0
        run.until(lambda _: run.last["run"]["state"] == "stopped")
    run.ctl("quit")
    return run.end()


def sparse_frames_go_on_complete_at_once_and_survive_a_builders_crash(lab):
    building("replicas = 2; occupancy = 0.2; frames = 1000000000; size = 100; rate = 5000",
             "replicas = 2; timeout = '1h'; restart = 'on-failure'", SURE)
    run = Run(lab)
    run.started()
    os.kill(run.flow("store", 100)["builder/1"]["pid"], signal.SIGKILL)
    run.until(lambda now: now["builder/1"]["restarts"] == 1
              and now["builder/1"]["state"] == "running")
    run.flow("builder/1", 100)
    run.interrupt()
    frames = recorded(lab)
    assert all(frame["complete"] and frame["bytes"] for frame in frames)
    assert {100, 200} <= {frame["bytes"] for frame in frames}
    assert len(frames) < 0.8 * frames[-1]["frame"]


def empty_windows_cost_nothing(lab):
    stamps = [(serial % 2, serial << 50) for serial in range(100)]
    Path("in").write_bytes(b"".join(struct.pack("<QQ", *each) for each in stamps))
    building("path = 'in'; format = 'records'; record_size = 16; free_running = true; "
             "source = { offset = 0, type = 'u8' }; frame = { offset = 8, type = 'u64le' }; "
             "replicas = 2",
             "replicas = 2; timeout = '1h'", source="file-source")
    Run(lab).end()
    assert [(frame["frame"], frame["complete"]) for frame in recorded(lab)] == [
        (stamp, True) for _, stamp in stamps]


def the_real_clock_fault_is_named(lab):
    sample = Path(lab.data, "vdif/sample_vlbi.vdif")
    if not sample.exists():
        print(f"skipped, since {sample} is absent")
        sys.exit(77)
    for keys in ("", "; free_running = true"):
        building(f"path = '{sample}'; format = 'vdif'; replicas = 2" + keys,
                 f"replicas = 2; {PATIENT}", source="file-source")
        said = Run(lab).end()
        named = re.findall(r"readout/0: warning: the clock of source (\d) is wrong", said)
        assert named == list("0246")
        assert [frame["missing"] for frame in recorded(lab)] == (
            [[1, 3, 5, 7]] * 2 + [[0, 2, 4, 6]] * 2)
        assert report()["clock_jumps"] == 4 and "clock jumps: 4\n" in said


def a_jump_is_named_once_and_leaves_the_others_frames_alone(lab):
    # Replicas go at their own paces, which could make up for a short jump.
    for by, occupancy, replicas in (150, 1, 1), (-90, 1, 1), (-90, 0.7, 1), (10**12, 0.7, 2):
        building(f"sources = 3; replicas = {replicas}; frames = 400; size = 100; max_jump = 50; "
                 f"occupancy = {occupancy}; jump = {{ source = 1, at = 100, by = {by} }}",
                 "replicas = 2; timeout = '1h'")
        said = Run(lab).end()
        assert len(re.findall("clock of", said)) == report()["clock_jumps"] == 1
        sender = "readout" if replicas == 1 else "readout/1"
        assert f"{sender}: warning: the clock of source 1 jumped " in said
        assert report()["late_parts"] == 0
        for parts in messages():
            frame, missing = parts[0].frame, [part.source for part in parts if part.flags & MISSING]
            assert missing in ([], [1], [0, 2]), parts
            assert frame < 100 if not missing else frame >= 100 or missing == [0, 2], parts


def sources_that_jump_together_stay_together(lab):
    stamps = [*range(1000, 1050), *range(50), *range(9000, 9050)]
    Path("in").write_bytes(b"".join(struct.pack("<HH12x", source, stamp)
                                    for stamp in stamps for source in range(3)))
    building("path = 'in'; max_jump = 100", _BUILDERS, source=[lab.device, "stamped"])
    Run(lab).end()
    assert [(frame["frame"], frame["complete"], frame["bytes"]) for frame in recorded(lab)] == [
        (stamp, True, 48) for stamp in sorted(stamps)]


def _stamped(lab, stamps, *keys):
    """Of two sources, as pairs of source and stamp."""
    Path("in").write_bytes(b"".join(struct.pack("<HH12x", *each) for each in stamps))
    building("path = 'in'", "timeout = '1h'; sources = [0, 1]", *keys,
             source=[lab.device, "stamped"])
    return Run(lab).end()


def one_wild_stamp_empties_no_later_window(lab):
    stamps = [(source, stamp) for stamp in range(100) for source in range(2)]
    said = _stamped(lab, stamps[:100] + [(1, 3000)] + stamps[100:])
    assert "the clock of source 1 jumped back, from frame 3000 to 50" in said
    assert [(frame["bytes"], frame["late"]) for frame in recorded(lab)] == (
        [(32, [])] * 100 + [(16, [])])


def a_record_for_a_window_that_has_ended_is_not_taken_for_a_repeat(lab):
    _stamped(lab, [(0, 7), (1, 7), (0, 8), (1, 8), (0, 7)], SURE)
    assert [len(payload) for payload in payloads(lab, [0, 1])] == [48, 32]
    assert report()["late_parts"] == 1


def a_stuck_clock_is_named_and_loses_nothing(lab):
    assert "source 1 has brought a frame to 32768 parts" in _stamped(lab, [(1, 5)] * 33000)
    assert len(payloads(lab, [1])[0]) == 16 * 33000


def a_source_that_ends_on_bad_input_is_missing_and_not_empty(lab):
    fields = f"record_size = 16; {_FIELDS}"
    for source, count, tail in (0, 10, b""), (1, 5, b"cut"):
        Path(f"in{source}").write_bytes(
            b"".join(struct.pack("<HH12x", source, stamp) for stamp in range(count)) + tail)
    write(*(device(f"in{each}", "file-source", f"path = 'in{each}'; {fields}") for each in (0, 1)),
          device("builder", "builder", "timeout = '1h'"), store(),
          channel("in0", "builder"), channel("in1", "builder"), channel("builder", "store"))
    assert Run(lab).jobs[0].wait() == 2
    for frame in recorded(lab):
        assert (1 in frame["missing"]) == (frame["frame"] >= 5), frame


def a_source_that_jumps_and_keeps_sending_cannot_fill_a_builder(lab):
    """With no `max_jump`, so that the builder has to find it."""
    for replicas in (1, 2):
        write(device("readout", "generator", f"sources = 2; replicas = {replicas}; size = 8; "
                     "frames = 1000000000; jump = { source = 1, at = 1, by = 1000000000000 }"),
              device("builder", "builder", "timeout = '50ms'; memory = '16MiB'"),
              device("store", "file-sink", "path = '/dev/null'"),
              channel("readout", "builder"), channel("builder", "store"))
        run = Run(lab)
        run.jobs[0].await_text("is far ahead of the others")
        builder = run.flow("builder", 150000)["builder"]
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{builder['pid']}/status").read_text())
        assert int(peak[1]) < 48 << 10
        said = run.interrupt()
        sender = "readout" if replicas == 1 else "readout/1"
        assert said.count("clock of") == said.count(f"source 1, sent by {sender},") == 1
        assert report()["clock_jumps"] == 1 and by_name(report())["builder"]["late_parts"] <= 1


if __name__ == "__main__":
    cluster.main(globals())
