"""`file-source` on pipes. Each function whose name has no leading underscore is a test."""

import os
import signal
import subprocess
import threading
from pathlib import Path

import live
from live import RECORDS, SINGLE, parts, record
from runs import by_name, channel, device, recorded, report, words, write


def _shares():
    found = {}
    for part in sorted(parts(), key=lambda part: part[:3]):
        found[part[:2]] = found.get(part[:2], b"") + part.payload
    return found


def _through_pipe(lab, keys, data, builder=None, status=0):
    def pour():
        with open("pipe", "wb", buffering=0) as pipe:
            for at in range(0, len(data), 7777):
                pipe.write(data[at:at + 7777])

    if not Path("pipe").exists():
        os.mkfifo("pipe")
    live.pipeline("file-source", "path = 'pipe'; " + keys, builder)
    threading.Thread(target=pour, daemon=True).start()
    return live.run(lab, status=status)


def a_pipe_gives_the_frames_that_its_file_does(lab):
    Path("made.raw").write_bytes(b"".join(
        record(frame % 256, source, size=16 + (frame * 977 + part) % 3000)
        for frame in range(400) for source in (0, 1) for part in (0, 1)))
    alice = live.shared(lab, "alice/12_links_2hbf.raw")
    for path, keys, sources in (
            (alice, "format = 'rdh'; replicas = 2", range(12)),
            (alice, "format = 'rdh'; frame_length = 32", range(12)),
            (live.shared(lab, "vdif/sample_vlbi.vdif"), "format = 'vdif'", range(8)),
            (Path("made.raw"), RECORDS.replace("u64le", "u8") + "memory = '8MiB'", range(2))):
        live.pipeline("file-source", f"path = '{path}'; {keys}", "")
        live.run(lab)
        expected = recorded(lab), _shares()
        _through_pipe(lab, f"sources = {list(sources)}; {keys}", path.read_bytes(), "")
        assert (recorded(lab), _shares()) == expected, keys
        assert all(each["bytes_copied"] == 0 for each in report()["devices"])


def records_may_be_large_beside_the_pool(lab):
    records = [record(frame, size=size) for frame, size in enumerate([16, 65000, 200, 60000] * 9)]
    _through_pipe(lab, RECORDS + "memory = '256KiB'", b"".join(records))
    assert list(_shares().values()) == records and all(each["complete"] for each in recorded(lab))
    assert "offset 16: the record has 65000 bytes" in _through_pipe(
        lab, RECORDS + "memory = '128KiB'", b"".join(records[:2])[:100], status=2)


def a_stream_discards_nothing(lab):
    _through_pipe(lab, SINGLE, b"".join(map(record, [5, 6, 2**63, 7, 7])))
    assert sorted(part.frame for part in parts()) == [5, 6, 7, 7, 2**63]


def a_bad_record_ends_a_stream(lab):
    good = record(0) + record(1)
    for bad, cause in ((record(2)[:50], "the record is truncated: it needs 128 bytes, and 50"),
                       (b"abc", "the record is truncated: its header"),
                       (bytes(64), "the record's length is 0")):
        assert f"pipe: offset 256: {cause}" in _through_pipe(lab, RECORDS, good + bad, status=2)
        assert [(part.frame, part.last) for part in parts()] == [(0, True), (1, True)]


def a_pipe_is_left_alone_until_it_runs_and_a_silent_one_drains(lab):
    os.mkfifo("pipe")
    live.pipeline("file-source", "path = 'pipe'; restart = 'on-failure'; " + SINGLE)
    subprocess.run([lab.tailrace, "check", "t.toml"], check=True)
    with live.Running(lab) as run:
        assert run.device("in")["state"] == "running"
    with open("pipe", "r+b", buffering=0) as pipe:
        pipe.write(record(0))
        subprocess.run([lab.tailrace, "check", "t.toml"], check=True)
        with live.Running(lab, status=2) as run:
            run.stored(1)
            os.kill(by_name(run.last)["in"]["pid"], signal.SIGKILL)
            run.process.wait()
    assert "after a restart" in run.said


def standard_input_comes_in_and_standard_output_goes_out(lab):
    records = [record(frame) for frame in range(1000)]
    write(device("in", "file-source", "path = '-'; " + SINGLE),
          device("store", "file-sink", "path = '-'"), channel("in", "store"))
    for flags in [], ["--threads"]:
        Path("out.tlr").write_bytes(subprocess.check_output(words(lab, *flags),
                                                            input=b"".join(records)))
        assert [part.payload for part in parts()] == records
    live.pipeline("file-source", "path = '-'; " + SINGLE)
    assert "standard input is a terminal" in live.run(lab, status=2, stdin=os.openpty()[1])


def a_run_has_what_was_written_before_its_stop_and_the_next_takes_a_new_writer(lab):
    os.mkfifo("pipe")
    write(device("in", "file-source", "path = 'pipe'; " + SINGLE),
          device("store", "file-sink", "path = 'run{run}.tlr'"), channel("in", "store"))
    with live.Running(lab, status=2) as run:
        # A paused source has yet to see the writer go. The others end the run when they do.
        for number, paused in ((1, True), (2, False), (3, False)):
            records = [record(frame, number) for frame in range(100)]
            run.ctl("start")
            run.ctl("pause" if paused else "resume")
            Path("pipe").write_bytes(b"".join(records))
            if paused:
                run.ctl("stop")
            run.stopped()
            assert [part.payload for part in parts(f"run{number}.tlr")] == records
        run.ctl("start")
        run.ctl("pause")
        Path("pipe").write_bytes(record(0) + bytes(64))
        run.ctl("stop")
    assert len(parts("run4.tlr")) == 1 and "pipe: offset 128: the record's length" in run.said


def a_builder_must_be_told_the_sources(lab):
    os.mkfifo("pipe")
    live.pipeline("file-source", "path = 'pipe'; format = 'vdif'", "")
    assert "set `sources`" in live.run(lab, status=2)


if __name__ == "__main__":
    live.main(globals())
