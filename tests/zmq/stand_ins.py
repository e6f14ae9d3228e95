"""Devices with FairMQ's command line, between sockets that play its `zeromq` transport. Each
function whose name has no leading underscore is a test."""

import contextlib
import json
import signal
import subprocess
from pathlib import Path

import peers
from peers import MESSAGES, facing, live, place, receive, send


@contextlib.contextmanager
def _standing_in(*words, says="", status=0):
    """Leaving it drains the device."""
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = ""
            while not said.endswith(": running\n"):
                said += (line := process.stderr.readline())
                assert line, said
            yield process
            process.send_signal(signal.SIGTERM)
            said += process.stderr.read()
            assert process.wait() == status and says in said, said
        finally:
            process.kill()


def _option(name, kind, method, *addresses):
    return f"name={name},type={kind},method={method}" + "".join(
        ",address=" + address for address in addresses)


def _configure(*devices):
    Path("mq.json").write_text(json.dumps({"fairMQOptions": {"devices": devices}}, indent=1))


def a_stock_device_takes_its_place_in_a_real_chain(lab):
    near, far = place(), place()
    text = live.shared(lab, "fairmq/fairroot-pixel-merger2levels.json").read_text()
    Path("mq.json").write_text(text.replace("tcp://localhost:5565", near)
                               .replace("tcp://localhost:5570", far))
    with facing("push", near, "connect") as sampler, facing("pull", far, "connect") as merger, \
            _standing_in(lab.tailrace, "stand-in", "relay", "--id", "processor1_1", "--mq-config",
                         "mq.json", "--control", "static", "--severity", "info",
                         says="the req channel 'param' is left closed"):
        send(sampler, MESSAGES)
        assert receive(merger, len(MESSAGES)) == MESSAGES


def a_users_device_has_its_ports_and_options(lab):
    near, picked, rest = place("ipc"), place(), place()
    with _standing_in(lab.device, "split", "--id", "sorter", "--picks", "1", "3",
                      "--channel-port", "others=rest", "--channel-config",
                      _option("data", "pull", "bind", near),
                      _option("picked", "push", "bind", picked),
                      "--channel-config", _option("others", "push", "bind", rest),
                      says="sorter: 5 messages in, 5 out, 0 lost"), \
            facing("push", near, "bind") as sender, facing("pull", picked, "bind") as first, \
            facing("pull", rest, "bind") as second:
        send(sender, MESSAGES)
        assert (receive(first, 2), receive(second, 3)) == (MESSAGES[1::2], MESSAGES[::2])


def sockets_inherit_from_their_channel_and_are_a_builders_sources(lab):
    places, far = [place(), place("ipc")], place()
    _configure({"_comment": "no device"}, {"key": "builders", "channels": [
        {"name": "data-in", "type": "pull", "method": "bind", "rcvBufSize": "10",
         "sockets": [{"address": places[0]}, {"address": places[1], "method": "connect"}]},
        {"name": "data-out", "type": "push", "method": "connect", "transport": "zeromq",
         "address": far, "numSockets": "1"}]})
    with facing("push", places[0], "bind") as one, facing("push", places[1], "connect") as two, \
            facing("pull", far, "connect") as receiver, \
            _standing_in(lab.tailrace, "stand-in", "builder", "--id=builder7", "--timeout", "1h",
                         "--config-key", "builders", "--mq-config", "mq.json"):
        send(one, [[b"a0", b""], [b"a1"]])
        send(two, [[b"b0"], [b"b1"]])
        assert receive(receiver, 2) == [[b"a0", b"", b"b0"], [b"a1", b"b1"]]


def a_source_ends_by_itself_and_a_sink_records(lab):
    far = place()
    with facing("pull", far, "connect") as receiver, \
            _standing_in(lab.tailrace, "stand-in", "generator", "--id", "sampler", "--sources", "1",
                         "--frames", "50", "--size", "1KiB", "--channel-config",
                         _option("data", "push", "connect", far), says="50 out") as process:
        assert [len(message[0]) for message in receive(receiver, 50)] == [1024] * 50
        assert process.wait() == 0
    with facing("xpub", near := place(), "connect") as publisher, \
            _standing_in(lab.tailrace, "stand-in", "file-sink", "--id", "sink", "--path", "out.tlr",
                         "--channel-config", _option("data", "sub", "connect", near)):
        assert publisher.recv() == b"\1"
        send(publisher, [[b"head", b"body"]])
        live.eventually(lambda: b"body" in Path("out.tlr").read_bytes())
    assert [part.payload for part in live.parts()] == [b"head", b"body"]


def a_drain_with_no_receiver_says_what_it_lost(lab):
    with _standing_in(lab.tailrace, "stand-in", "relay", "--id", "relay", "--channel-port",
                      "ask=in", "--channel-config", _option("ask", "rep", "bind", near := place()),
                      _option("data", "push", "bind", place()), says="1 lost", status=1), \
            facing("req", near, "bind") as client:
        client.send(b"doomed")
        client.recv()


def shmem_and_other_mistakes_are_refused(lab):
    good = _option("in", "pull", "bind", place())
    _configure({"id": "merger", "channels": [{"name": "in", "type": "pull", "method": "bind"}]})
    remedy = "shmem transport, which only FairMQ can join; give it the transport zeromq"
    chain = live.shared(lab, "fairmq/datadistribution-discovery-flp-epn-chain.json")
    for words, complaint in (
            (f"--id stf_builder-0 --mq-config {chain}", remedy),
            (f"--id a --channel-config {good},transport=shmem", remedy),
            (f"--id a --transport shmem --channel-config {good}", remedy),
            (f"--channel-config {good}", "needs --id"),
            ("--id a", "--mq-config FILE or --channel-config"),
            ("--id a --mq-config none.json", "none.json"),
            ("--id merge --mq-config mq.json", "no device 'merge'"),
            ("--id merger --mq-config mq.json", "has no address"),
            (f"--id a --channel-config {good},adress=x", "unknown key 'adress'"),
            (f"--id a --channel-config {good} {good}", "twice"),
            (f"--id a --channel-config {good.replace('pull', 'pul')}", "unknown type 'pul'"),
            (f"--id a --channel-config {good.replace('type=pull,', '')}", "has no type"),
            (f"--id a --channel-config {good.replace('bind', 'x')}", "must be bind or connect"),
            (f"--id a --channel-config {good.replace('tcp', 'inproc')}", "neither tcp"),
            (f"--id a --channel-config {good.replace('in,type=pull', 'x,type=push')}",
             "no channel leads to the device"),
            (f"--id a --channel-config {good} --dellay 1ms", "unknown option '--dellay'"),
            (f"--id a --channel-config {good} --delay soon", "soon"),
            (f"--id a --channel-config {good} --channel-port in=side", "no input 'side'")):
        done = subprocess.run([lab.tailrace, "stand-in", "relay", *words.split()], text=True,
                              capture_output=True, check=False)
        assert done.returncode == 2 and complaint in done.stderr, (words, done.stderr)


if __name__ == "__main__":
    peers.main(globals())
