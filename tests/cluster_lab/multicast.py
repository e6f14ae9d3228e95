"""Reliable multicast by itself. caster.cpp is each end.

Each function whose name has no leading underscore is a test.
"""

import re
import sys
from pathlib import Path

import cluster
from lab import MIB, eventually

_GROUP = "239.192.84.82:7584"


def _join(lab, host, rank, *flags, key="k" * 32, run=7, address=None):
    end = host.start([lab.caster, _GROUP, address or host.ip(), key, run, rank, *flags])
    end.await_text("joined")
    return end


def _cast(sender, receivers, messages):
    for message in messages:
        sender.tell(message)
    for receiver in receivers:
        eventually(lambda: set(messages) <= set(receiver.lines()) or not receiver.running())


def _leave(ends, received):
    """Each must have had just these messages, once each, and printed nothing else."""
    for end in ends:
        end.process.stdin.close()
    for end in ends:
        assert end.wait() == 0 and end.errors() == ""
        assert sorted(end.lines()[1:]) == sorted(received)


def _sent(host):
    """How many UDP packets."""
    rows = [line.split() for line in host.run("cat /proc/net/snmp").splitlines() if "Udp:" in line]
    return int(rows[1][rows[0].index("OutDatagrams")])


def _wakeups(end):
    return sum(int(re.search(r"\nvoluntary_ctxt_switches:\s*(\d+)", status.read_text())[1])
               for status in Path(f"/proc/{end.process.pid}/task").glob("*/status"))


def one_transmission_reaches_every_rank_by_the_named_interface(lab):
    hosts = lab.hosts(3)
    # The route for multicast leads to the other interface.
    ends = [_join(lab, host, rank, address=host.ip(1)) for rank, host in enumerate(hosts * 2)]
    elsewhere = _join(lab, hosts[1], 9)
    before = [host.bytes_sent(0) for host in hosts]
    messages = ["first 0", "small 100", f"large {MIB}"]
    _cast(ends[0], ends[1:], messages)
    assert MIB < hosts[0].bytes_sent(1) < 2 * MIB
    # All that may leave by the other is word of the one membership there.
    assert all(host.bytes_sent(0) - old < 200 for host, old in zip(hosts, before))
    _leave(ends[1:], messages)
    _leave([elsewhere], [])


def ranks_on_one_host_can_use_the_loopback(lab):
    host, = lab.hosts(1)
    sender, receiver = (_join(lab, host, rank, address="127.0.0.1") for rank in (0, 1))
    _cast(sender, [receiver], ["hello 5000"])
    _leave([receiver], ["hello 5000"])
    assert host.bytes_sent(0) + host.bytes_sent(1) == 0


def losses_of_five_percent_are_repaired(lab):
    hosts = lab.hosts(4)
    for host in hosts:
        host.drop_multicast(5)
    sender, *receivers = (_join(lab, host, rank, "encrypt") for rank, host in enumerate(hosts))
    messages = [f"m{number} {number * 37}" for number in range(200)] + [f"large {2 * MIB}"]
    _cast(sender, receivers, messages)
    assert all(host.dropped() > 20 for host in hosts[1:])
    _leave(receivers, messages)


def the_first_message_is_repaired_though_it_was_lost_whole(lab):
    near, far = lab.hosts(2)
    far.drop("meta l4proto udp meta length > 500 numgen inc mod 1000 == 0")
    sender, receiver = _join(lab, near, 0), _join(lab, far, 1)
    _cast(sender, [receiver], ["first 1000"])
    assert far.dropped() == 1


def runs_that_share_a_group_neither_hear_nor_wake_each_other(lab):
    near, far = lab.hosts(2)
    ours, other_run, other_key = ([_join(lab, host, rank, **terms)
                                   for rank, host in enumerate((near, far))]
                                  for terms in ({}, {"run": 8}, {"key": "x" * 32}))
    stray = ("import socket; out = socket.socket(type=socket.SOCK_DGRAM)\n"
             "for size in range(99): out.sendto(bytes(range(size)), ('239.192.84.82', 7584))")
    before = _wakeups(ours[1])
    assert near.call([sys.executable, "-c", stray]).wait() == 0
    _cast(other_run[0], other_run[1:], [f"run {MIB}"])
    _cast(other_key[0], other_key[1:], [f"key {MIB}"])
    assert _wakeups(ours[1]) - before < 10
    _cast(ours[0], ours[1:], ["ours 10"])
    for ends, message in ((ours, "ours 10"), (other_run, f"run {MIB}"), (other_key, f"key {MIB}")):
        _leave(ends[1:], [message])


def a_message_that_comes_again_is_dropped(lab):
    near, far = lab.hosts(2)
    receiver = _join(lab, far, 1)
    first = _join(lab, near, 0)
    _cast(first, [receiver], ["once 10"])
    _leave([first], ["sent once 10"])
    # To NORM this is a new sender, and its first message has the same bytes.
    _cast(_join(lab, near, 0), [], ["once 10", "later 10"])
    receiver.await_text("later 10")
    _leave([receiver], ["once 10", "later 10"])


def joining_sends_nothing_and_mistakes_are_explained(lab):
    host, = lab.hosts(1)
    sender, receiver = _join(lab, host, 0), _join(lab, host, 1)
    sender.tell("huge", 64 * MIB)
    sender.await_text("refused huge")
    receiver.tell("upstream", 1)
    receiver.await_text("refused upstream")
    assert _sent(host) == 0

    def said(group, address):
        return host.call([lab.caster, group, address, "key", 7, 1]).output()

    assert "from 224.0.0.0 to 239.255.255.255" in said("10.0.0.1:7584", host.ip())
    for group in ("239.1.1.1", "239.1.1.1:", "239.1.1.1:0", "239.1.1.1:65536", "239.1.1.1:1x"):
        assert "needs a port from 1 to 65535" in said(group, host.ip())
    for address in ("10.0.0.77", "::1"):
        assert "no IPv4 address of this host" in said(_GROUP, address)
    holder = host.start([sys.executable, "-uc", "import socket\n"
                         "held = socket.socket(type=socket.SOCK_DGRAM); held.bind(('', 7000))\n"
                         "input('bound')"])
    holder.await_text("bound")
    refused = host.call([lab.caster, "239.1.1.1:7000", host.ip(), "key", 7, 1])
    assert "another program has the port" in refused.output() and refused.errors() == ""


if __name__ == "__main__":
    cluster.main(globals())
