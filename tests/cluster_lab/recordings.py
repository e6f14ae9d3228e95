"""Rotation, syncing, pipes, and reading a run's files together.

Each function whose name has no leading underscore is a test.
"""

import json
import os
import signal
import subprocess
from pathlib import Path

import cluster
from lab import eventually
from runs import BY_FRAME, SURE, Run, channel, device, report, store, write


def _call(lab, *arguments, status=0, **more):
    done = subprocess.run([lab.tailrace, *arguments], capture_output=True, timeout=120, **more)
    assert done.returncode == status, done
    return done


def _listing(lab, *paths):
    return json.loads(_call(lab, "inspect", *paths, "--json").stdout)


def _record(lab, sink, *flags, frames=60):
    write(device("readout", "generator", f"sources = 2; frames = {frames}; size = 1000"),
          device("store", "file-sink", sink), channel("readout", "store", BY_FRAME))
    return _call(lab, "run", "t.toml", *flags)


def _payload(lab, *paths):
    return _call(lab, "extract", *paths, "--source", "1").stdout


def rotated_files_of_several_sinks_read_and_replay_as_one_recording(lab):
    _record(lab, "path = 'whole.tlr'; sync = 'message'", frames=300)
    _record(lab, "path = 'd{replica}_{file}.tlr'; replicas = 2; rotate_size = 6000; sync = 'never'",
            "--set", "readout.seed=0", frames=300)
    files = sorted(map(str, Path().glob("d*.tlr")))
    assert len(files) > 64 and max(map(os.path.getsize, files)) <= 2 * 6000
    assert all(frame["sources"] == [0, 1] for frame in _listing(lab, "d1_3.tlr")["frames"])
    topology = Path("t.toml").read_text() + "# --set readout.seed=0\n"
    for paths in (files, ["d*.tlr"], ["d{replica}_{file}.tlr", "./d0_0.tlr"]):
        listing = _listing(lab, *paths)
        assert listing["frames"] == _listing(lab, "whole.tlr")["frames"] and not listing["cut"]
        assert listing["run"]["started"] <= listing["run"]["stopped"]
        assert listing["run"]["topology"] == topology and len(listing["files"]) == len(files)
        assert _payload(lab, *paths) == _payload(lab, "whole.tlr")
    assert _call(lab, "inspect", "d0_1.tlr", "--topology").stdout.decode() == topology

    write(device("again", "replay", "path = 'd*.tlr'; replicas = 2"), store(),
          channel("again", "store"))
    _call(lab, "run", "t.toml")
    assert _payload(lab, "out.tlr") == _payload(lab, "whole.tlr")


def missing_files_and_mixed_runs_are_named(lab):
    _record(lab, "path = 'other.tlr'")
    _record(lab, "path = 'f{file}.tlr'; rotate_size = '20KiB'")
    done = _call(lab, "inspect", "f0.tlr", "f3.tlr", "--json")
    assert json.loads(done.stdout)["cut"] and json.loads(done.stdout)["run"]["stopped"] is None
    assert b"2 more files before f3.tlr" in done.stderr and b"goes on after f3.tlr" in done.stderr
    assert b"name the files of one run" in _call(lab, "inspect", "f*", "other.tlr", status=2).stderr
    Path("copy").write_bytes(Path("f1.tlr").read_bytes())
    assert b"is a copy of" in _call(lab, "inspect", "f*", "copy", status=2).stderr
    assert b"no file matches g*" in _call(lab, "inspect", "g*", status=2).stderr

    Path("f0.tlr").unlink()
    assert b"f1.tlr already exists" in _call(lab, "run", "t.toml", status=2).stderr
    _record(lab, "path = 'f{file}.tlr'; rotate_size = '1MiB'; overwrite = true")
    assert list(map(str, Path().glob("f*"))) == ["f0.tlr"]


