"""Finds each contender's best settings for a case, and then lets them take turns."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from .model import Case, Contender, Settings
from .processes import take_reading

TRIAL_MILLISECONDS = 60
ROUND_MILLISECONDS = 200


@dataclass(frozen=True)
class Entry:
    """A contender with its chosen settings, and its figure from each round."""

    contender: Contender
    settings: Settings
    figures: list[float]


def _figure(case: Case, contender: Contender, settings: Settings, milliseconds: int) -> float:
    job = dict(case.settings, **settings, milliseconds=milliseconds * case.stretch)
    return case.convert(contender.take(job) if contender.take else take_reading(contender, job))


def _tune(case: Case, contender: Contender, fixed: Settings, verbose: bool) -> Settings:
    """Searches one knob at a time. Each value is judged by its better of two trials."""
    likeliest = {key: values[0] for key, values in contender.knobs.items()}
    chosen = {**contender.settings, **likeliest, **fixed}

    def trial(key: str, value: int | str) -> float:
        figure = _figure(case, contender, {**chosen, key: value}, TRIAL_MILLISECONDS)
        if verbose:
            print(f"  {contender.name} {key}={value}: {figure:.4g} {case.unit}", file=sys.stderr)
        return case.merit(figure)

    for key, values in contender.knobs.items():
        if key not in fixed:
            merits = {value: trial(key, value) for value in values}
            chosen[key] = max(values, key=lambda value: max(merits[value], trial(key, value)))
    return chosen


def measure(case: Case, contenders: Sequence[Contender], rounds: int, fixed: Settings,
            verbose: bool) -> list[Entry]:
    with ExitStack() as services:
        services.enter_context(case.service())
        for contender in contenders:
            services.enter_context(contender.service())
        entries = [Entry(each, _tune(case, each, fixed, verbose), []) for each in contenders]
        for number in range(rounds):
            # The order rotates, so that a drift in the machine favours nobody.
            first = number % len(entries)
            for entry in entries[first:] + entries[:first]:
                entry.figures.append(
                    _figure(case, entry.contender, entry.settings, ROUND_MILLISECONDS))
    return entries
