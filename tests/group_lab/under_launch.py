"""`tailrace launch`. Each function whose name has no leading underscore is a test."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAMS = dict(word.split("=", 1) for word in sys.argv[2:])


def _start(*words):
    return subprocess.Popen([PROGRAMS["tailrace"], "launch", *map(str, words)], text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def _finish(job):
    """The pipes stay open for as long as any rank lives."""
    output, errors = job.communicate()
    return job.returncode, sorted(output.splitlines()), errors


def the_heat_example_gives_one_answer_on_any_number_of_ranks():
    os.environ.update(OMP_NUM_THREADS="2", OMP_WAIT_POLICY="passive")
    plate = [[100.0] * 50] + [[0.0] * 50] * 49
    steps, change = 0, 1.0
    while change > 0.05:
        rows = [[0, *((a + b + c + d) / 4 for a, b, c, d in zip(up[1:], down[1:], row, row[2:])), 0]
                for up, row, down in zip(plate, plate[1:], plate[2:])]
        change = max(abs(a - b) for old, new in zip(plate[1:], rows) for a, b in zip(old, new))
        plate, steps = [plate[0], *rows, plate[-1]], steps + 1
    answer = [f"after {steps} steps the centre is at {plate[25][24]:.6f}"]
    assert subprocess.check_output(PROGRAMS["heat"], text=True).splitlines() == answer
    assert _finish(_start("-n", 5, PROGRAMS["heat"])) == (0, answer, "")


def one_death_does_not_end_the_others():
    status, lines, errors = _finish(_start("-n", 4, PROGRAMS["survivor"]))
    assert status == 128 + signal.SIGKILL and "rank 2 was killed by SIGKILL" in errors
    assert [line[:48] for line in lines] == [
        f"{rank} of 3, whose sum is 4, after peer lost: rank 2 " for rank in range(3)], lines


def a_rank_that_never_joins_is_named():
    script = f'[ "$TAILRACE_RANK/$TAILRACE_SIZE" = 1/2 ] && exit 7; exec {PROGRAMS["heat"]}'
    status, _, errors = _finish(_start("-n", 2, "sh", "-c", script))
    assert status == 7 and "peer lost: rank 1 exited with status 7" in errors, errors


def the_ranks_end_with_their_launcher():
    for ending, status in ((signal.SIGINT, 128 + signal.SIGTERM), (signal.SIGKILL, -9)):
        job = _start("-n", 2, "sh", "-c", "echo up; exec sleep 1000")
        assert job.stdout.readline() == job.stdout.readline() == "up\n"
        job.send_signal(ending)
        assert _finish(job) == (status, [], "")


def bad_usage_is_explained():
    for words, why in (("-n 0 true", "1 or more"), ("true", "-n is required"),
                       ("-n 2", "PROGRAM is required"), ("-n 5000 true", "the most is 4096"),
                       ("-n 2 ./absent", "'./absent' is not a program"), ("-n 2 -x true", "'-x'")):
        status, _, errors = _finish(_start(*words.split()))
        assert status == 2 and why in errors, errors
    words = "a -n --help --"
    assert _finish(_start("-n", 1, "echo", *words.split())) == (0, [words], "")


if __name__ == "__main__":
    signal.alarm(60)
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        os.environ["TAILRACE_DIR"] = directory
        globals()[sys.argv[1]]()
        assert not list(Path(directory).iterdir()), "something was left behind"
