"""Draws each case against its best peer and its limit. Arguments: a picture, and results."""

import json
import sys
from pathlib import Path
from typing import Any

import matplotlib.figure  # type: ignore[import]

WIN, LOSS = "#1f6fb4", "#c8401e"
TICKS = [0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000]


def _against_peers(axes: Any, cases: list[dict[str, Any]]) -> None:
    for place, case in enumerate(cases):
        if not case["vs_best_peer"]:
            continue
        colour = WIN if case["vs_best_peer"] >= 1 else LOSS
        axes.plot(case["spread"], [place, place], color=colour, alpha=0.35, linewidth=4)
        axes.plot(case["vs_best_peer"], place, "o", color=colour)
    axes.set(xscale="log", xlabel="Times as good as the best peer: median, worst and best round")
    low, high = axes.get_xlim()
    ticks = [tick for tick in TICKS if low <= tick <= high]
    axes.set_xticks(ticks, [str(tick) for tick in ticks])


def _against_limits(axes: Any, cases: list[dict[str, Any]]) -> None:
    axes.barh(range(len(cases)), [case["of_limit"] or 0 for case in cases], 0.5, color="0.55")
    axes.set(xlim=(0, 1.5), xlabel="Share of the limit, if any, up to 1.5")


def draw(picture: Path, results: list[Path]) -> None:
    cases = [{**case, "label": f"{document['suite']}: {case['name']}"}
             for document in (json.loads(path.read_text()) for path in results)
             for case in document["cases"] if case["vs_best_peer"] or case["of_limit"]]
    figure = matplotlib.figure.Figure(figsize=(10, 0.8 + 0.22 * len(cases)), layout="constrained")
    peers, limits = figure.subplots(1, 2, sharey=True, width_ratios=[2, 1])
    _against_peers(peers, cases)
    _against_limits(limits, cases)
    peers.set_yticks(range(len(cases)), [case["label"] for case in cases])
    peers.set(ylim=(len(cases) - 0.4, -0.6))
    for axes in (peers, limits):
        axes.set_axisbelow(True)
        axes.grid(color="0.9")
        axes.axvline(1, color="black", linewidth=1)
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    draw(Path(sys.argv[1]), [Path(word) for word in sys.argv[2:]])
