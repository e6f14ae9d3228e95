"""The `realtime` keys. Each function whose name has no leading underscore is a test."""

import os
import re
import resource
import subprocess
import sys
from pathlib import Path

import live
from runs import by_name, channel, device, report, write

_ENDLESS = "frames = 1000000000; sources = 1; size = 1024; memory = '32MiB'; "


def _flowing(source, sink=""):
    write(device("in", "generator", source), channel("in", "store"),
          device("store", "file-sink", "path = '/dev/null'; memory = '4MiB'; " + sink))


def _needs(code):
    if subprocess.run([sys.executable, "-c", code], capture_output=True, check=False).returncode:
        print(f"skipped, since the system forbids: {code}")
        sys.exit(77)


def _kibibytes(entry, name):
    text = Path("/proc", str(entry["pid"]), "smaps_rollup").read_text()
    return int(re.search(rf"^{name}: *(\d+)", text, re.MULTILINE)[1])


def a_refusal_says_what_to_change(lab):
    def restrict():
        hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]
        low = min(hard % 2**64, 65536)
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (low, low))
        resource.setrlimit(resource.RLIMIT_RTPRIO, (0, 0))

    # Root in a user namespace has none of the capabilities that count here.
    powerless = ["unshare", "--user", "--map-root-user"]
    _needs(f"import subprocess; subprocess.run({[*powerless, 'true']}, check=True)")
    for key, remedies in (("lock = true", ["`ulimit -l unlimited`", "CAP_IPC_LOCK"]),
                          ("priority = 10", ["`ulimit -r` is 0; raise it to 11", "CAP_SYS_NICE"])):
        _flowing(f"realtime.{key}; restart = 'on-failure'")
        said = live.run(lab, status=2, before=powerless, preexec_fn=restrict)
        assert all(remedy in said for remedy in remedies), said
    _flowing("realtime.pretouch = true; memory = '100TiB'")
    assert "and the host has" in live.run(lab, status=2)


def mistakes_are_found_by_check(lab):
    for keys, complaint in (("priority = 99", "t.toml:3: device 'in': realtime.priority: expected"),
                            ("lock = 'yes'", "true or false"), ("lok = true", "'realtime.lock'?")):
        live.refused(lab, "generator", "realtime." + keys, complaint)


def a_pool_is_touched_and_so_is_its_receivers_view(lab):
    _flowing(_ENDLESS + "rate = 1; realtime.pretouch = true", "realtime.pretouch = true")
    with live.Running(lab) as run:
        run.stored(1)
        # The receiver maps it twice, and neither fills the rest of the segment.
        assert 32 << 10 <= _kibibytes(run.device("in"), "Rss") < 64 << 10
        assert 68 << 10 <= _kibibytes(run.device("store"), "Rss") < 100 << 10


def locked_memory_is_still_committed_only_as_used(lab):
    _needs("import ctypes, mmap; assert ctypes.CDLL(None).mlockall(7) == 0; mmap.mmap(-1, 1 << 32)")
    _flowing("frames = 1000000; rate = 1; realtime.lock = true", "realtime.lock = true")
    for flags in [], ["--threads"]:
        with live.Running(lab, *flags) as run:
            run.stored(1)
            for entry in run.last["devices"]:
                assert 1 << 10 < _kibibytes(entry, "Locked") < 128 << 10


def a_busy_real_time_device_leaves_its_engine_the_core(lab):
    _needs("import os; os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(2))")
    # It never waits, and has one core. Only its engine can pass the drain on to it.
    core = max(os.sched_getaffinity(0))
    write(device("in", "generator", "frames = 100000000000; size = 0; realtime.priority = 1; "
                 f"pin.cores = [{core}]"))
    with live.Running(lab) as run:
        threads = [int(task) for task in os.listdir(f"/proc/{run.device('in')['pid']}/task")]
        assert sorted(os.sched_getparam(each).sched_priority for each in threads) == [1, 2]
    assert by_name(report())["in"]["state"] == "finished"


if __name__ == "__main__":
    live.main(globals())
