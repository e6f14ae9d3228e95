#!/usr/bin/env python3
"""A device that replaces each part by its histogram. spectrum.toml runs it."""

import numpy as np
import tailrace


class Spectrum(tailrace.Device):
    def __init__(self) -> None:
        self.shift = self.option("shift", int, 0)
        self.total = 0

    def on_message(self, message: tailrace.Message) -> None:
        samples = message.array(np.uint8)
        samples >>= self.shift  # Where the board wrote them.
        spectrum = self.allocate(256 >> self.shift, np.int64, source=message.source,
                                 frame=message.frame)
        counts = spectrum.array()
        counts[:] = np.bincount(samples, minlength=len(counts))
        self.total += counts.sum()
        self.send(spectrum)

    def on_stop(self) -> None:
        print(self.total, "samples")


if __name__ == "__main__":
    tailrace.run(Spectrum)
