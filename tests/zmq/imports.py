"""`tailrace import`. Each function whose name has no leading underscore is a test."""

import json
import re
import subprocess
import tomllib
from pathlib import Path

from peers import live
from runs import recorded


def _import(lab, path, status=0):
    done = subprocess.run([lab.tailrace, "import", path], capture_output=True, text=True,
                          check=False)
    assert done.returncode == status, done.stderr
    return done


def _arrows(topology):
    return {(each["from"], each["to"]) for each in tomllib.loads(topology).get("channel", [])}


def _real(lab, name, count):
    path = live.shared(lab, "fairmq/" + name)
    done = _import(lab, path)
    ids = [each["id"] for each in json.loads(path.read_text())["fairMQOptions"]["devices"]]
    assert list(tomllib.loads(done.stdout)["device"]) == ids and len(ids) == count
    return _arrows(done.stdout), done.stderr


def _made(lab, **devices):
    """Each device is a list of "name type method address"."""
    Path("mq.json").write_text(json.dumps({"fairMQOptions": {"devices": [
        {"id": name, "channels": [dict(zip(("name", "type", "method", "address"), each.split()))
                                  for each in channels]} for name, channels in devices.items()]}}))
    return _import(lab, "mq.json")


def the_o2_simulation_has_3_devices(lab):
    arrows, warnings = _real(lab, "aliceo2-o2simtopology.json", 3)
    assert arrows == {("worker", "hitmerger")}
    assert re.findall(r"json:\d+: warning: channel 'primary-get' of '(.*?)' is left out",
                      warnings) == ["worker", "primary-server", "hitmerger"]


def the_data_distribution_chain_has_12_devices(lab):
    arrows, warnings = _real(lab, "datadistribution-discovery-flp-epn-chain.json", 12)
    assert arrows == {(f"{sender}-{number}", f"{receiver}-{number}") for number in range(3)
                      for sender, receiver in (("readout", "stf_builder"),
                                               ("stf_builder", "stf_sender"))}
    assert warnings.count("shmem transport, and becomes a local channel") == 6
    assert warnings.count("is left out: nothing in this file") == 6


def the_pixel_chain_has_15_devices(lab):
    arrows, warnings = _real(lab, "fairroot-pixel-merger2levels.json", 15)
    stages = [(f"sampler{row}", f"processor{row}_{column}", "merger1")
              for row in (1, 2, 3) for column in (1, 2)]
    stages += [("merger1", f"processor4_{column}", "sink1") for column in (1, 2, 3)]
    assert {(sender.split(".")[0], receiver) for sender, receiver in arrows} == {
        stage[at:at + 2] for stage in stages for at in (0, 1)}
    assert warnings.count("Open a Requester") == 9 and warnings.count("Open a Replier") == 1


def a_topology_runs_once_its_programs_are_filled_in(lab):
    done = _made(lab, sampler=["data push bind tcp://*:1"],
                 relay=["in pull connect tcp://localhost:1", "out pub bind ipc://@two"],
                 store=["data sub connect ipc://@two"], spy=["data sub connect ipc://@two"])
    assert done.stderr == ""
    text = done.stdout
    for name, keys in (("sampler", "type = 'generator'\nsources = 1\nframes = 5"),
                       ("relay", "type = 'relay'"),
                       ("store", "type = 'file-sink'\npath = 'out.tlr'"),
                       ("spy", "type = 'file-sink'\npath = 'spy.tlr'")):
        text = text.replace(f'command = ["./{name}"]', keys)
    Path("t.toml").write_text(text)
    live.run(lab)
    assert len(recorded(lab)) == len(recorded(lab, "spy.tlr")) == 5


def what_a_topology_cannot_say_is_warned_of(lab):
    done = _made(lab, **{
        "a.b\"\n": ["out push bind ipc://1", "back pull bind ipc://2", "talk pair bind ipc://3"],
        "c": ["in pull connect ipc://1", "back push connect ipc://2", "odd sub connect ipc://1"]})
    assert _arrows(done.stdout) == {("a_b__", "c")}
    for warning in ("is renamed 'a_b__'", "closes a cycle", "a pair does not", "cannot talk to"):
        assert warning in done.stderr and warning in done.stdout, done.stderr


def sockets_that_become_one_are_warned_of_unless_they_are_clones(lab):
    def warnings(**devices):
        Path("mq.json").write_text(json.dumps({"fairMQOptions": {"devices": [
            {"id": name, "channels": [{"name": "data", **keys}]}
            for name, keys in devices.items()]}}))
        return _import(lab, "mq.json").stderr

    def sockets(kind, method, *places):
        return {"type": kind, "method": method,
                "sockets": [{"address": f"ipc://{place}"} for place in places]}

    assert "publishes on several sockets" in warnings(
        a=sockets("pub", "bind", 1, 2), b=sockets("sub", "connect", 1),
        c=sockets("sub", "connect", 2))
    assert "has parallel ways to channel 'data' of 'b'" in warnings(
        a=sockets("push", "bind", 1, 2), b=sockets("pull", "connect", 1, 2))
    clones = {"address": "ipc://1", "numSockets": 4096}
    assert warnings(a={"type": "pub", "method": "bind", **clones},
                    b={"type": "sub", "method": "connect", **clones}) == ""


def a_bad_file_is_explained(lab):
    devices = '{"fairMQOptions": {"devices":\n%s}}'
    for text, complaint in (
            ("", "mq.json:1:"),
            ('{\n\n"fairMQOptions": {,}}', "mq.json:3:"),
            ("[" * 100_000, "mq.json:1:"),
            ('{"devices": []}', "this is not FairMQ's"),
            (devices % "[]", 'has no "devices"'),
            (devices % "7", 'mq.json:2: "devices" must be a list'),
            (devices % '[{"channels": []}]', 'neither an "id" nor a "key"'),
            (devices % '[{"id": "a", "channels": [{}]}]', "has no name"),
            (devices % '[{"id": "a", "channels": [{"name": "x", "numSockets": -1}]}]',
             "numSockets")):
        Path("mq.json").write_text(text)
        done = _import(lab, "mq.json", 2)
        assert complaint in done.stderr and done.stdout == "", (text[:80], done.stderr)
    assert "none.json" in _import(lab, "none.json", 2).stderr


if __name__ == "__main__":
    live.main(globals())