def an_idle_sink_closes_its_file_on_time(lab):
    write(device("first", [lab.device, "steps"], "frames = [1, 2]"),
          device("store", "file-sink",
                 "path = 'in{file}/f.tlr'; rotate_time = '50ms'; sync = '1ms'"),
          channel("first", "store"))
    with Run(lab, 1):
        for frame in (1, 2):
            Path(f"first-{frame}").touch()
            eventually(Path(f"in{frame}/f.tlr").exists)
            listing = _listing(lab, f"in{frame - 1}/f.tlr")
            assert [each["frame"] for each in listing["frames"]] == [frame]
            assert not listing["files"][0]["cut"]
    assert len(_listing(lab, "in*/f.tlr")["files"]) == 3 and not _listing(lab, "in*/f.tlr")["cut"]


def a_rotating_sink_that_is_killed_records_each_frame_once(lab):
    write(device("readout", "generator",
                 "sources = 1; frames = 1000000000; size = 999; rate = 2000"),
          device("store", "file-sink", "path = 'f{file}.tlr'; rotate_size = 20000; sync = 'never'; "
                 "restart = 'on-failure'"), channel("readout", "store", SURE))
    with Run(lab, 1) as run:
        for kills in range(1, 5):
            os.kill(run.flow("store", 50)["store"]["pid"], signal.SIGKILL)
            run.until(lambda now: now["store"]["restarts"] == kills)
    listing = _listing(lab, "f*")
    assert [(frame["frame"], frame["bytes"]) for frame in listing["frames"]] == [
        (frame, 999) for frame in range(report()["devices"][0]["messages_out"])]
    assert not listing["cut"]


def a_sink_writes_to_standard_output_or_a_named_pipe(lab):
    _record(lab, "path = 'whole.tlr'")
    for flags in ([], ["--threads"]):
        done = _record(lab, "path = '-'", *flags)
        assert b"done after" in done.stderr
        piped = _call(lab, "extract", "-", "--source", "1", input=done.stdout)
        assert piped.stdout == _payload(lab, "whole.tlr") and piped.stderr == b""

    with subprocess.Popen([lab.tailrace, "inspect", "-"], stdin=subprocess.PIPE,
                          stderr=subprocess.PIPE, bufsize=0) as reader:
        reader.stdin.write(b"something else, that has no end")
        assert b"not a Tailrace recording" in reader.stderr.read() and reader.wait() == 2

    os.mkfifo("pipe")
    with subprocess.Popen([lab.tailrace, "extract", "pipe", "--source", "1"],
                          stdout=subprocess.PIPE) as reader:
        _record(lab, "path = 'pipe'")
        assert reader.stdout.read() == _payload(lab, "whole.tlr")

    write(device("readout", "generator"), device("store", "file-sink", "path = '-'"),
          channel("readout", "store"))
    with subprocess.Popen([lab.tailrace, "run", "t.toml"], stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE) as run:
        run.stdout.read(100)
        run.stdout.close()
        assert b"cannot write standard output" in run.stderr.read() and run.wait() == 1


def what_cannot_work_is_refused(lab):
    def refuses(reason, sink, *more):
        write(*more, device("readout", "generator"), device("store", "file-sink", sink),
              channel("readout", "store"))
        errors = _call(lab, "check", "t.toml", status=2).stderr.decode()
        assert errors.startswith("t.toml:") and reason in errors, errors

    refuses("put {file} in the path", "path = 'a.tlr'; rotate_time = '1h'")
    refuses("put {run} in the path", "path = 'a.tlr'", "[runs]\n")
    refuses("did you mean 'first'", "path = 'a{run}.tlr'", "[runs]\nfrist = 3\n")
    refuses("between its marks", "path = 'a{run}0{file}.tlr'")
    refuses("or a time such as", "path = 'a.tlr'; sync = 'always'")
    refuses("over 0", "path = 'a{file}.tlr'; rotate_size = 0")
    refuses("no directory", "path = 'no/a{run}.tlr'")
    refuses("cannot be restarted on a pipe", "path = '-'; restart = 'on-failure'")
    refuses("has standard output already", "path = '-'", device("two", "file-sink", "path = '-'"))


if __name__ == "__main__":
    cluster.main(globals())
