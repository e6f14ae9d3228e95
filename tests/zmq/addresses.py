"""The library's zmq+ addresses. Each function whose name has no leading underscore is a test."""

import os
import select
import subprocess
from pathlib import Path
from socket import AF_UNIX
from socket import socket as raw_socket

import peers
from peers import MESSAGES, facing, place, receive, send, ways


class _End:
    """A process of end.cpp. It must end well, which under a sanitizer says much."""

    def __init__(self, lab, kind=None, endpoint=None, *settings, memory=1 << 30):
        self.process = subprocess.Popen([lab.end, str(memory)], stdin=subprocess.PIPE,
                                        stdout=subprocess.PIPE, text=True)
        if kind:
            self.ok("open", kind, f"zmq+{endpoint}?" + "&".join(settings))

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.process.kill() if failure else self.process.stdin.close()
        assert self.process.wait() == 0 or failure

    def begin(self, *words):
        print(*("x" + word.hex() if isinstance(word, bytes) else word for word in words),
              file=self.process.stdin, flush=True)

    def answered(self):
        return bool(select.select([self.process.stdout], [], [], 0)[0])

    def answer(self):
        return self.process.stdout.readline().rstrip("\n")

    def call(self, *words):
        self.begin(*words)
        return self.answer()

    def ok(self, *words):
        status, *rest = self.call(*words).split()
        assert status == "ok", (words[0], status, rest)
        return [bytes.fromhex(word[1:]) if word[0] == "x" else word for word in rest]

    def await_subscribers(self, *sockets):
        """A socket that has bound subscribes to a new peer only while it is being called."""
        self.begin("wait", len(sockets))
        while not self.answered():
            for socket in sockets:
                socket.poll(1)
        assert self.answer() == "ok"

    def send(self, messages):
        for message in messages:
            self.ok("send", *message)

    def receive(self, count):
        return [self.ok("receive") for _ in range(count)]


def push_reaches_a_pull_socket(lab):
    for endpoint, method in ways():
        with facing("pull", endpoint, method) as peer:
            with _End(lab, "push", endpoint, method) as end:
                end.send(MESSAGES)
                end.ok("close")
                assert end.ok("copied") == ["0"]
            assert receive(peer, len(MESSAGES)) == MESSAGES


def pull_hears_a_push_socket(lab):
    for endpoint, method in ways():
        with facing("push", endpoint, method) as peer, \
                _End(lab, "pull", endpoint, method, "source=7") as end:
            send(peer, MESSAGES + [[b"a", b"b"]])
            assert end.receive(len(MESSAGES)) == MESSAGES
            assert end.ok("headers") == ["7/5/0", "7/5/1."]
            assert end.ok("copied") == ["70000"]


def publish_reaches_sub_sockets(lab):
    for endpoint, method in ways():
        other = place()
        with facing("sub", endpoint, method) as peer, \
                facing("sub", other, "connect") as second, \
                _End(lab, "publish", endpoint, method, "connect=" + other) as end:
            end.await_subscribers(peer, second)
            end.send(MESSAGES)
            assert receive(peer, len(MESSAGES)) == receive(second, len(MESSAGES)) == MESSAGES


def subscribe_hears_a_pub_socket(lab):
    for endpoint, method in ways():
        with facing("pub", endpoint, method, sndhwm=0) as peer, \
                _End(lab, "subscribe", endpoint, method) as end:
            end.begin("receive")
            peers.publish_until(peer, end.answered)
            assert end.answer() == "ok x" + b"probe".hex()
            send(peer, [[b"start"]] + MESSAGES)
            while end.ok("receive") != [b"start"]:
                pass
            assert end.receive(len(MESSAGES)) == MESSAGES


def topics_select_both_ways(lab):
    messages = [[b"its", b"1"], [b"tpc", b"2"], [b"a&b\0", b"3"], [b"its/0", b"4"]]
    endpoint = place()
    with facing("xpub", endpoint, "connect") as peer, \
            _End(lab, "subscribe", endpoint, "subscribe=its", "subscribe=a%26b%00") as end:
        assert {peer.recv(), peer.recv()} == {b"\1its", b"\1a&b\0"}
        send(peer, messages)
        assert end.receive(3) == [messages[0], *messages[2:]]
    with facing("xsub", endpoint := place(), "connect") as peer, \
            _End(lab, "publish", endpoint) as end:
        peer.send(b"\1its")
        end.await_subscribers(peer)
        end.send(messages)
        assert receive(peer, 2) == [messages[0], messages[3]]


def a_requester_asks_rep_router_and_dealer_sockets(lab):
    for (endpoint, method), kind in zip(ways(), ("rep", "rep", "router", "dealer")):
        with facing(kind, endpoint, method) as peer, \
                _End(lab, "requester", endpoint, method) as end:
            for message in MESSAGES:
                end.ok("ask", *message)
                frames = peer.recv_multipart()
                envelope = {"rep": 0, "dealer": 2, "router": 3}[kind]
                assert frames[envelope:] == message
                peer.send_multipart(frames[:envelope] + message[::-1])
                assert end.ok("await") == message[::-1]


