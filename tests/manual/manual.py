"""The manual's code and links. The tutorial is followed in tests/package, and Python's page in
tests/python.

Each function whose name has no leading underscore is a test.
"""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "cluster_lab"))

import cluster  # noqa: E402
from blocks import PAGES, ROOT, blocks, fragments  # noqa: E402
from runs import channel, device, write  # noqa: E402


def _succeed(host, *words):
    job = host.call(words)
    assert job.wait() == 0, job
    return job.output()


def every_block_of_cpp_is_compiled_and_does_what_it_says(lab):
    sources = "".join(path.read_text() for path in Path(__file__).parent.glob("*.cpp"))
    assert set(re.findall(r'#include "(.*\.inc)"', sources)) == set(fragments())
    host, = lab.hosts(1)
    lab.name_hosts(f"{host.ip()} host1 builder1 db1 sink1\n")
    _succeed(host, lab.code, "--gtest_filter=-Launched.*")
    for test in ("RanksSendAndSum", "TheReadmeSums"):
        assert f"OK ] Launched.{test}" in _succeed(
            host, lab.tailrace, "launch", "-n", "2", lab.code, f"--gtest_filter=*.{test}")

    Path("card").write_bytes(bytes(950))
    write(*(device(name, [lab.code, name]) for name in ("card", "calibrated", "threshold")),
          device("mine", [lab.code, "mine"], "replicas = 2"),
          device("optioned", [lab.code, "optioned"], "board = 3; table = 'card'"),
          channel("card", "calibrated"), channel("calibrated", "threshold"),
          channel("threshold", "mine"))
    said = _succeed(host, lab.tailrace, "run", "t.toml").splitlines()
    assert "counted 4" in said and "board 3 in mode sum" in said, said

    write(device("hits", [lab.code, "hits"]))
    job = host.call([lab.tailrace, "run", "t.toml"])
    assert job.wait() == 2 and "the card has no more hits" in job.errors(), job


def every_topology_has_only_keys_that_exist(lab):
    """Most are a part of a topology, or name files and programs that are not here."""
    for page in PAGES:
        for language, line, text in blocks(page):
            if language != "toml" or "device" not in tomllib.loads(text):
                continue
            Path("t.toml").write_text(text)
            checked = subprocess.run([lab.tailrace, "check", "t.toml"], capture_output=True,
                                     text=True)
            assert checked.returncode in (0, 2)
            assert not re.search("unknown (?!device)|expected", checked.stderr), (
                f"{page.name}:{line}: {checked.stderr}")


def _anchors(page):
    return {re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-")
            for title in re.findall("^#+ (.*)$", page.read_text(), re.MULTILINE)}


def every_link_leads_somewhere_and_the_readme_lists_every_page(_):
    broken, listed = [], set()
    for page in PAGES:
        prose = re.sub(r"^```.*?^```$|`[^`\n]*`", "", page.read_text(),
                       flags=re.DOTALL | re.MULTILINE)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = (page.parent / path).resolve() if path else page
            if not target.exists() or anchor and anchor not in _anchors(target):
                broken.append(f"{page.name}: {path}#{anchor}")
            if page.parent == ROOT:
                listed.add(target)
    assert broken == [], broken
    assert set(PAGES[1:]) - listed == set()


if __name__ == "__main__":
    cluster.main(globals())
