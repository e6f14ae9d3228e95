"""How each library's programs are started on one host."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .model import BenchError, Command, Launcher, Settings
from .processes import TIMEOUT_SECONDS, scratch_directory, started

PROGRAMS = Path(__file__).resolve().parents[2] / "build" / "bench" / "bin"

OPENMPI_OPTIONS = "--mca pml ob1 --mca btl self,vader --mca mpi_yield_when_idle 0"
# By default glibc maps and faults in every large message that ZeroMQ receives anew.
KEEP_FREED_MEMORY = {
    "GLIBC_TUNABLES":
    "glibc.malloc.mmap_max=0:glibc.malloc.arena_max=1:glibc.malloc.trim_threshold=0x400000000"
}


def program_words(program: str, settings: Settings) -> list[str]:
    return [str(PROGRAMS / program), *(f"{key}={value}" for key, value in settings.items())]


def single(program: str) -> Launcher:
    """One process, which plays every role."""
    return lambda settings, directory: [
        Command(program_words(program, settings), {"TAILRACE_DIR": str(directory)})]


def each_role(program: str) -> Launcher:
    """One process for each role. They meet in the run's directory."""
    def launch(settings: Settings, directory: Path) -> list[Command]:
        environment = {"TAILRACE_DIR": str(directory)}
        if settings.get("malloc") == "keep":
            environment |= KEEP_FREED_MEMORY
        return [
            Command(program_words(program, {**settings, "role": role, "directory": str(directory)}),
                    environment)
            for role in range(int(settings["roles"]))]
    return launch


def openmpi(program: str) -> Launcher:
    def launch(settings: Settings, directory: Path) -> list[Command]:
        ranks = int(settings["roles"])
        binding = "core:overload-allowed" if ranks == 2 else "none"
        return [Command([
            "mpirun.openmpi", *(["--allow-run-as-root"] if os.geteuid() == 0 else []),
            "-n", str(ranks), "--host", f"localhost:{ranks}", "--oversubscribe",
            "--bind-to", binding, *OPENMPI_OPTIONS.split(),
            "--mca", "btl_vader_single_copy_mechanism", str(settings.get("single_copy", "cma")),
            "--mca", "plm", "isolated", "--mca", "oob_tcp_if_include", "lo",
            "--mca", "orte_tmpdir_base", str(directory), *program_words(program, settings)])]
    return launch


def mpich(program: str) -> Launcher:
    def launch(settings: Settings, directory: Path) -> list[Command]:
        copies_twice = settings.get("single_copy") == "none"
        environment = {"UCX_TLS": "self,posix,sysv" if copies_twice else "self,sm"}
        return [Command([
            "mpirun.mpich", "-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1",
            "-n", str(settings["roles"]), *program_words(program, settings)], environment)]
    return launch


@contextmanager
def roudi(payload: int, chunks: int) -> Iterator[None]:
    """Runs iceoryx's daemon, with one pool of chunks that hold the payload and its headers."""
    chunk = payload + 128
    needed = chunk * chunks + (128 << 20)
    if shutil.disk_usage("/dev/shm").free < needed:
        raise BenchError(f"iceoryx needs {needed >> 20} MiB free in /dev/shm")
    with scratch_directory() as directory:
        config, log = directory / "roudi.toml", directory / "output"
        config.write_text("[general]\nversion = 1\n[[segment]]\n"
                          f"[[segment.mempool]]\nsize = {chunk}\ncount = {chunks}\n")
        command = Command(["iox-roudi", "--config-file", str(config), "--monitoring-mode", "off",
                           "--kill-delay", "1"])
        with started(command, log) as daemon:
            # A host has room for one daemon. Waiting for ours to speak keeps us off another's.
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while "ready for clients" not in (said := log.read_text(errors="replace")):
                if daemon.poll() is not None or time.monotonic() > deadline:
                    raise BenchError(f"iox-roudi did not start; is another running?\n{said}")
                time.sleep(0.02)
            yield
