"""What the Python tests share."""

import faulthandler
import os
import subprocess
import sys
import tempfile
import textwrap
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tailrace

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["TAILRACE_BUILD"])
PROGRAM = str(BUILD / "bin" / "tailrace")
PEER = str(BUILD / "tests" / "python" / "python_peer")
PREAMBLE = "import os, sys, threading\nimport numpy as np\nimport tailrace\n"


def until(condition):
    """The watchdog ends a wait that is in vain."""
    while not condition():
        time.sleep(0.002)


def on_each(ranks, work):
    """Calls `work(rank)` on a thread for each, and gives the results."""
    with ThreadPoolExecutor(len(ranks)) as threads:
        return list(threads.map(work, ranks))


class Case(unittest.TestCase):
    """Each case has a domain directory, and a node in it."""

    def setUp(self):
        faulthandler.dump_traceback_later(120, exit=True)
        self.addCleanup(faulthandler.cancel_dump_traceback_later)
        # Not under $TMPDIR, which may be too long a path for Unix sockets.
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(dir="/tmp")))
        os.environ["TAILRACE_DIR"] = str(self.folder)
        self.node = self.enterContext(tailrace.Node())

    def channel(self, name="c", node=None, **options):
        sender = (node or self.node).push(f"local://{name}", **options)
        receiver = self.node.pull(f"local://{name}")
        sender.wait_for_receivers()
        return sender, receiver

    def start(self, *words, **options):
        process = self.enterContext(subprocess.Popen(
            words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
            text=True, cwd=self.folder, **options))
        self.addCleanup(process.kill)
        return process

    def script(self, code, name="script.py"):
        path = self.folder / name
        path.write_text(PREAMBLE + textwrap.dedent(code))
        return str(path)

    def python(self, code):
        return self.start(sys.executable, self.script(code))

    def finish(self, process, status=0):
        output = process.communicate()[0]
        self.assertEqual(process.returncode, status, output)
        return output


def main():
    faulthandler.enable()
    unittest.main()
