"""What a suite is made of."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

# A contender's program gets these as KEY=VALUE words.
Settings = Mapping[str, int | str]

TAILRACE = "tailrace"
LIMIT = "limit"


class BenchError(Exception):
    """A run failed, or could not start. The text says why."""


@dataclass(frozen=True)
class Command:
    words: Sequence[str]
    environment: Mapping[str, str] = field(default_factory=dict)


# Gives the processes of one run, from its settings and a private directory.
Launcher = Callable[[Settings, Path], Sequence[Command]]


def reported(lines: Sequence[str]) -> list[float]:
    """The readings that bench::report has printed."""
    return [float(line.split()[1]) for line in lines if line.startswith("reading ")]


@dataclass(frozen=True)
class Contender:
    """Tailrace, a peer or the limit. Of several under one name, each round counts the best."""

    name: str
    launch: Launcher = lambda settings, directory: []
    # Laid over the case's own.
    settings: Settings = field(default_factory=dict)
    # Settings to search before the rounds, each with its candidates, the likeliest first.
    knobs: Mapping[str, Sequence[int | str]] = field(default_factory=dict)
    # How it is used, in words, for the report.
    method: str = ""
    form: str = ""  # Tells apart contenders of one name, of which each round counts the best.
    # What has to run for as long as the case does, such as a daemon.
    service: Callable[[], AbstractContextManager[None]] = nullcontext
    # Finds the readings in a run's output. There must be one.
    read: Callable[[Sequence[str]], list[float]] = reported
    # Takes a reading in its own way, in place of `launch` and `read`.
    take: Callable[[Settings], float] | None = None


@dataclass(frozen=True)
class Case:
    name: str
    unit: str
    higher_is_better: bool
    # From the number that a program reports to a figure in `unit`.
    convert: Callable[[float], float]
    settings: Settings
    contenders: Sequence[Contender]
    # What all contenders need for as long as the case runs, such as a network.
    service: Callable[[], AbstractContextManager[None]] = nullcontext
    # How many times as long as usual its runs are timed.
    stretch: int = 1
    # Added to figures before they are divided, where they can be zero or less.
    offset: float = 0
    # Peers that cannot take part, and why.
    left_out: Mapping[str, str] = field(default_factory=dict)

    def advantage(self, ours: float, theirs: float) -> float:
        """Above 1 where the first figure is the better."""
        ours, theirs = ours + self.offset, theirs + self.offset
        return ours / theirs if self.higher_is_better else theirs / ours

    def merit(self, figure: float) -> float:
        """A key that sorts better figures higher."""
        return self.advantage(figure, 1.0)
