"""A run that is being watched. It is in the lab, so nothing here can reach another network."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "cluster_lab"))

import cluster  # noqa: E402
from lab import eventually, run  # noqa: E402, F401
from runs import BY_FRAME, SURE, by_name, channel, device, report, words, write  # noqa: E402, F401

ENDLESS = "frames = 1000000000; sources = 1; size = '16KiB'; "
NARROW = "window = '64KiB'"


def sink(name="store", keys=""):
    return device(name, "file-sink", "path = '/dev/null'; overwrite = true; " + keys)


def chain(*names, keys=NARROW):
    return "".join(channel(sender, receiver, keys) for sender, receiver in zip(names, names[1:]))


def publish(sender, receiver, *keys):
    return channel(sender, receiver, "pattern = 'publish'", NARROW, *keys)


def channels(listing):
    """By the names of their two devices."""
    return {(entry["from"].split(".")[0], entry["to"].split(".")[0]): entry
            for entry in listing["channels"]}


class Run:
    """Of t.toml: on the head node, or across those hosts."""

    def __init__(self, lab, *flags, hosts=()):
        self.lab = lab
        self.prefix = ["/run/lab/on-host", hosts[0].name] if hosts else []
        if hosts:
            self.jobs = lab.by_hand(words(lab, "--join=host1:7500", f"--hosts={len(hosts)}",
                                          "--rank={rank}", *flags), hosts)
        else:
            self.jobs = [lab.start(words(lab, *flags))]
        self.job = self.jobs[0]

    def call(self, *arguments):
        return subprocess.run([*self.prefix, self.lab.tailrace, *arguments, "--domain=test"],
                              capture_output=True, text=True, check=False)

    def ctl(self, *arguments):
        assert self.call("ctl", *arguments).returncode == 0

    def until(self, condition):
        """Gives the first status that passes. The watchdog ends a wait that never comes true."""
        status = None
        try:
            while True:
                assert self.job.running(), self.job
                answer = self.call("status", "--json")
                if answer.returncode == 0 and condition(status := json.loads(answer.stdout)):
                    return status
                time.sleep(0.2)
        except BaseException:
            print("the last status:", json.dumps(status), file=sys.stderr)
            raise

    def started(self):
        return self.until(lambda status: all(each["state"] in ("running", "paused")
                                             for each in status["devices"]))

    def port(self):
        self.job.await_text("the page is at")
        return int(re.search(r"the page is at http://.*:(\d+)/", self.job.errors())[1])

    def end(self, drain=True):
        self.ctl("stop", *([] if drain else ["--now"]))
        assert [job.wait() for job in self.jobs] == [0 if drain else 1] * len(self.jobs)
        return report()


def main(scenarios):
    def play(lab):
        run("ip link set lo up")
        os.environ["TAILRACE_DIR"] = "/run/head"
        scenarios[sys.argv[1]](lab)

    cluster.main({sys.argv[1]: play})
