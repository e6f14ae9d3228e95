"""The command line."""

import argparse
import json
import os
import signal
import sys
import time
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path

from . import (cluster, data, frames, group, growth, local, machine, network, python, recovery,
               reorg, udp)
from .measure import measure
from .model import BenchError, Case
from .report import summarise, table

SUITES = {"local": local.cases, "frames": frames.cases, "recovery": recovery.cases,
          "data": data.cases, "network": network.cases, "cluster": cluster.cases,
          "reorg": reorg.cases, "group": group.cases, "python": python.cases, "udp": udp.cases,
          "growth": growth.cases}


def _names(text: str) -> list[str]:
    return text.split(",")


def _setting(text: str) -> tuple[str, str]:
    key, _, value = text.partition("=")
    if not key or not value:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key, value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("./dev bench", description="Runs a suite beside its peers.")
    add = parser.add_argument
    add("suite", choices=SUITES)
    add("--json", type=Path, metavar="FILE", help="write the results and every reading here")
    add("--case", type=_names, action="extend", default=[], metavar="NAME[,...]",
        help="run only these cases")
    add("--only", type=_names, action="extend", default=[], metavar="CONTENDER[,...]",
        help="run only these: tailrace, limit, or a peer")
    add("--rounds", type=int, default=7, metavar="N", help="default: 7")
    add("--set", type=_setting, action="append", default=[], metavar="KEY=VALUE",
        help="fix a setting, such as depth=4, for all contenders instead of searching it")
    add("--verbose", action="store_true", help="show the search for each contender's settings")
    add("--print-target", action="store_true", help=argparse.SUPPRESS)
    return parser


def _select(parser: argparse.ArgumentParser, options: argparse.Namespace) -> list[Case]:
    def check(kind: str, asked: list[str], known: Iterable[str]) -> None:
        names = list(dict.fromkeys(known))
        for name in asked:
            if name not in names:
                parser.error(f"no {kind} {name!r}; there are {', '.join(names)}")

    cases = SUITES[options.suite]()
    check("case", options.case, (case.name for case in cases))
    cases = [case for case in cases if case.name in options.case or not options.case]
    check("contender", options.only, (each.name for case in cases for each in case.contenders))
    cases = [replace(case, contenders=[each for each in case.contenders
                                       if each.name in options.only or not options.only])
             for case in cases]
    return [case for case in cases if case.contenders]


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if (path := options.json) and (
            path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK)):
        parser.error(f"cannot write {path}")
    cases = _select(parser, options)
    if options.print_target:
        print(f"bench_{options.suite}")
        return 0

    results = []
    for case in cases:
        start = time.monotonic()
        entries = measure(case, case.contenders, options.rounds, dict(options.set), options.verbose)
        results.append(summarise(case, entries))
        print(f"measured {case.name} in {time.monotonic() - start:.0f} s", file=sys.stderr)
    print(f"\n{machine.describe()}; medians of {options.rounds} rounds\n\n{table(results)}")
    if options.json:
        document = {"suite": options.suite, "machine": machine.describe(),
                    "cases": [asdict(each) for each in results]}
        options.json.write_text(json.dumps(document, indent=2) + "\n")
    return 0


if __name__ == "__main__":
    # Unwinding is what ends the run's processes.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    try:
        sys.exit(main())
    except BenchError as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
