"""Reduces rounds to a result, and shows results as a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from .measure import Entry
from .model import LIMIT, TAILRACE, Case, Settings


@dataclass(frozen=True)
class Result:
    """One case of the JSON file. What was not measured is None."""

    name: str
    unit: str
    tailrace: float | None
    peers: Mapping[str, float]
    limit: float | None
    vs_best_peer: float | None
    spread: tuple[float, float] | None  # The worst and the best round of `vs_best_peer`.
    of_limit: float | None
    rounds: Sequence[Mapping[str, float]]
    peer_settings: Mapping[str, Settings]
    tailrace_settings: Settings | None
    limit_settings: Settings | None


def _rounds(case: Case, entries: Sequence[Entry]) -> list[dict[str, float]]:
    """Each name's figure in each round; where forms share a name, the best and each form's own."""
    rounds: list[dict[str, float]] = [{} for _ in entries[0].figures]
    for name in dict.fromkeys(entry.contender.name for entry in entries):
        forms = [entry for entry in entries if entry.contender.name == name]
        for number, figures in enumerate(rounds):
            figures[name] = max((form.figures[number] for form in forms), key=case.merit)
            if len(forms) > 1:
                figures.update({f"{name} ({form.contender.form})": form.figures[number]
                                for form in forms})
    return rounds


def summarise(case: Case, entries: Sequence[Entry]) -> Result:
    rounds = _rounds(case, entries)
    ranked = sorted(entries, key=lambda entry: case.merit(median(entry.figures)))
    settings: dict[str, Settings] = {
        entry.contender.name: {"method": entry.contender.method, **entry.settings}
        for entry in ranked}
    medians = {name: median(each[name] for each in rounds)
               for name in rounds[0] if name in settings}
    peers = [name for name in medians if name not in (TAILRACE, LIMIT)]
    absent: dict[str, Settings] = {name: {"left_out": why} for name, why in case.left_out.items()}

    def against(rivals: Sequence[str]) -> list[float]:
        return [min(case.advantage(each[TAILRACE], each[rival]) for rival in rivals)
                for each in rounds if rivals and TAILRACE in medians]

    over_peers, over_limit = against(peers), against([LIMIT] if LIMIT in medians else [])
    return Result(
        name=case.name, unit=case.unit, tailrace=medians.get(TAILRACE),
        peers={name: medians[name] for name in peers}, limit=medians.get(LIMIT),
        vs_best_peer=median(over_peers) if over_peers else None,
        spread=(min(over_peers), max(over_peers)) if over_peers else None,
        of_limit=median(over_limit) if over_limit else None,
        rounds=rounds, peer_settings={name: settings[name] for name in peers} | absent,
        tailrace_settings=settings.get(TAILRACE), limit_settings=settings.get(LIMIT))


def _cell(figure: float | None) -> str:
    if figure is None:
        return "-"
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:#.3g}"


def table(results: Sequence[Result]) -> str:
    peers = list(dict.fromkeys(name for result in results for name in result.peers))
    rows = [["case", "unit", TAILRACE, *peers, LIMIT, "vs best peer", "of limit"]]
    for result in results:
        figures = [result.tailrace, *map(result.peers.get, peers), result.limit,
                   result.vs_best_peer, result.of_limit]
        rows.append([result.name, result.unit, *map(_cell, figures)])
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join(
        "  ".join(cell.ljust(width) if column < 2 else cell.rjust(width)
                  for column, (cell, width) in enumerate(zip(row, widths)))
        for row in rows)
