"""How live sources order records and end shares. Captures bring their own clock, so nothing here
depends on the real one.

Each function whose name has no leading underscore is a test.
"""

import struct

import live
from live import LAST, LATE, RECORDS, SEQUENCE, SINGLE, counts, parts, record
from packets import capture
from runs import recorded


def _play(lab, keys, datagrams, gap=1, builder=None):
    capture(datagrams, gap)
    live.pipeline("pcap-source", "path = 'in.pcap'; " + keys, builder)
    return live.run(lab, "--threads")


def _frames(lab, ids, gap=1, keys=SINGLE):
    _play(lab, keys, [record(frame) for frame in ids], gap)
    return [part.frame for part in parts()]


def _shapes():
    return [(part.frame, part.index, part.last) for part in parts()]


def _incomplete(lab):
    return [frame["frame"] for frame in recorded(lab) if not frame["complete"]]


def frames_are_put_in_order_and_repeats_discarded(lab):
    assert _frames(lab, [1, 0, 2, 5, 4, 4, 3, 2, 7, 6, 0]) == list(range(8))
    assert counts() == {"repeated": 3}


def a_late_datagram_goes_on_once(lab):
    ids = [*range(10), *range(11, 100), 10, 100, 10]
    assert _frames(lab, ids) == ids[:-1]
    assert counts() == {"missing": 1, "late": 1, "repeated": 1}
    assert not any(part.flags for part in parts())


def the_window_goes_on_after_a_captures_clock_is_set_back(lab):
    ids = [*range(10), *range(11, 100), 10]
    _play(lab, SINGLE, [10**6, record(0), -10**6, *map(record, ids[1:])])
    assert [part.frame for part in parts()] == ids


def a_full_window_lets_its_oldest_go(lab):
    ids = [0, *range(2, 200), 1]
    assert _frames(lab, ids, keys=SINGLE + "reorder = { time = '1h', memory = '16KiB' }") == ids
    assert counts() == {"missing": 1, "late": 1}


def a_wild_id_harms_no_other_datagram(lab):
    base = 10**6
    for place, wild in (0, 2**63), (100, 2**63), (100, 5), (199, 2**64 - 1):
        ids = list(range(base, base + 200))
        assert _frames(lab, ids[:place] + [wild] + ids[place:]) == ids
        assert counts() == {"stray": 1}
    # Where the next comes only after the window, it is followed there and back.
    ids = [base, base + 1, 2**63, base + 2, base + 3, 7, base + 4]
    assert _frames(lab, ids, gap=1000) == ids[:5] + ids[6:]
    assert counts() == {"stray": 1}


def real_jumps_are_followed(lab):
    ids = [*range(100), *range(10**9, 10**9 + 100), *range(50, 150)]
    assert _frames(lab, ids) == ids and counts() == {}
    sparse = [n * n * 10**6 for n in range(100)]
    assert _frames(lab, sparse[:-2] + sparse[:-3:-1]) == sparse and counts() == {}
    # A short jump back is repeats for a second.
    assert _frames(lab, [*range(500), *range(500)], gap=10) == [*range(500), *range(100, 500)]


def narrow_ids_are_widened_whatever_a_stray_says(lab):
    keys = SINGLE.replace("u64le", "u8") + "reorder = { horizon = 100, time = '10ms' }"
    ids = list(range(200, 1000))
    sent = ids[:55] + [256, 255] + ids[57:300] + [500 + 126] + ids[300:]
    assert _frames(lab, sent, keys=keys) == ids and counts() == {"stray": 1}


def a_share_that_lost_a_datagram_is_never_complete(lab):
    lost = {(1, 0), (2, 1), (3, 2)}
    sent = [record(frame, 0, place, place == 2) for frame in range(5) for place in (1, 0, 2, 2)
            if (frame, place) not in lost]
    for keys, incomplete in ((SEQUENCE + LAST, [1, 2, 3]), (SEQUENCE, [1, 2]),
                             (SEQUENCE + "records_per_id = 3", [1, 2, 3])):
        _play(lab, RECORDS + keys, sent, builder="")
        assert _incomplete(lab) == incomplete
        assert counts() == {"missing": len(incomplete), "repeated": 4}
        assert [part.payload for part in parts() if part.frame == 4] == [
            record(4, 0, place, place == 2) for place in range(3)]
    for keys, incomplete in (LAST, [3]), ("records_per_id = 3", [1, 2, 3]):
        _play(lab, RECORDS + keys, list(dict.fromkeys(sent)), builder="")
        assert _incomplete(lab) == incomplete


def a_late_datagram_fills_its_hole_at_the_builder(lab):
    sent = [record(0, 0, 0), record(0, 0, 2, True), record(1, 0, 0, True), 100, record(0, 0, 1)]
    _play(lab, RECORDS + SEQUENCE + LAST, sent, builder="")
    assert len(recorded(lab)) == 2 and _incomplete(lab) == []


def an_open_ended_share_ends_at_the_next_frame_or_a_silence(lab):
    zero, one, two = map(record, range(3))
    _play(lab, RECORDS, [zero, one, zero, 400, one, 600, one, two])
    assert _shapes()[:4] == [(0, 0, False), (0, 1, True), (1, 0, False), (1, 1, True)]
    assert parts()[4].flags == LATE and _shapes()[5:] == [(2, 0, True)]
    assert counts() == {"late": 1}


def a_frame_of_several_ids_needs_them_all(lab):
    assert _frames(lab, [1, 2, 3, 4, 5, 6, 7, 8, 10, 11], keys=SINGLE + "frame_length = 4") == [
        0, 0, 0, 1, 1, 1, 1, 2, 2, 2]
    assert _incomplete(lab) == [0, 2]
    pages = live.rdh_pages(lab, "tdh_no_data_ihw.raw")[:12]
    keys = "format = 'rdh'; first_frame = 202070528; frame_length = 2"
    for gone in [], [0], [1], [2], [3], [5], [0, 1, 2], [3, 4, 5]:
        sent = [page for at, page in enumerate(pages) if at not in gone]
        _play(lab, keys, sent[::-1] + sent[-1:])
        assert _incomplete(lab) == ([0] if gone else []) and len(recorded(lab)) == 2
        assert [part.payload for part in parts()] == sent


def alice_pages_make_their_frames(lab):
    pages = live.rdh_pages(lab, "12_links_2hbf.raw")
    _play(lab, "format = 'rdh'", pages[::-1], builder="")
    assert [(frame["frame"], frame["complete"], frame["bytes"]) for frame in recorded(lab)] == [
        (1043926912, True, 104080), (1043926913, True, 104080)]
    other_card = pages[1][:14] + struct.pack("<H", 77) + pages[1][16:]
    assert "two different links share linkID 0" in _play(lab, "format = 'rdh'",
                                                         [pages[0], other_card])


def a_new_vdif_second_is_no_gap(lab):
    frames = live.vdif_frames(lab, 4)
    keys = sorted(key for key in frames if key[1] < 2)
    _play(lab, "format = 'vdif'", [each for key in keys
                                   for each in (frames[key], 100 * (key[1] == 1))])
    assert [(part.frame, part.source) for part in parts()] == keys and counts() == {}
    del keys[-6]
    _play(lab, "format = 'vdif'", [frames[key] for key in keys])
    assert counts() == {"missing": 1}


if __name__ == "__main__":
    live.main(globals())
