"""Kills, pauses and cuts off the parts of a run on four hosts, for $TAILRACE_SECONDS.

Afterwards every frame must be recorded once and intact. The supervisors and each device's first
replica are never killed, so whatever they leak adds up: their memory, descriptors and mappings must
be no more in the last quarter than in the third.
"""

import collections
import hashlib
import os
import random
import signal
import statistics
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import cluster
from runs import BY_FRAME, SURE, Console, channel, device, recorded, report, words, write

SECONDS = int(os.environ.get("TAILRACE_SECONDS", "1800"))
# A stream's name, the bytes of a fragment, and its frames a second.
STREAMS = [("tiny", 40, 200), ("page", 8192, 20), ("bulk", 300_000, 1)]
SOURCES = 4
# What may come and go with the load: buffers, links that are being remade, and the pool's segments.
# A builder also remembers its last 65,536 frames, in 20 MiB, which for tiny takes 1,000 s.
SLACK = {"KiB": 2048 if SECONDS >= 1800 else 8192, "descriptors": 8, "mappings": 16}


def _generator(name, size, rate, keys):
    return device(name, "generator",
                  f"sources = {SOURCES}; size = {size}; frames = {rate * SECONDS}; {keys}")


def _stream(place, name, size, rate):
    def keys(*hosts):
        return (f"replicas = {len(hosts)}; hosts = {[(place + host) % 4 for host in hosts]}; "
                "memory = '128MiB'; restart = 'on-failure'; max_restarts = 1000000")

    return [_generator(name, size, rate, f"rate = {rate}; {keys(0, 1)}"),
            device(f"{name}_builder", "builder", f"timeout = '10s'; {keys(1, 2, 3)}"),
            device(f"{name}_relay", "relay", keys(2, 3)),
            device(f"{name}_store", "file-sink", f"path = '{name}.tlr'; {keys(3)}"),
            channel(name, f"{name}_builder", BY_FRAME, SURE),
            channel(f"{name}_builder", f"{name}_relay", SURE),
            channel(f"{name}_relay", f"{name}_store", SURE)]


def _holdings(pid):
    process = Path("/proc", str(pid))
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    return {"KiB": int(status["RssAnon"].split()[0]),
            "descriptors": len(os.listdir(process / "fd")),
            "mappings": len((process / "maps").read_text().splitlines())}


def _strike(dice, hosts, victims, everyone):
    fault = dice.choice(["kills", "kills", "pauses", "cuts"])
    with suppress(ProcessLookupError):
        if fault == "kills":
            os.kill(dice.choice(victims), signal.SIGKILL)
        elif fault == "pauses":
            os.kill(pid := dice.choice(everyone), signal.SIGSTOP)
            time.sleep(dice.random())
            os.kill(pid, signal.SIGCONT)
        else:
            (host := dice.choice(hosts)).cut_off()
            time.sleep(dice.uniform(0, 3))
            host.mend()
    return fault


def _expect_flat(samples):
    growing = []
    for name, series in samples.items():
        quarter = len(series) // 4
        for kind, slack in SLACK.items():
            early, late = (statistics.median(sample[kind] for sample in stretch)
                           for stretch in (series[2 * quarter:3 * quarter], series[-quarter:]))
            print(f"{name}: {kind} from {early:.0f} to {late:.0f}")
            if late > early + slack:
                growing.append(f"{name} holds ever more {kind}")
    assert not growing, growing


def _digest(lab, path, source):
    with subprocess.Popen([lab.tailrace, "extract", path, "--source", str(source)],
                          stdout=subprocess.PIPE) as extract:
        digest = hashlib.file_digest(extract.stdout, "sha1").digest()
    assert extract.returncode == 0
    return digest


def _expect_intact(lab, name, size, rate):
    frames = recorded(lab, f"{name}.tlr")
    assert [frame["frame"] for frame in frames] == list(range(rate * SECONDS))
    assert all(frame["complete"] and frame["bytes"] == SOURCES * size for frame in frames)
    write(_generator("again", size, rate, ""), channel("again", "store"),
          device("store", "file-sink", "path = 'again.tlr'; overwrite = true; sync = 'never'"))
    subprocess.run([lab.tailrace, "run", "t.toml"], check=True, capture_output=True)
    for source in range(SOURCES):
        assert _digest(lab, f"{name}.tlr", source) == _digest(lab, "again.tlr", source)
    return len(frames)


def soak(lab):
    signal.alarm(SECONDS + 600)
    hosts = lab.hosts(4)
    write(*(table for place, stream in enumerate(STREAMS) for table in _stream(place, *stream)))
    jobs = lab.by_hand(words(lab, "--join=host1:7500", "--hosts=4", "--rank={rank}",
                             "--host-timeout=60s"))
    console = Console(lab, hosts[0])
    spared = {name: each["pid"] for name, each in console.started().items()
              if name.endswith("/0") or name == "page_store"}
    spared |= {host.name: job.process.pid for host, job in zip(hosts, jobs)}
    dice, faults, samples = random.Random(1), collections.Counter(), collections.defaultdict(list)
    end = time.monotonic() + SECONDS - 10
    while time.monotonic() < end:
        assert all(job.running() for job in jobs)
        victims = [each["pid"] for name, each in console.now().items()
                   if each["pid"] and name not in spared]
        for name, pid in spared.items():
            samples[name].append(_holdings(pid))
        faults[_strike(dice, hosts, victims, [*victims, *spared.values()])] += 1
        time.sleep(dice.random())
    assert [job.wait() for job in jobs] == [0] * len(jobs)
    assert report()["lost"] == 0
    frames = sum(_expect_intact(lab, *stream) for stream in STREAMS)
    _expect_flat(samples)
    print("{0[kills]} kills, {0[pauses]} pauses and {0[cuts]} cuts: {1} frames recorded once and "
          "intact".format(faults, frames))


if __name__ == "__main__":
    cluster.main(globals())
