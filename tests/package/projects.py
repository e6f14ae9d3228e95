"""`tailrace new`, and Tailrace as a part of another project.

Each function whose name has no leading underscore is a test.
"""

import os
import resource
import shutil
from pathlib import Path

import workshop
from workshop import BUILD, PROGRAM, SOURCE, attempt, given, run


def _repository():
    """A repository of the sources as they are now, whatever git knows of them. Returns its URL."""
    Path("upstream").mkdir()
    for path in SOURCE.iterdir():
        if not path.name.startswith((".", "build")) and not BUILD.is_relative_to(path):
            run("cp", "-r", path, "upstream")
    os.environ.update(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
    for words in ["init", "--initial-branch=trunk"], ["add", "."], ["commit", "--message=All"]:
        run("git", "-c", "user.name=Test", "-c", "user.email=a@localhost", *words, cwd="upstream")
    return Path("upstream").resolve().as_uri()


def builds_and_runs_from_a_git_url():
    run(PROGRAM, "new", "mine")
    launcher = f"{Path(__file__).with_name('reuse_objects.sh')};{BUILD}"
    workshop.build("mine", f"-DTAILRACE_GIT_URL={_repository()}", f"-DTAILRACE_UNITY={given.unity}",
                   f"-DCMAKE_CXX_COMPILER_LAUNCHER={launcher}")
    assert sorted(os.listdir("mine/build/bin")) == ["mine", "tailrace", "tailrace-web"]
    assert "libtailrace" not in run("ldd", "mine/build/bin/mine")
    workshop.expect_project_to_work("mine/build/bin/tailrace", "mine")


def a_project_that_includes_tailrace_keeps_its_settings():
    Path("outer").mkdir()
    Path("outer/mine.cpp").touch()
    Path("outer/CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.25)
        project(outer VERSION 7 LANGUAGES CXX)
        enable_testing()
        get_directory_property(names VARIABLES)
        list(FILTER names INCLUDE REGEX "^CMAKE_")
        list(APPEND names BUILD_SHARED_LIBS BUILD_TESTING CMAKE_CXX_STANDARD
          CMAKE_CXX_COMPILER_LAUNCHER CMAKE_RUNTIME_OUTPUT_DIRECTORY CMAKE_INSTALL_LIBDIR)
        list(REMOVE_ITEM names CMAKE_CURRENT_LIST_LINE CMAKE_MATCH_0 CMAKE_MATCH_COUNT)
        foreach(name IN LISTS names)
          set(before_${{name}} "${{${{name}}}}")
        endforeach()
        add_subdirectory("{SOURCE}" tailrace)
        foreach(name IN LISTS names)
          if(NOT "${{before_${{name}}}}" STREQUAL "${{${{name}}}}")
            message(SEND_ERROR "${{name}} has changed")
          endif()
        endforeach()
        add_executable(mine mine.cpp)
        target_link_libraries(mine PRIVATE Tailrace::tailrace)""")
    workshop.configure("outer")
    assert not Path("outer/build/compile_commands.json").exists()
    assert "Total Tests: 0" in run(Path(given.cmake).with_name("ctest"), "-N", cwd="outer/build")
    run(given.cmake, "--install", "outer/build", "--prefix", "prefix")
    assert not Path("prefix").exists()

    commands = run("ninja", "-C", "outer/build", "-t", "commands", "all")
    assert "libtailrace.a" in commands
    for unwanted in "-Wall", "-Werror", "ccache", "example", "tailrace_cli", "libtailrace.so":
        assert unwanted not in commands.replace(str(SOURCE), ""), unwanted
    mine, = (line for line in commands.splitlines() if line.endswith("mine.cpp"))
    flags = mine.replace(str(SOURCE), "").split(" -MD ")[0].split()[1:]
    assert flags == ["-I/include", "-std=gnu++20"], flags


def finds_a_build_directory_or_says_what_to_do():
    # The name is one that CMake keeps for a target of its own.
    run(PROGRAM, "new", f"{Path.cwd()}/test/")
    failed = workshop.configure("test", "-DCMAKE_DISABLE_FIND_PACKAGE_Tailrace=ON", how=attempt)
    assert failed.returncode != 0 and "-DTAILRACE_GIT_URL=URL" in failed.stderr
    os.environ["PATH"] = f"{PROGRAM.parent}:{os.environ['PATH']}"
    workshop.build("test", "-DCMAKE_DISABLE_FIND_PACKAGE_Tailrace=OFF")
    assert f"{BUILD}/libtailrace.so" in run("ldd", "test/build/bin/test")
    workshop.expect_project_to_work(PROGRAM, "test")


def _expect_refusal(name, words, status=2, command=(PROGRAM,), **options):
    before = sorted(Path().rglob("*"))
    done = attempt(*command, "new", "--", name, **options)
    assert (done.returncode, done.stdout) == (status, "") and words in done.stderr, (name, done)
    assert sorted(Path().rglob("*")) == before


def a_bad_name_is_refused():
    for name in "", ".", "..", "/", "9lives", "-x", "a b", "a.b", "a;b", "$x", "é", "x" * 65:
        _expect_refusal(name, "cannot name a project: use up to 64 letters")
    _expect_refusal("a\033b", r"'a\x1bb' cannot name")
    for name in "TailRace", "all":
        _expect_refusal(name, "its build needs that name")


def nothing_is_overwritten():
    Path("empty").mkdir()
    Path("full").mkdir()
    Path("full/device.cpp").write_text("mine")
    Path("file").write_text("mine")
    Path("dangling").symlink_to("nowhere")
    Path("link").symlink_to("empty")
    for name in "empty", "full", "full/", "file", "dangling", "link":
        _expect_refusal(name, f"'{name.rstrip('/')}' exists already")
    assert Path("full/device.cpp").read_text() == Path("file").read_text() == "mine"


def a_place_that_cannot_be_written_is_named_and_left_clean():
    _expect_refusal("absent/mine", "cannot make the directory 'absent/mine': No such file")
    Path("file").touch()
    _expect_refusal("file/mine", "'file/mine': Not a directory")
    _expect_refusal("mine", "mine/CMakeLists.txt", status=1,
                    preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)))

    Path("closed").mkdir(0o555)
    Path().chmod(0o755)
    # Root may write anywhere, and another user may be unable to reach the build directory.
    stranger = {"user": 65534} if os.geteuid() == 0 else {}
    _expect_refusal("closed/mine", "'closed/mine': Permission denied",
                    command=[shutil.copy(PROGRAM, "./tailrace")], **stranger)


if __name__ == "__main__":
    workshop.main(globals())
