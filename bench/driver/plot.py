"""Draws each case's advantage over its best peer. Arguments: a picture, and suites' results."""

import json
import sys
from pathlib import Path

import matplotlib.figure  # type: ignore[import]

WIN, LOSS = "#1f6fb4", "#c8401e"
TICKS = [0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000]


def draw(picture: Path, results: list[Path]) -> None:
    rows = [(f"{document['suite']}: {case['name']}", case["vs_best_peer"], case["spread"])
            for document in (json.loads(path.read_text()) for path in results)
            for case in document["cases"] if case["vs_best_peer"]]
    figure = matplotlib.figure.Figure(figsize=(8, 0.8 + 0.22 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for place, (_, middle, (worst, best)) in enumerate(rows):
        colour = WIN if middle >= 1 else LOSS
        axes.plot([worst, best], [place, place], color=colour, alpha=0.35, linewidth=4)
        axes.plot(middle, place, "o", color=colour)
    axes.set_yticks(range(len(rows)), [name for name, _, _ in rows])
    axes.set(xscale="log", ylim=(len(rows) - 0.4, -0.6),
             xlabel="Times as good as the best peer: the median round, the worst and the best")
    low, high = axes.get_xlim()
    ticks = [tick for tick in TICKS if low <= tick <= high]
    axes.set_xticks(ticks, [str(tick) for tick in ticks])
    axes.grid(color="0.9")
    axes.axvline(1, color="black", linewidth=1)
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    draw(Path(sys.argv[1]), [Path(word) for word in sys.argv[2:]])
