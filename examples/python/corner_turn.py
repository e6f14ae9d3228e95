#!/usr/bin/env python3
"""A two-dimensional Fourier transform over any number of ranks.

    tailrace launch -n 3 python3 examples/python/corner_turn.py
"""

import numpy as np
from tailrace import Dimension, Distribution, Group, Node, Reorg

ROWS, COLUMNS = 64, 96
by_rows = Distribution([Dimension(ROWS, "block"), COLUMNS])
by_columns = Distribution([ROWS, Dimension(COLUMNS, "block")], order=[1, 0])

with (Node() as node, Group.world(node) as world,
      Reorg(world, "turn", np.complex64, sending=by_rows, receiving=by_columns) as turn):
    rows = turn.get("sending")
    y, x = np.ix_(rows.indices(0), rows.indices(1))
    rows.array()[:] = np.fft.fft(np.exp(2j * np.pi * (5 * y / ROWS + 70 * x / COLUMNS)), axis=1)
    turn.put(rows)

    columns = turn.get("receiving")
    power = abs(np.fft.fft(columns.array(), axis=0))
    highest = world.all_reduce(power.max(initial=0), "max")
    for row, column in np.argwhere(power == highest):
        print(f"peak at {row}, {columns.indices(1)[column]}")