def a_router_may_answer_in_any_order(lab):
    with facing("router", endpoint := place(), "connect") as peer, \
            _End(lab, "requester", endpoint, "identity=me") as end:
        for word in (b"first", b"second"):
            end.ok("ask", word)
        requests = receive(peer, 2)
        assert [request[0] for request in requests] == [b"me", b"me"]
        send(peer, [[b"me", b"no envelope"], requests[1], requests[1], requests[0]])
        assert [end.ok("await"), end.ok("await")] == [[b"first"], [b"second"]]


def a_router_that_expects_a_bare_envelope_gets_one(lab):
    for style, envelope in (("plain", [b""]), ("none", [])):
        with facing("router", endpoint := place(), "connect") as peer, \
                _End(lab, "requester", endpoint, "identity=me", "envelope=" + style) as end:
            end.ok("ask", b"question")
            assert peer.recv_multipart() == [b"me", *envelope, b"question"]
            peer.send_multipart([b"me", *envelope, b"answer"])
            assert end.ok("await") == [b"answer"]


def a_request_fails_when_its_only_server_goes(lab):
    endpoint = place()
    with _End(lab, "requester", endpoint, "bind") as end:
        with facing("rep", endpoint, "bind") as peer:
            end.ok("ask", b"unanswered")
            peer.recv()
        assert end.call("await").startswith("peer")
        with facing("rep", endpoint, "bind") as peer:
            end.ok("ask", b"again")
            peer.send(peer.recv() + b"!")
            assert end.ok("await") == [b"again!"]


def a_replier_serves_req_and_dealer_sockets(lab):
    for (endpoint, method), kind in zip(ways(), ("req", "req", "dealer", "dealer")):
        envelope = [b"tag", b""] if kind == "dealer" else []
        with facing(kind, endpoint, method) as peer, _End(lab, "replier", endpoint, method) as end:
            for message in MESSAGES:
                peer.send_multipart(envelope + message)
                assert end.ok("take") == message
                end.ok("reply", *message[::-1])
                assert peer.recv_multipart() == envelope + message[::-1]


def each_client_gets_its_own_answer_or_refusal(lab):
    endpoint = place()
    with _End(lab, "replier", endpoint, "bind") as end, facing("req", endpoint, "bind") as first, \
            facing("dealer", endpoint, "bind") as second:
        for peer in (first, second):
            peer.send(b"question")
            assert end.ok("take") == [b"question"]
        end.ok("reply", b"answer")
        end.ok("refuse", "busy")
        assert second.recv_multipart() == [b"answer"]
        refusal = first.recv_multipart()
        assert refusal[0] == b"" and refusal[1].endswith(b"busy"), refusal


def a_pair_talks_to_pair_and_dealer_sockets(lab):
    for (endpoint, method), kind in zip(ways() + ways(), ["pair"] * 4 + ["dealer"] * 4):
        with facing(kind, endpoint, method) as peer, \
                _End(lab, "pair", endpoint, method, "socket=" + kind) as end:
            send(peer, MESSAGES)
            assert end.receive(len(MESSAGES)) == MESSAGES
            end.send(MESSAGES)
            assert receive(peer, len(MESSAGES)) == MESSAGES


def a_pair_that_is_a_router_names_its_peers(lab):
    endpoint = place()
    with _End(lab, "pair", endpoint, "bind", "socket=router") as end, \
            facing("dealer", endpoint, "bind", identity=b"ann") as ann, \
            facing("dealer", endpoint, "bind", identity=b"bob") as bob:
        for peer in (ann, bob):
            peer.send(b"hello")
            assert end.ok("receive") == [peer.identity, b"hello"]
        end.send([[b"nobody", b"0"], [b"bob", b"1"], [b"ann", b"2", b""]])
        assert (bob.recv_multipart(), ann.recv_multipart()) == ([b"1"], [b"2", b""])
        peers.live.eventually(lambda: end.ok("undelivered") == ["1"])


def a_slow_peer_holds_the_sender_back_and_misses_nothing(lab):
    for call, kind in (("push", "pull"), ("publish", "sub")):
        endpoint = place()
        with _End(lab, call, endpoint, "bind") as end, \
                facing(kind, endpoint, "bind", rcvhwm=1, rcvbuf=65536) as peer:
            end.ok("wait", 1)
            count = int(end.ok("fill", 1 << 20)[0])
            assert 16 <= count <= 64
            end.begin("close")
            assert [peer.recv()[0] for _ in range(count)] == list(range(count))
            assert end.answer() == "ok"


def a_receiver_outlives_its_peers_and_a_small_pool_loses_nothing(lab):
    endpoint = place()
    with _End(lab, "pull", endpoint, "bind", memory=256 << 10) as end:
        for _ in range(2):
            messages = [[bytes([number]) * 40_000] for number in range(12)]
            with facing("push", endpoint, "bind") as peer:
                send(peer, messages)
                assert end.receive(len(messages)) == messages


