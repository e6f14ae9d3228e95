#!/usr/bin/python3
"""Kills and pauses the devices of generator -> builder -> relay -> sink at random, at full rate.

After each round, every frame must be in the recording once and intact. Rounds take turns: one
builds frames from several generators and is disturbed from start-up to the end of the stream; the
next has one endless source, and must afterwards hold the memory and descriptors that it held
before. The seed fixes the choice of faults, but not where in the devices' work they land.
"""

import argparse
import collections
import itertools
import random
import signal
import time
from pathlib import Path

from holdings import Audit
from pipeline import Failure, Run, Shape, run_main, running
from recording import Checker

FAULTS_A_ROUND = 50
FRAMES_A_FAULT = 800
LONGEST_PAUSE_SECONDS = 0.03
ENDLESS = Shape(sources=1, frames=1 << 40, workers=2)
ENDLESS_BYTES = 200 << 20


class Chaos:
    def __init__(self, tailrace: Path, seed: int) -> None:
        self.tailrace = tailrace
        self.random = random.Random(seed)
        self.checker = Checker(tailrace)
        self.counts: collections.Counter[str] = collections.Counter()

    def faults(self) -> int:
        return self.counts["kills"] + self.counts["pauses"]

    def strike(self, run: Run, goal: int) -> None:
        """Makes a few faults close together, and leaves nobody paused."""
        alive = [device for device in run.devices() if device["pid"]]
        starting = [device for device in alive if device["state"] != "running"]
        victims = self.random.sample(alive, min(len(alive), self.random.choice([1, 1, 1, 2, 3, 7])))
        if starting and self.random.random() < 0.3:
            victims = [self.random.choice(starting)]
        paused = []
        for device in victims[:goal - self.faults()]:
            if self.random.random() < 0.3:
                if run.send(device["pid"], signal.SIGSTOP):
                    paused.append(device["pid"])
                    self.counts["pauses"] += 1
            elif run.send(device["pid"], signal.SIGKILL):
                self.counts["kills"] += 1
                self.counts["early"] += device in starting
            time.sleep(self.random.choice([0, 0.002]) * self.random.random())
        if paused:
            time.sleep(self.random.uniform(0, LONGEST_PAUSE_SECONDS))
        for pid in paused:
            run.send(pid, signal.SIGCONT)
        # A device is restarted 10 ms after its death at the soonest, and the short gaps aim there.
        time.sleep(self.random.uniform(0, self.random.choice([0.015, 0.06])))

    def finite_round(self, goal: int, frames: int) -> None:
        shape = Shape(sources=4, frames=frames, generators=2, workers=2)
        with running(self.tailrace, shape.topology({})) as run:
            def done() -> bool:
                self.strike(run, goal)
                return self.faults() == goal or run.ended()

            run.wait_until("the faults are made", done)
            self.counts["frames"] += self.checker.check(run, shape)["frames"]["complete"]

    def audited_round(self, goal: int) -> None:
        with running(self.tailrace, ENDLESS.topology({})) as run:
            def done() -> bool:
                self.strike(run, goal)
                return self.faults() == goal or run.recording.stat().st_size > ENDLESS_BYTES

            audit = Audit(run)
            before = audit.look()
            run.wait_until("the faults are made", done)
            audit.require_return_to(before)
            run.supervisor.send_signal(signal.SIGINT)
            report = self.checker.check(run, ENDLESS, interrupted=True)
            self.counts["frames"] += report["frames"]["complete"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tailrace", type=Path, required=True, help="the program to test")
    parser.add_argument("--faults", type=int, default=1000, help="how many; default 1000")
    parser.add_argument("--seed", type=int, default=1, help="default 1")
    arguments = parser.parse_args()
    if arguments.faults < 1:
        parser.error("--faults must be at least 1")

    chaos = Chaos(arguments.tailrace.resolve(), arguments.seed)
    share = min(FAULTS_A_ROUND, (arguments.faults + 1) // 2)
    began = time.monotonic()
    for number in itertools.count(1):
        goal = min(arguments.faults, chaos.faults() + share)
        try:
            if number % 2 == 1:
                chaos.finite_round(goal, share * FRAMES_A_FAULT)
            else:
                chaos.audited_round(goal)
        except Failure as failure:
            raise Failure(f"round {number} of seed {arguments.seed}: {failure}") from None
        print(f"round {number}: {chaos.faults()} of {arguments.faults} faults, "
              f"{time.monotonic() - began:.0f} s", flush=True)
        if chaos.faults() == arguments.faults:
            break
    print("{0[kills]} kills ({0[early]} during start-up) and {0[pauses]} pauses: {0[frames]} "
          "frames recorded once and intact, and nothing left behind".format(chaos.counts))


if __name__ == "__main__":
    run_main(main)
