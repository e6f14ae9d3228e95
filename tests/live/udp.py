"""`udp-source`, in a network namespace of its own.

Each function whose name has no leading underscore is a test.
"""

import itertools
import os
import random
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path

import live
from live import RECORDS, SINGLE, Running, counts, eventually, parts, record
from runs import BY_FRAME, SURE, by_name, channel, device, recorded, report, store, write

_HERE = ("127.0.0.1", 7502)
_LISTEN = "listen = '127.0.0.1:7502'; "
_THREADS = list(range(8))
_PATIENT = "reorder.time = '1h'; "


def _is_idle():
    rows = [line.split() for table in ("udp", "udp6")
            for line in Path("/proc/net", table).read_text().splitlines()[1:]]
    return all(row[4].endswith(":00000000") for row in rows)


def _send(datagrams, address=_HERE, waiting=True, options=()):
    """Unless told not to, it waits for the receiver, so that the kernel drops nothing."""
    family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
    with socket.socket(family, socket.SOCK_DGRAM) as sender:
        for option in options:
            sender.setsockopt(*option)
        queued = 0
        for datagram in datagrams:
            queued += 2 * len(datagram) + 1024
            if waiting and queued > 150_000:
                eventually(_is_idle)
                queued = 2 * len(datagram)
            sender.sendto(datagram, address)
        if waiting:
            eventually(_is_idle)


def _stop(run, name="in"):
    """Gives the process's id, once it stands still."""
    pid = run.device(name)["pid"]
    os.kill(pid, signal.SIGSTOP)
    eventually(lambda: Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "T")
    return pid


def _maltreat(frames, seed):
    """Gives what to send, and the keys of what was lost. The first three frames and the last are
    spared, since a loss there leaves no trace."""
    chance = random.Random(seed)
    ids = sorted({frame for frame, _ in frames})
    lost = set(chance.sample([key for key in frames if key[0] in ids[3:-1]], 4 + seed))
    kept = [key for key in frames if key not in lost]
    places = [(at + chance.uniform(0, 40), key) for at, key in enumerate(kept)]
    places += [(at + chance.uniform(0, 40), key) for at, key in chance.sample(places, 7)]
    return [frames[key] for _, key in sorted(places)], lost


def _expect_frames(lab, path, frames, lost):
    assert [(frame["frame"], frame["missing"], frame["late"]) for frame in recorded(lab, path)] == [
        (frame, sorted(thread for each, thread in lost if each == frame), [])
        for frame in sorted({frame for frame, _ in frames})]
    assert sorted((part.frame, part.source, part.payload) for part in parts(path) if part.payload
                  ) == sorted((*key, frame) for key, frame in frames.items() if key not in lost)


