"""What the tests of packaging share. Each runs in an empty directory outside the checkout."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

given = SimpleNamespace(**dict(argument.split("=", 1) for argument in sys.argv[2:]))
SOURCE = Path(given.source)
BUILD = Path(given.build)
PROGRAM = BUILD / "bin/tailrace"
ABI = given.version.rsplit(".", 1)[0]


def attempt(*words, **options):
    return subprocess.run([str(word) for word in words], capture_output=True, text=True, **options)


def run(*words, **options):
    """The output of a command that must succeed."""
    done = attempt(*words, **options)
    assert done.returncode == 0, f"{words} gave {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout


def configure(project, *settings, how=run):
    # Optimising would only cost time.
    return how(given.cmake, "-S", project, "-B", f"{project}/build", "-GNinja",
               f"-DCMAKE_CXX_COMPILER={given.compiler}", "-DCMAKE_CXX_FLAGS_RELEASE=", *settings)


def build(project, *settings):
    configure(project, *settings)
    run(given.cmake, "--build", f"{project}/build", "--parallel", 2)


def frames(program, recording):
    return json.loads(run(program, "inspect", recording, "--json"))["frames"]


def expect_project_to_work(program, project):
    """Runs what `tailrace new` made, whose device keeps about half of 100 frames."""
    run(program, "run", f"{project}/topology.toml")
    kept = frames(program, f"{project}/kept.tlr")
    assert 20 < len(kept) < 80, len(kept)
    assert all(frame["complete"] and frame["sources"] == [0, 1, 2, 3] for frame in kept)


def main(tests):
    with tempfile.TemporaryDirectory(prefix="package-") as directory:
        os.chdir(directory)
        for name in list(os.environ):
            if name.startswith(("GIT_", "CMAKE_")) or name in ("CXXFLAGS", "DESTDIR"):
                del os.environ[name]
        os.environ.update(TAILRACE_DIR=f"{directory}/run", LC_ALL="C")
        tests[sys.argv[1]]()
