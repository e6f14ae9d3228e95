"""The .deb and `cmake --install`, made from the build under test.

Each function whose name has no leading underscore is a test.
"""

import gzip
import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import workshop
from workshop import ABI, BUILD, PROGRAM, SOURCE, attempt, given, run

sys.path.append(str(SOURCE / "tests/manual"))

from blocks import blocks  # noqa: E402

# It uses what a shared library gets wrong most easily: a variable, and an exception's type.
USER = """
#include <sys/wait.h>
#include <unistd.h>
#include <tailrace/node.hpp>

int main() {
  tailrace::Node node;
  const tailrace::Buffer buffer = node.allocate(4096).value();
  if (fork() == 0) {
    try {
      buffer.view();
    } catch (const tailrace::Error&) {
      _exit(0);
    }
    _exit(1);
  }
  int status = 1;
  wait(&status);
  return status == 0 && buffer.view().size() == 4096 ? 0 : 1;
}
"""


def _packages(deb, *fields):
    lists = ",".join(run("dpkg-deb", "--field", deb, field) for field in fields)
    return {entry.split()[0] for entry in re.split("[,|]", lists) if entry.strip()}


def _expect_dependencies(deb, files):
    """A library that is linked is depended on, and one that is only named is offered."""
    for file in files:
        linked = set(re.findall(r"NEEDED +(\S+)", run("objdump", "-p", file)))
        named = {name.decode() for name in re.findall(rb"\0(lib[\w+-]+\.so\.[\d.]+)(?=\0)",
                                                      file.read_bytes())}
        lazy = named - linked - {f"libtailrace.so.{ABI}"}
        assert "libstdc++.so.6" in linked and "libucp.so.0" in lazy
        for libraries, fields in (linked, ["Depends"]), (lazy, ["Recommends", "Suggests"]):
            # A name that is tried for the sake of other distributions has no owner here.
            owners = attempt("dpkg-query", "--search",
                             *(f"*-linux-*/{name}" for name in libraries)).stdout
            assert owners, libraries
            missing = set(re.findall("^[^:]+(?=:)", owners, re.MULTILINE)) - _packages(deb, *fields)
            assert not missing, f"cmake/Debian.cmake leaves {missing} out of {fields}"


def the_deb_runs_time_frames_and_builds_a_new_project():
    run(Path(given.cmake).with_name("cpack"), "--config", BUILD / "CPackConfig.cmake", "-B",
        Path.cwd())
    deb, = Path().glob("*.deb")
    assert "post" not in run("dpkg-deb", "--info", deb).split("Architecture")[0]
    run("dpkg-deb", "--extract", deb, "prefix")
    prefix = Path("prefix/usr").resolve()
    program = prefix / "bin/tailrace"
    _expect_dependencies(deb, [program, prefix / "lib/libtailrace.so"])
    assert gzip.decompress((prefix / "share/man/man1/tailrace.1.gz").read_bytes()) == (
        BUILD / "tailrace.1").read_bytes()
    assert (prefix / "share/doc/tailrace/docs/installing.md").is_file()

    shutil.copy(prefix / "share/doc/tailrace/examples/timeframes.toml", ".")
    run(program, "run", "timeframes.toml")
    recorded = workshop.frames(program, "timeframes.tlr")
    assert [frame["frame"] for frame in recorded if frame["complete"]] == list(range(200))

    os.environ["PATH"] = f"{prefix}/bin:{os.environ['PATH']}"
    run("tailrace", "new", "mine")
    workshop.build("mine")
    assert f"{prefix}/lib/libtailrace.so.{ABI} " in run("ldd", "mine/build/bin/mine")
    workshop.expect_project_to_work("tailrace", "mine")


def the_tutorial_works_as_written():
    """A block of code that begins with a comment is the file of that name."""
    os.environ.update(PATH=f"{PROGRAM.parent}:{os.environ['PATH']}", CXX=given.compiler)
    said = []
    for language, _, text in blocks(SOURCE / "docs/tutorial.md"):
        if language == "sh":
            *said, directory = run("bash", "-ec", text + "pwd").splitlines()
            os.chdir(directory)
        elif language == "text":
            assert [line for line in text.splitlines() if line not in said] == [], said
        else:
            Path(text.split()[1]).write_text(text)
    run(PROGRAM, "run", "topology.toml", "--set=finder.die_at=50", "--report=report.json")
    assert json.loads(Path("report.json").read_text())["frames_may_repeat"] is True


def an_installed_tree_can_be_moved():
    run(given.cmake, "--install", BUILD, "--prefix", Path("first").resolve())
    prefix = Path("first").rename("second place").resolve()
    for file in (*prefix.glob("lib*/cmake/*/*"), *prefix.glob("lib*/pkgconfig/*")):
        assert not any(str(path) in file.read_text() for path in (SOURCE, BUILD, Path.cwd())), file
    assert run(prefix / "bin/tailrace", "--version") == f"tailrace {given.version}\n"

    library, = prefix.glob("lib*/libtailrace.so")
    os.environ["PKG_CONFIG_LIBDIR"] = f"{library.parent}/pkgconfig"
    assert run("pkg-config", "--modversion", "tailrace").strip() == given.version
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "tailrace"))
    run(given.compiler, "-std=c++20", "-xc++", "-", "-o", "user", *flags,
        f"-Wl,-rpath,{library.parent}", input=USER)
    run("./user")

    Path("versions").mkdir()
    Path("versions/CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.25)
        project(versions CXX)
        foreach(version 0.0 99 {ABI})
          find_package(Tailrace ${{version}} QUIET)
          message(STATUS "found ${{version}}: ${{Tailrace_FOUND}}")
        endforeach()
        get_target_property(program Tailrace::program LOCATION)
        message(STATUS "program: ${{program}}")""")
    said = workshop.configure("versions", f"-DCMAKE_PREFIX_PATH={prefix}")
    assert re.findall("found (.*): 1", said) == [ABI] and f"program: {prefix}/bin/tailrace" in said


def the_manual_page_has_all_that_help_has():
    page = (BUILD / "tailrace.1").read_text().replace("\\-", "-")
    sections = dict(re.findall(r"^\.SS tailrace (\S+)\n(.*?)(?=^\.S[SH])", page, re.M | re.S))
    overview = run(PROGRAM, "--help")
    commands = re.findall(r"^  (\w\S*)", overview.split("Subcommands:")[1], re.M)
    assert "run" in commands and list(sections) == commands
    for command, text in sections.items():
        options = set(re.findall(r"^  (-[\w-]+)", run(PROGRAM, command, "--help"), re.M))
        assert set(re.findall(r"^\.TP\n\\fB(-[\w-]+)", text, re.M)) == options - {"-h"}, command
    assert all(option in page for option in re.findall(r"--\w+", overview))
    assert attempt("groff", "-man", "-Tutf8", "-ww", "-z", BUILD / "tailrace.1").stderr == ""


if __name__ == "__main__":
    workshop.main(globals())
