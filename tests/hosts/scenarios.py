"""Real processes on separate network stacks. Arguments: the peer program, and a scenario.

Each function whose name has no leading underscore is a test.
"""

import sys
import time

import lab as laboratory
from lab import MIB, eventually


def _link(receiver, sender, address):
    receiver.do("pull", address)
    sender.do("push", address)
    sender.do("await", address, 1)


def _stream(sender, receivers, address, first, count, size):
    for receiver in receivers:
        receiver.tell("expect", address, first, count, size)
    sender.do("send", address, first, count, size)
    for receiver in receivers:
        receiver.finished()


def _end(sender, receiver, address):
    sender.do("close", address)
    assert receiver.ask("next", address) == "end of stream"
    eventually(lambda: sender.stats(address)["allocated"] == 0)
    assert sender.stats(address)["lost"] + sender.stats(address)["copied"] == 0


def _cut(lab, scheme, *flags):
    near, far = lab.hosts(2)
    near.throttle("400mbit")
    address = f"{scheme}://{far.ip()}:7500"
    sender, receiver = near.start("sender", *flags), far.start("receiver", *flags)
    _link(receiver, sender, address)
    receiver.tell("expect", address, 0, 400, 60000)
    sender.tell("send", address, 0, 400, 60000)
    eventually(lambda: near.bytes_sent() > MIB)
    for host in (near, far):
        host.drop("iifname rail0")
    # Each side has noticed once it has had three times its silence, and the caller is trying anew.
    time.sleep(1.2)
    assert far.dropped() > 0
    for host in (near, far):
        host.mend()
    sender.finished()
    receiver.finished()
    _end(sender, receiver, address)


def a_cut_loses_and_repeats_nothing(lab):
    _cut(lab, "tcp")


def a_cut_loses_and_repeats_nothing_under_tls(lab):
    _cut(lab, "tcp", "encrypt")


def a_cut_loses_and_repeats_nothing_over_ucx(lab):
    _cut(lab, "ucx")


def five_percent_loss_loses_nothing(lab):
    near, far = lab.hosts(2)
    for host in (near, far):
        host.run("ip link set rail0 gso_max_segs 1")
        host.drop("meta l4proto tcp numgen inc mod 20 == 7")
    address = f"tcp://{far.ip()}:7500"
    sender, receiver = (near.start("sender", heartbeat_ms=500),
                        far.start("receiver", heartbeat_ms=500))
    _link(receiver, sender, address)
    _stream(sender, [receiver], address, 0, 5000, 64)
    _stream(sender, [receiver], address, 5000, 3, MIB)
    assert far.dropped() > 100
    _end(sender, receiver, address)


def unequal_rails_add_up_and_outlast_a_dead_one(lab):
    near, far = lab.hosts(2, rails=2)
    near.throttle("400mbit", 0)
    near.throttle("100mbit", 1)
    address = f"tcp://{far.ip(0)}:7500,{far.ip(1)}:7500"
    sender, receiver = near.start("sender"), far.start("receiver")
    _link(receiver, sender, address)
    _stream(sender, [receiver], address, 0, 24, MIB)
    assert near.bytes_sent(0) > near.bytes_sent(1) > MIB

    receiver.tell("expect", address, 24, 1, 12 * MIB)
    sender.do("send", address, 24, 1, 12 * MIB)
    for host in (near, far):
        host.drop("iifname rail0")
    receiver.finished()
    _stream(sender, [receiver], address, 25, 2, MIB)

    for host in (near, far):
        host.mend()
    frame, before = 27, near.bytes_sent(0)
    while near.bytes_sent(0) < before + 4 * MIB:
        _stream(sender, [receiver], address, frame, 2, MIB)
        frame += 2
    _end(sender, receiver, address)


def _killed_sender(lab, scheme):
    near, far = lab.hosts(2)
    near.throttle("100mbit")
    address = f"{scheme}://{far.ip()}:7500"
    sender, receiver = near.start("doomed"), far.start("receiver")
    _link(receiver, sender, address)
    _stream(sender, [receiver], address, 0, 3, 1000)
    sender.do("send", address, 3, 1, 100 * MIB)
    eventually(lambda: near.bytes_sent() > MIB)
    if scheme == "tcp":
        sender.do("fork")
    sender.kill()
    answer = receiver.ask("next", address)
    assert answer.startswith("peer lost") and "'doomed'" in answer, answer

    sender = near.start("doomed")
    sender.do("push", address)
    _stream(sender, [receiver], address, 0, 3, 1000)
    _end(sender, receiver, address)


def a_killed_sender_leaves_no_torn_message_and_its_child_does_not_hide_it(lab):
    _killed_sender(lab, "tcp")


def a_killed_sender_leaves_no_torn_message_over_ucx(lab):
    _killed_sender(lab, "ucx")


def a_killed_receivers_messages_are_counted_and_its_successor_is_met(lab):
    near, far = lab.hosts(2)
    for listener in (far, near):
        address = f"tcp://{listener.ip()}:7500"
        sender, receiver = near.start("sender"), far.start("receiver")
        _link(receiver, sender, address)
        _stream(sender, [receiver], address, 0, 2, MIB)
        eventually(lambda: sender.stats(address)["queued"] == 0)
        receiver.pause()
        sender.do("send", address, 2, 1, 1000)
        receiver.kill()
        eventually(lambda: sender.stats(address)["receivers"] == 0)
        assert sender.stats(address)["lost"] == 1
        eventually(lambda: sender.stats(address)["allocated"] == 0)
        receiver = far.start("receiver")
        receiver.do("pull", address)
        _stream(sender, [receiver], address, 3, 2, MIB)


