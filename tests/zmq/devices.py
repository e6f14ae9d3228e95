"""`zmq-source` and `zmq-sink`. Each function whose name has no leading underscore is a test."""

import os
import signal
import time

import peers
from peers import MESSAGES, facing, live, place, receive, send
from runs import SURE, by_name, channel, device, recorded, report, store, write


class _Running(live.Running):
    """For runs whose sources may start paused."""

    def __enter__(self):
        try:
            self.until(lambda now: all(each["state"] != "starting" for each in now["devices"]))
        except BaseException as failure:
            self.__exit__(failure)
            raise
        return self


def _bridge(source, sink):
    write(device("in", "zmq-source", source), device("out", "zmq-sink", sink),
          channel("in", "out"))


def _frames(path="out.tlr"):
    found = {}
    for part in live.parts(path):
        found.setdefault(part.frame, []).append(part.payload)
    return found


def messages_cross_a_topology_whole(lab):
    for (near, method), (far, _) in zip(peers.ways(), peers.ways()):
        _bridge(f"socket = 'pull'; {method} = '{near}'", f"socket = 'push'; {method} = '{far}'")
        with facing("push", near, method) as sender, facing("pull", far, method) as receiver, \
                _Running(lab, *(["--threads"] if method == "connect" else [])):
            send(sender, MESSAGES)
            assert receive(receiver, len(MESSAGES)) == MESSAGES
        assert report()["lost"] == 0
        assert [each["bytes_copied"] for each in report()["devices"]] == [70_000, 0]


def the_devices_face_every_other_socket(lab):
    for ours, theirs in (("pair", "pair"), ("dealer", "dealer"), ("dealer", "router")):
        near, far = place(), place()
        _bridge(*(f"socket = '{ours}'; bind = '{at}'; identity = 'me'" for at in (near, far)))
        name = [b"me"] if theirs == "router" else []
        with _Running(lab), facing(theirs, far, "bind") as receiver, \
                facing("pair" if ours == "pair" else "dealer", near, "bind") as sender:
            send(sender, MESSAGES)
            assert receive(receiver, len(MESSAGES)) == [name + each for each in MESSAGES]


def a_rep_source_acknowledges_and_a_req_sink_is_answered(lab):
    near, far = place(), place()
    _bridge(f"socket = 'rep'; bind = '{near}'", f"socket = 'req'; connect = '{far}'")
    with facing("req", near, "bind") as client, facing("rep", far, "connect") as server, \
            _Running(lab):
        for message in MESSAGES:
            client.send_multipart(message)
            assert client.recv_multipart() == [b""]
            assert server.recv_multipart() == message
            server.send(b"thanks")


def a_router_source_drops_the_identity_and_a_router_sink_takes_it_from_the_first_part(lab):
    near, far = place(), place()
    _bridge(f"socket = 'router'; bind = '{near}'", f"socket = 'router'; bind = '{far}'")
    with _Running(lab), facing("dealer", near, "bind") as sender, \
            facing("dealer", far, "bind", identity=b"ann") as receiver:
        send(sender, [[b"ann", *message] for message in MESSAGES])
        assert receive(receiver, len(MESSAGES)) == MESSAGES


def subscriptions_and_topics_are_kept(lab):
    near, far = place(), place()
    _bridge(f"socket = 'sub'; connect = '{near}'; subscribe = ['its']",
            f"socket = 'pub'; bind = '{far}'; topic = 'raw'; peers = 1")
    with facing("xpub", near, "connect") as publisher, _Running(lab) as run:
        assert publisher.recv() == b"\1its"
        send(publisher, [[b"tpc", b"0"], [b"its", b"1"]])
        run.until(lambda now: by_name(now)["out"]["messages_in"] == 1)
        with facing("sub", far, "bind") as late:
            assert late.recv_multipart() == [b"raw", b"its", b"1"]


def a_builder_joins_sources_by_their_count_of_messages(lab):
    places = [place(), place()]
    write(*(device(f"in{id}", "zmq-source", f"connect = '{at}'; source = {id + 4}; messages = 9")
            + channel(f"in{id}", "builder") for id, at in enumerate(places)),
          device("builder", "builder", "timeout = '1h'"), store(), channel("builder", "store"))
    with facing("push", places[0], "connect") as one, facing("push", places[1], "connect") as two, \
            _Running(lab, "--paused") as run:
        for peer in (one, two):
            send(peer, [[b"head", bytes(100)]] * 9)
        run.ask("ctl", "resume")
        run.process.wait()
    assert [(each["frame"], each["complete"], each["sources"], each["bytes"])
            for each in recorded(lab)] == [(frame, True, [4, 5], 208) for frame in range(9)]