def each_of_three_runs_has_exactly_its_frames_of_maltreated_vdif(lab):
    write(device("in", "udp-source", _LISTEN + _PATIENT + "format = 'vdif'; "
                 f"sources = {_THREADS}; receive_buffer = '200KiB'"),
          device("builder", "builder", "replicas = 2; timeout = '1h'"),
          device("store", "file-sink", "path = 'run{run}.tlr'"),
          channel("in", "builder", BY_FRAME), channel("builder", "store"))
    between_runs = list(live.vdif_frames(lab, 10, first=5).values())
    expected = []
    with Running(lab) as run:
        pid = run.device("in")["pid"]
        # The second run follows on from the first, and the third goes back over both.
        for number, first in ((1, 0), (2, 12), (3, 6)):
            frames = live.vdif_frames(lab, 12, first)
            sent, lost = _maltreat(frames, number)
            sent[50:50] = [b"", sent[0][:-8], sent[0] + bytes(8)][:number]
            # More than the socket holds: neither these nor their drops belong to any run.
            _send(between_runs, waiting=False)
            eventually(lambda: not _is_idle())
            run.ctl("start")
            _send(sent[:-4])
            run.until(lambda now: now["datagrams"]["malformed"] == number * (number + 1) // 2)
            # The last are still in the socket at the stop.
            run.ctl("pause")
            _send(sent[-4:], waiting=False)
            eventually(lambda: not _is_idle())
            run.ctl("stop")
            run.ctl("resume")
            _expect_frames(lab, f"run{number}.tlr", frames, lost)
            expected.append((len(sent), {"missing": len(lost), "repeated": 7, "malformed": number}))
        assert "18 missing, 6 malformed, 21 repeated" in run.ask("status").stdout
        assert run.device("in")["pid"] == pid
    assert [(each["datagrams"]["received"], counts(each)) for each in report()["runs"]] == expected
    assert "datagrams: 195 received, 7 missing, 3 malformed, 7 repeated" in run.said
    assert report()["lost"] == 0 and all(each["bytes_copied"] == 0 for each in report()["devices"])


def a_frame_waits_for_no_other_and_an_idle_source_sleeps(lab):
    def switches():
        text = Path(f"/proc/{pid}/status").read_text()
        return [line for line in text.splitlines() if "ctxt" in line or "State" in line]

    def still():
        before = switches()
        time.sleep(0.1)
        return switches() == before and "sleeping" in before[0]

    pages = live.rdh_pages(lab, "tdh_no_data_ihw.raw")
    live.pipeline("udp-source", _LISTEN + "format = 'rdh'; sources = [11]", "")
    with Running(lab) as run:
        for frame in range(5):
            _send(pages[3 * frame:3 * frame + 3])
            run.stored(frame + 1)
        pid = run.device("in")["pid"]
        eventually(still)
        run.ctl("pause")
        run.ctl("resume")
    assert [part.payload for part in parts()] == pages and report()["frames"]["complete"] == 5


def small_datagrams_lie_close_and_carry_the_kernels_time(lab):
    # A builder holds them all, in a pool that has room for 64 of the largest.
    live.pipeline("udp-source", _LISTEN + SINGLE + "memory = '4MiB'; timestamps = true",
                  "sources = [0, 1]")
    records = [record(frame, size=16 + frame % 700) for frame in range(2000)]
    records.append(record(2000, size=65507))
    with Running(lab) as run:
        _send(records[:-1])
        pid, before = _stop(run), time.time_ns()
        _send(records[-1:], waiting=False)
        eventually(lambda: not _is_idle())
        after = time.time_ns()
        os.kill(pid, signal.SIGCONT)
    kept = [part for part in parts() if part.source == 0]
    assert [part.payload for part in kept] == records
    assert before <= struct.unpack("<Q", kept[-1].user)[0] <= after
    assert all(each["bytes_copied"] == 0 for each in report()["devices"])


def the_window_never_starves_the_pool(lab):
    live.pipeline("udp-source", _LISTEN + RECORDS + _PATIENT + "memory = '256KiB'; max_size = 9000")
    records = [record(0, source, place, size=8000) for place in (0, 1) for source in range(100)]
    with Running(lab, "--set", "in.share_timeout=1h"):
        _send(records)
    assert [(each["complete"], each["bytes"]) for each in recorded(lab)] == [(True, 1600000)]


def every_datagram_is_delivered_or_counted(lab):
    live.pipeline("udp-source", _LISTEN + SINGLE + "receive_buffer = '16KiB'; max_size = 200")
    with Running(lab) as run:
        _send([record(0, size=201)])
        pid = _stop(run)
        _send(map(record, range(1000)), waiting=False)
        os.kill(pid, signal.SIGCONT)
        now = run.until(lambda now: now["datagrams"]["kernel_drops"] + now["datagrams"]["received"]
                        == 1001)
        # A drain takes what a paused source has left in its socket.
        run.ctl("pause")
        _send([record(0, 1)], waiting=False)
        eventually(lambda: not _is_idle())
    dropped = now["datagrams"]["kernel_drops"]
    assert dropped > 900 and len(parts()) == 1001 - dropped
    assert counts() == {"truncated": 1, "kernel_drops": dropped}
    assert "the kernel is dropping" in run.said and "`max_size` is 200" in run.said


def addresses_are_shared_out_and_may_stand_for_sources(lab):
    places = [("127.0.0.1", 7502), ("::1", 7502), ("127.0.0.2", 7502)]
    live.pipeline("udp-source", "listen = ['localhost:7502', '[::1]:7502', '127.0.0.2:7502']; "
                  "replicas = 2; receive_buffer = '1000MiB'; format = 'records'; "
                  "record_size = 128; frame = { offset = 8, type = 'u64le' }; records_per_id = 1",
                  "")
    with Running(lab) as run:
        _send([record(9)], ("127.0.0.3", 7502))
        for source, place in enumerate(places):
            _send([record(frame, source) for frame in range(100)], place)
        run.stored(100)
    assert sorted(part.payload for part in parts()) == sorted(
        record(frame, source) for frame in range(100) for source in range(3))
    assert all(part.payload == record(part.frame, part.source) for part in parts())
    assert "sysctl -w net.core.rmem_max=1048576000" in run.said


def a_group_is_joined_on_the_given_interface_alone(lab):
    for number, name in enumerate(("near", "far")):
        live.cluster.run("ip -batch -", f"link add {name} up type veth peer name {name}-end\n"
                         f"link set {name}-end up\naddress add 10.9.{number}.1/24 dev {name}\n"
                         f"address add fd09:{number}::1/64 dev {name} nodad\n")
    near, far = (socket.if_nametoindex(name) for name in ("near", "far"))
    live.pipeline("udp-source", "listen = '239.1.1.1:7502'; " + SINGLE)
    assert "set `interface`" in live.run(lab, status=2)

    def through(number, group):
        if ":" in group:
            return socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_IF, number
        return socket.IPPROTO_IP, socket.IP_MULTICAST_IF, struct.pack("8xi", number)

    for group, other, interface in (("239.1.1.1", "239.1.1.2", "10.9.0.1"),
                                    ("ff15::1", "ff15::2", "near")):
        listen = [f"[{each}]:7502" if ":" in each else f"{each}:7502" for each in (group, other)]
        write(device("in", "udp-source", f"listen = '{listen[0]}'; interface = '{interface}'; "
                     + SINGLE), store(), channel("in", "store"),
              device("rival", "udp-source", f"listen = {listen}; interface = 'far'; " + SINGLE))
        with Running(lab) as run:
            for source, (number, to) in enumerate(((far, group), (far, other), (near, group))):
                _send([record(0, source)], (to, 7502), options=[through(number, to)])
            run.until(lambda now: now["datagrams"]["received"] >= 3)
        assert [part.source for part in parts()] == [2]
        assert by_name(report())["rival"]["datagrams"]["received"] == 2


def a_restarted_source_goes_on_and_never_holds_up_a_drain(lab):
    keys = _LISTEN + SINGLE.replace("u64le", "u8") + "restart = 'on-failure'"
    write(device("in", "udp-source", keys), store(), channel("in", "store", SURE))
    # Whether a kill comes before the last acknowledgement, and so counts as a loss, is chance.
    with Running(lab, status=None) as run:
        # The ids go on by more than half a wrap while it is down.
        for ids, in_all in (range(200, 600), 400), (range(800, 810), 410):
            _send(map(record, ids))
            run.stored(in_all)
            run.restart("in")
    assert [part.frame for part in parts()] == [*range(200, 600), *range(800, 810)]


def a_restarted_source_holds_up_no_stop_though_its_board_is_silent_or_starts_afresh(lab):
    def flood():
        while not stopped.is_set():
            _send(map(record, itertools.islice(afresh, 64)), waiting=False)

    write("[runs]\n", device("in", "udp-source", _LISTEN + SINGLE + "restart = 'on-failure'; "
                             "receive_buffer = '1MiB'"),
          device("store", "file-sink", "path = '/dev/null'"), channel("in", "store", SURE))
    afresh, stopped = itertools.count(), threading.Event()
    board = threading.Thread(target=flood, daemon=True)
    with Running(lab, status=None) as run:
        for life in (1, 2):
            run.ctl("start")
            _send([record(10**15)])
            run.stored(life)
            run.restart("in")
            if life == 2:
                board.start()
                run.stored(100)
            run.ctl("stop")
        stopped.set()
        board.join()
    assert [each["restarts"] for each in report()["runs"]] == [1, 1]


def mistakes_are_refused(lab):
    for keys, complaint in (
            ("", "'listen' is required"), ("listen = ':7502'", "t.toml:3: device 'in': listen"),
            ("listen = '127.0.0.1:0'", "port from 1"), ("listen = 'board:1'", "an address"),
            ("listen = ['127.0.0.1:1', 'localhost:1']", "listed twice"),
            (_LISTEN + "interface = 'lo'", "multicast"), (_LISTEN + "max_size = '1MiB'", "65527"),
            (_LISTEN + "sources = [1, 1]", "different ids"), (_LISTEN + "memory = 4096", "quarter"),
            (_LISTEN + "reorder.memory = '1GiB'", "more than half")):
        live.refused(lab, "udp-source", keys + "; format = 'vdif'", complaint)
    live.pipeline("udp-source", _LISTEN + "format = 'vdif'", "")
    assert "set `sources`" in live.run(lab, status=2)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as rival:
        rival.bind(_HERE)
        assert "cannot listen on 127.0.0.1:7502: Address already in use" in live.run(lab, status=2)


def the_radar_example_finds_the_targets_of_range_doppler(lab):
    def targets(text):
        return [line for line in text.splitlines() if "moving target" in line]

    cube = live.shared(lab, "radar/doppler_example_1.ci16")
    expected = targets(subprocess.check_output([lab.reference, cube, "--shape", "128x8x128"],
                                               text=True))
    Path("t.toml").write_text(Path(lab.examples, "radar/live.toml").read_text())
    os.environ["PATH"] = f"{Path(lab.radar).parent}:{os.environ['PATH']}"
    with Running(lab, "--set", "builder.timeout=1h") as run:
        subprocess.run([Path(lab.examples, "radar/play_cube.py"), cube, "test", "2"], check=True)
    assert len(expected) == 2 and targets(run.said) == expected * 2 and counts() == {}


def _in_own_network(scenario):
    def play(lab):
        live.cluster.run("ip link set lo up")
        os.environ["TAILRACE_DIR"] = "/run/lab/domains"
        scenario(lab)

    return play


if __name__ == "__main__":
    live.cluster.main({sys.argv[1]: _in_own_network(globals()[sys.argv[1]])})
