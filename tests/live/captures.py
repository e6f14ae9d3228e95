"""`pcap-source`. Each function whose name has no leading underscore is a test."""

import struct
from pathlib import Path

import live
import packets
from live import SINGLE, counts, parts, record
from packets import framed, ipv4, ipv6, pcap, pcapng, save, udp
from runs import SURE, by_name, channel, device, report, write

_RECORDS = [record(frame, size=4000) for frame in range(4)]


def _play(lab, pieces, keys="", status=0):
    save(pieces)
    live.pipeline("pcap-source", "path = 'in.pcap'; " + SINGLE + keys)
    return live.run(lab, "--threads", status=status)


def _payloads():
    return [part.payload for part in parts()]


def every_link_type_and_fragment_gives_the_same_records(lab):
    four, six = ipv4(udp(_RECORDS[1]), 1500), ipv6(udp(_RECORDS[2]), 1280)
    mixed = [*ipv4(udp(_RECORDS[0])), four[2], six[1], four[0], four[0], six[3], six[0],
             *ipv4(bytes(40), protocol=6), six[2], four[1], *ipv6(udp(_RECORDS[3]))]
    for link, tags in ((packets.ETHERNET, 0), (packets.ETHERNET, 2), (packets.COOKED, 0),
                       (packets.COOKED_V2, 0), (packets.RAW, 0), (packets.NULL, 0)):
        for kind in pcap, pcapng:
            _play(lab, kind(enumerate(framed(link, each, tags) for each in mixed), link),
                  "filter = 'udp port 7502 or ip6 protochain 17'")
            assert _payloads() == _RECORDS and counts() == {}, (link, kind)


def a_port_or_a_filter_picks_datagrams(lab):
    mixed = [each for frame, version in enumerate((ipv4, ipv4, ipv6, ipv6))
             for each in version(udp(_RECORDS[frame], 7000 + frame % 2), 1500)]
    for keys in "port = 7001", "filter = 'udp dst port 7001'":
        _play(lab, pcap(enumerate(mixed)), keys)
        assert _payloads() == _RECORDS[1::2]
    assert "check `format`, `port`" in _play(lab, pcap(enumerate(mixed)), "port = 1", 2)


def offsets_go_by_the_port_when_records_name_no_source(lab):
    save(pcap(enumerate(ipv4(udp(record(frame), port))[0] for frame in range(2)
                        for port in (7000, 7001))))
    keys = ("path = 'in.pcap'; format = 'records'; length = { offset = 0, type = 'u16le' }; "
            "frame = { offset = 8, type = 'u64le' }; records_per_id = 1; offsets = { 1 = 3 }; ")
    live.pipeline("pcap-source", keys + "port = [7000, 7001]")
    live.run(lab, "--threads")
    assert sorted((part.source, part.frame) for part in parts()) == [(0, 0), (0, 1), (1, 3), (1, 4)]
    live.pipeline("pcap-source", keys + "port = [7000, 7000]")
    assert "lists a port twice" in live.run(lab, "--threads")


def part_of_a_datagram_is_counted_and_completes_no_other(lab):
    old, new = ipv4(udp(_RECORDS[0]), 1500), ipv4(udp(_RECORDS[1]), 1500)
    _play(lab, pcap(enumerate(old[:2] + new + ipv4(udp(_RECORDS[2]), 1500, 2)[:1])))
    assert _payloads() == _RECORDS[1:2] and counts() == {"truncated": 2}
    whole = [ipv4(udp(each))[0] for each in (record(0), _RECORDS[1], b"short")]
    assert "snapshot length" in _play(lab, pcap(enumerate(whole), snap=1000))
    assert _payloads() == [record(0)] and counts() == {"truncated": 1, "malformed": 1}


def a_bad_capture_keeps_what_came_before(lab):
    frames = [(0, ipv4(udp(each))[0]) for each in _RECORDS]
    for pieces, length_at in (pcap(frames), 8), (pcapng(frames), 4):
        absurd = pieces[3][:length_at] + b"\xfc\xff\xff\x7f" + pieces[3][length_at + 4:]
        for bad in pieces[3][:100], pieces[3][:5], absurd + pieces[4]:
            said = _play(lab, pieces[:3] + [bad], status=2)
            assert f"in.pcap: offset {len(b''.join(pieces[:3]))}: " in said, said
            assert _payloads() == _RECORDS[:2]


def mistakes_are_found_by_check(lab):
    good = pcap([])
    for pieces, keys, complaint in ((good, "filter = 'udp prt 1'", ":10: device 'in': filter"),
                                    (good, "speed = 0", "over 0"),
                                    ([b"not a capture at all"], "", "no pcap or pcapng capture"),
                                    ([], "", "offset 0"), (pcap([], 105), "", "802.11")):
        save(pieces)
        live.refused(lab, "pcap-source", "path = 'in.pcap'; " + SINGLE + "; " + keys, complaint)


def a_capture_keeps_its_pace_and_its_times(lab):
    frames = [(200 * frame, ipv4(udp(record(frame)))[0]) for frame in range(3)]
    _play(lab, pcap(frames), "speed = 2; timestamps = true")
    assert report()["seconds"] >= 0.2
    assert [struct.unpack("<Q", part.user)[0] - packets.EPOCH_NS for part in parts()] == [
        0, 200_000_000, 400_000_000]
    # A long silence holds up neither what came before it, nor an order.
    save(pcap([frames[0], (10**9, frames[1][1])]))
    with live.Running(lab) as run:
        run.stored(1)
        run.ctl("pause")
        assert "libpcap" not in Path("/proc", str(run.device("store")["pid"]), "maps").read_text()


def each_run_plays_the_capture_and_a_restart_catches_up_before_a_stop(lab):
    save(pcap([(time, ipv4(udp(_RECORDS[frame]))[0]) for frame, time in
               enumerate((0, 1, 100, 10**9))]))
    write(device("in", "pcap-source", "path = 'in.pcap'; speed = 1; restart = 'on-failure'; "
                 + SINGLE),
          device("store", "file-sink", "path = 'run{run}.tlr'"), channel("in", "store", SURE))
    with live.Running(lab) as run:
        for number in (1, 2):
            run.ctl("start")
            run.stored(3 * number)
            if number == 2:
                run.ctl("pause")
                run.restart("in", "paused")
            run.ctl("stop")
            assert [part.payload for part in parts(f"run{number}.tlr")] == _RECORDS[:3]
    assert by_name(report())["in"]["datagrams"]["received"] == 9 and report()["lost"] == 0


if __name__ == "__main__":
    live.main(globals())