def a_run_ends_only_when_its_sink_has_sent_everything(lab):
    write(device("in", "generator", "sources = 1; frames = 300; size = '128KiB'"),
          device("out", "zmq-sink", f"bind = '{(far := place())}'"), channel("in", "out"))
    with _Running(lab) as run, facing("pull", far, "bind", rcvhwm=1) as receiver:
        assert len({message[0] for message in receive(receiver, 300)}) == 300
        assert run.process.wait() == 0


def a_drain_takes_what_was_sent_and_ends_though_a_peer_never_pauses(lab):
    live.pipeline("zmq-source", f"bind = '{(near := place())}'")
    messages = [[b"%d" % number] for number in range(1500)]
    with _Running(lab, "--paused"), peers.zmq.Context() as flushed, \
            flushed.socket(peers.zmq.PUSH) as sender:
        sender.connect(near)
        send(sender, messages)
    assert list(_frames().values()) == messages

    with _Running(lab) as run, facing("push", near, "bind") as sender:
        sender.send(b"first")
        run.stored(1)
        run.process.send_signal(signal.SIGINT)
        while run.process.poll() is None:
            if sender.poll(1, peers.zmq.POLLOUT):
                sender.send(b"more")
            time.sleep(0.0002)  # Only to spare the processor.


def what_no_peer_takes_is_reported_as_lost(lab):
    write(device("in", "generator", "sources = 1; frames = 3"),
          device("out", "zmq-sink", f"bind = '{place()}'"), channel("in", "out"))
    with _Running(lab, status=1) as run:
        run.until(lambda now: by_name(now)["in"]["messages_out"] == 3)
    assert report()["lost"] == 3


def each_numbered_run_counts_from_zero_and_keeps_the_sockets(lab):
    near, far = place(), place()
    write(device("in", "zmq-source", f"bind = '{near}'; restart = 'on-failure'; messages = 5"),
          device("out", "zmq-sink", f"connect = '{far}'"),
          device("store", "file-sink", "path = 'run{run}.tlr'"),
          f"[[channel]]\nfrom = 'in'\nto = ['store', 'out']\npattern = 'publish'\n{SURE}\n")
    with facing("pull", far, "connect") as receiver, _Running(lab) as run:
        def cross(sender, *texts):
            send(sender, [[text] for text in texts])
            assert receive(receiver, len(texts)) == [[text] for text in texts]

        with facing("push", near, "bind") as sender:
            run.ctl("start")
            cross(sender, b"a", b"b", b"c")
            run.ctl("stop")
            sender.send(b"between")
            run.ctl("start")
            assert receiver.recv() == b"between"
            cross(sender, b"d")
        run.stored(5)
        os.kill(run.device("in")["pid"], signal.SIGKILL)
        run.until(lambda now: [by_name(now)["in"][key] for key in ("restarts", "state")]
                  == [1, "running"])
        with facing("push", near, "bind") as sender:
            cross(sender, b"e", b"f")
        run.ctl("stop")
        # The source may have died before it heard that its last messages were safe.
        run.expected = None
    assert _frames("run1.tlr") == {0: [b"a"], 1: [b"b"], 2: [b"c"]}
    assert _frames("run2.tlr") == {0: [b"between"], 1: [b"d"], 2: [b"e"], 3: [b"f"]}


def a_subscriber_hears_nothing_between_runs(lab):
    write(device("in", "zmq-source", f"socket = 'sub'; connect = '{(near := place())}'"),
          device("store", "file-sink", "path = 'run{run}.tlr'"), channel("in", "store"))
    with facing("pub", near, "connect") as publisher, _Running(lab) as run:
        for number in (1, 2):
            publisher.send(b"between")
            before = run.device("store")["messages_in"]
            run.ctl("start")
            peers.publish_until(publisher, lambda: run.device("store")["messages_in"] > before)
            run.ctl("stop")
            frames = _frames(f"run{number}.tlr")
            assert frames and frames == {frame: [b"probe"] for frame in range(len(frames))}


def bad_keys_are_explained(lab):
    bound = "bind = 'tcp://127.0.0.1:5555'; "
    for keys, complaint in (
            ("", "give it or `connect` an address"),
            ("connect = '127.0.0.1:5555'", "neither tcp://HOST:PORT nor ipc://PATH"),
            ("connect = 'tcp://*:5555'", "not connected to"),
            (bound + "socket = 'push'", "pull"),
            (bound + "subscribe = 'its'", 'only socket = "sub"'),
            (bound + "replicas = 2", "have them connect"),
            (bound + "queue = 2000000", "from 1 to 1000000"),
            (bound + "socket = 'pair'; connect = 'ipc://a'", "a pair has one peer")):
        live.refused(lab, "zmq-source", keys, complaint)
    with facing("pull", taken := place(), "connect"):
        live.pipeline("zmq-source", f"bind = '{taken}'")
        assert f"cannot bind {taken}: Address already in use" in live.run(lab, status=1)


if __name__ == "__main__":
    peers.main(globals())
