"""Compares range-doppler's map with NumPy's. Arguments: the program, and the data's folder."""

import os
import struct
import subprocess
import sys
import tempfile
import zlib
from array import array
from pathlib import Path

program, data = sys.argv[1], Path(sys.argv[2])
cube = data / "doppler_example_1.ci16"
if not cube.exists():
    print(f"skipped, since there is no {cube}")
    sys.exit(77)
expected = array("d", (data / "doppler_example_1.power.f64").read_bytes())

with tempfile.TemporaryDirectory() as directory:
    def run(*words):
        return subprocess.run([program, *map(str, words)], capture_output=True, text=True,
                              env={**os.environ, "TAILRACE_DIR": directory}, timeout=100)

    out, picture = Path(directory, "map"), Path(directory, "map.png")
    for senders, receivers in (1, 1), (3, 5), (8, 2), (7, 8):
        done = run(cube, "--shape", "128x8x128", "--senders", senders, "--receivers", receivers,
                   "--out", out, "--picture", *([picture] if senders == 1 else []))
        assert done.returncode == 0, done.stderr
        errors = (abs(a - b) for a, b in zip(array("d", out.read_bytes()), expected, strict=True))
        assert max(errors) <= 1e-4 * max(expected)
        out.unlink()
        lines = done.stdout.splitlines()
        assert len(lines) == (2 if senders == 1 else 35)
        assert [line.split(":")[0] for line in lines[-2:]] == [
            f"moving target at range bin 60, Doppler bin {speed}" for speed in ("+7", "-10")]

    png = picture.read_bytes()
    pixels = zlib.decompress(png[41:41 + struct.unpack(">I", png[33:37])[0]])
    assert len(pixels) == 513 * 512 and pixels[513 * 4 * 60 + 1 + 4 * (64 + 7)] > 200

    for words, complaint in ((cube, "--shape", "128x8x64"), "has 524288 bytes"), \
                            ((cube, "--shape", "128x8x128", "--senders", 0), "'0' is not a number"):
        done = run(*words)
        assert done.returncode == 2 and complaint in done.stderr, done.stderr