def a_paused_peer_is_not_a_dead_one(lab):
    near, far = lab.hosts(2)
    address = f"tcp://{far.ip()}:7500"
    sender, receiver = (near.start("sender", heartbeat_ms=20),
                        far.start("receiver", heartbeat_ms=20))
    _link(receiver, sender, address)
    for first, paused in ((0, receiver), (10, sender)):
        if paused is sender:
            sender.do("send", address, first, 10, MIB)
        paused.pause()
        if paused is receiver:
            sender.do("send", address, first, 10, MIB)
        time.sleep(0.6)  # Thirty heartbeats, which is past every allowance for a hang-up.
        paused.resume()
        receiver.do("expect", address, first, 10, MIB)
    _end(sender, receiver, address)


def a_sender_that_exits_at_once_still_delivers(lab):
    near, far = lab.hosts(2)
    near.throttle("400mbit")
    address = f"tcp://{far.ip()}:7500"
    sender, receiver = near.start("sender"), far.start("receiver")
    _link(receiver, sender, address)
    sender.do("send", address, 0, 10, MIB)
    sender.exit()
    receiver.do("expect", address, 0, 10, MIB)
    assert receiver.ask("next", address) == "end of stream"


def a_worker_that_exits_leaves_its_queue_to_another(lab):
    near, far, third = lab.hosts(3)
    address = f"tcp://{near.ip()}:7500"
    sender, leaving, staying = near.start("sender"), far.start("leaving"), third.start("staying")
    _link(leaving, sender, address)
    sender.do("send", address, 0, 10, 100000)
    leaving.do("expect", address, 0, 3, 100000)
    leaving.exit()
    staying.do("pull", address)
    staying.do("expect", address, 3, 7, 100000)
    _end(sender, staying, address)


def a_wrong_key_is_refused_and_disturbs_nobody(lab):
    near, far = lab.hosts(2)
    address = f"tcp://{far.ip()}:7500"
    receiver, stranger = far.start("receiver"), near.start("stranger", key="other-key")
    receiver.do("pull", address)
    stranger.do("push", address)
    answer = stranger.ask("send", address, 99, 1, 8)
    assert answer.startswith("refused") and "key is not the same" in answer, answer
    sender = near.start("sender")
    sender.do("push", address)
    _stream(sender, [receiver], address, 0, 3, 8)


def a_message_of_five_gibibytes_crosses(lab):
    near, far = lab.hosts(2)
    address = f"tcp://{far.ip()}:7500"
    sender, receiver = (host.start("large", "heap", memory=6144 * MIB, heartbeat_ms=500)
                        for host in (near, far))
    _link(receiver, sender, address)
    _stream(sender, [receiver], address, 0, 1, 5120 * MIB)
    _end(sender, receiver, address)


def ipv6_works_and_so_do_ends_away_from_the_address(lab):
    first, second, third = lab.hosts(3)
    address = "tcp://[fd00::1]:7500/data"
    host, sender, receiver = first.start("host"), second.start("sender"), third.start("receiver")
    host.do("push", address)
    _link(receiver, sender, address)
    _stream(host, [receiver], address, 0, 2, MIB)
    host.kill()
    assert receiver.ask("next", address).startswith("peer lost")
    _stream(sender, [receiver], address, 2, 8, MIB)
    assert first.bytes_sent() < 3 * MIB


def an_address_that_every_host_has_is_passed_over(lab):
    near, far = lab.hosts(2)
    for host in (near, far):
        host.run("ip link add docker0 up type bridge")
        host.run("ip address add 172.17.0.1/16 dev docker0")
    lab.name_hosts(f"172.17.0.1 builder\n{far.ip()} builder\n")
    # What answers at the sender's own copy of that address is not the one that it wants.
    near.start("other", key="other-key").do("pull", "tcp://172.17.0.1:7500")
    address = "tcp://builder:7500"
    sender, receiver = near.start("sender"), far.start("receiver")
    _link(receiver, sender, address)
    _stream(sender, [receiver], address, 0, 3, 1000)
    assert "cannot find the host 'nobody'" in sender.ask("push", "tcp://nobody:7500")


def _publish_to_two_hosts(lab, **options):
    near, *far = lab.hosts(3)
    address = f"tcp://{near.ip()}:7500"
    publisher = near.start("publisher", **options)
    publisher.do("publish", address)
    subscribers = []
    for host in (far[0], far[1], far[0], far[1], far[0], far[0]):
        subscribers.append(host.start("subscriber", **options))
        subscribers[-1].do("subscribe", address)
        publisher.do("await", address, len(subscribers))
    _stream(publisher, subscribers, address, 0, 10, MIB)
    return near, address, publisher, subscribers


def a_publication_crosses_to_each_host_once(lab):
    # A subscriber that misses two heartbeats gets a copy of its own.
    near, *_ = _publish_to_two_hosts(lab, heartbeat_ms=10_000)
    assert near.bytes_sent() < 30 * MIB


def a_shared_publication_goes_on_whoever_dies_or_pauses(lab):
    _, address, publisher, subscribers = _publish_to_two_hosts(lab)
    # The last to join on a host is the one that carries for the others.
    subscribers[-1].pause()
    _stream(publisher, subscribers[:-1], address, 10, 3, MIB)
    subscribers[-2].pause()
    publisher.do("send", address, 13, 3, MIB)
    subscribers.pop(-2).kill()
    subscribers[-1].resume()
    subscribers[-1].do("expect", address, 10, 3, MIB)
    for subscriber in subscribers:
        subscriber.do("expect", address, 13, 3, MIB)


if __name__ == "__main__":
    laboratory.enter()
    laboratory.Lab(sys.argv[1]).play(globals()[sys.argv[2]])
