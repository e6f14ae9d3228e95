#!/usr/bin/python3
"""Kills one stage of a pipeline at each step of a device's life and of acknowledging.

Every frame must still be recorded once and intact. It needs a build with kill points.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

from pipeline import STAGES, Failure, Shape, run_main, running
from recording import Checker

# One builder and one relay, so that it is known how often each passes a point.
SHAPE = Shape(sources=4, frames=200, generators=2)
ONCE_A_LIFE = ["configured", "connected", "draining", "drained", "finished"]


def points(stage: str) -> Iterator[str]:
    yield from (f"device.{step}:1" for step in ONCE_A_LIFE)
    if stage == "generator":
        return
    for step in ("handling", "handled"):
        yield from (f"device.{step}:{n}" for n in (1, SHAPE.frames // 2, SHAPE.frames))
    # A builder acknowledges each part, and so can die with a frame only partly acknowledged.
    last = SHAPE.frames * (SHAPE.sources if stage == "builder" else 1)
    for step in ("before", "written"):
        yield from (f"acknowledge.{step}:{n}" for n in (1, last // 2 + 2, last - 1, last))


def try_point(checker: Checker, stage: str, point: str) -> None:
    wrapper = Path(__file__).resolve().with_name("kill_once.sh")
    command = [str(wrapper), point, str(checker.tailrace), STAGES[stage]]
    with running(checker.tailrace, SHAPE.topology({stage: command})) as run:
        restarts = checker.check(run, SHAPE)["restarts"]
        # A device that has said that it has finished is not needed again.
        if restarts != (0 if point.startswith("device.finished") else 1):
            raise Failure(f"there were {restarts} restarts")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tailrace", type=Path, required=True, help="the program to test")
    parser.add_argument("stage", choices=STAGES)
    parser.add_argument("points", nargs="*", metavar="POINT:N", help="default: all")
    arguments = parser.parse_args()
    checker = Checker(arguments.tailrace.resolve())
    for point in arguments.points or points(arguments.stage):
        try:
            try_point(checker, arguments.stage, point)
        except Failure as failure:
            raise Failure(f"the {arguments.stage}, killed at {point}: {failure}") from None
        print(f"recovered from {point}", flush=True)


if __name__ == "__main__":
    run_main(main)