def a_peer_that_is_called_by_name_may_restart(lab):
    endpoint = place()
    host, port = endpoint[len("tcp://"):].split(":")
    # The resolver knows the address as one number too, and libzmq's events then spell it anew.
    name = int.from_bytes(bytes(map(int, host.split("."))), "big")
    with _End(lab, "pull", f"tcp://{name}:{port}") as end:
        for life in (b"first", b"second"):
            with peers.zmq.Context() as context, context.socket(peers.zmq.PUSH) as peer:
                peer.bind(endpoint)
                peer.send(life)
                assert end.ok("receive") == [life]
                if life == b"second":
                    end.begin("receive")
                    # Long enough for a wrong complaint. It cannot make a right answer fail.
                    assert not select.select([end.process.stdout], [], [], 0.8)[0], end.answer()
                    peer.send(b"")
                    assert end.answer() == "ok x"


def a_req_sender_closes_though_one_server_left_without_answering(lab):
    one, two = place(), place()
    with _End(lab, "push", one, "socket=req", "connect=" + two) as end, \
            facing("rep", two, "connect") as stays:
        with facing("rep", one, "connect") as leaves:
            end.ok("wait", 2)
            end.send([[b"question"]] * 2)
            stays.send(stays.recv())
            leaves.recv()
        end.ok("close")


def a_message_over_the_pool_is_refused_by_itself(lab):
    with facing("push", endpoint := place(), "connect") as peer, \
            _End(lab, "pull", endpoint, memory=1 << 20) as end:
        peer.send(bytes(2 << 20))
        complaint = end.call("receive")
        assert complaint.startswith("too") and "`memory`" in complaint, complaint
        peer.send(b"next")
        assert end.ok("receive") == [b"next"]


def a_peer_of_the_wrong_type_is_named(lab):
    with facing("pub", endpoint := place(), "connect"), _End(lab, "pull", endpoint) as end:
        assert "is no ZeroMQ PUSH socket" in end.call("receive")
        end.ok("open", "pair", "zmq+" + endpoint)
        assert "is no ZeroMQ PAIR socket" in end.call("send", b"first")
        assert "is no ZeroMQ PAIR socket" in end.call("receive")


def a_peer_that_is_refused_while_the_channel_is_opening_is_named(lab):
    """About one handshake in a hundred is over before the opening thread has run again."""
    with facing("pub", endpoint := place("ipc"), "connect"), _End(lab) as end:
        for _ in range(300):
            end.ok("open", "pull", "zmq+" + endpoint)
            assert "is no ZeroMQ PUSH socket" in end.call("receive")


def a_caller_that_hangs_up_in_mid_handshake_is_passed_over(lab):
    with _End(lab, "pull", endpoint := place("ipc"), "bind") as end:
        with raw_socket(AF_UNIX) as probe:
            probe.connect(endpoint.removeprefix("ipc://"))
            assert probe.recv(1) == b"\xff"
        with facing("push", endpoint, "bind") as peer:
            peer.send(b"data")
            assert end.ok("receive") == [b"data"]


def a_bad_address_is_explained(lab):
    taken, listened = place(), place("ipc")
    Path("file").write_text("precious")
    os.mkfifo("pipe")
    with _End(lab) as end, facing("pull", taken, "connect"), facing("pull", listened, "connect"):
        for call, address, complaint in (
                ("pull", "udp://127.0.0.1:1", "neither tcp://HOST:PORT nor ipc://PATH"),
                ("pull", "tcp://127.0.0.1", "a port from 1 to 65535"),
                ("pull", "tcp://127.0.0.1:70000", "a port from 1 to 65535"),
                ("pull", taken + "/name", "nothing after it"),
                ("pull", "tcp://*:5555?connect", "not connected to"),
                ("pull", "ipc://", "needs a path"),
                ("pull", "ipc://" + "n" * 108, "107 bytes"),
                ("pull", "ipc://a?bnid", "bind"),
                ("pull", "ipc://a?queue=0", "from 1 to"),
                ("pull", "ipc://a?identity=%0", "two hexadecimal digits"),
                ("pull", "ipc://a?socket=pub", "cannot use a pub socket"),
                ("pull", "ipc://a?subscribe=x", "only subscribe()"),
                ("push", "ipc://a?overflow=drop-newest", "only publish()"),
                ("by-frame", "ipc://a", "by frame"),
                ("pull", taken + "?bind", "in use"),
                ("pull", listened + "?bind", "in use"),
                ("pull", "ipc://no/folder?bind", "No such file"),
                ("pull", "ipc://pipe?bind", "is no socket"),
                ("pull", "ipc://file?bind", "is no socket")):
            answer = end.call("open", call, "zmq+" + address)
            assert answer.startswith("Error: ") and complaint in answer, answer
    assert Path("file").read_text() == "precious"


if __name__ == "__main__":
    peers.main(globals())
