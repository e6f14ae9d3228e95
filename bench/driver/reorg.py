"""The suite `reorg`: corner turns between two pinned ranks. Its programs report seconds a turn."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from . import machine
from .hosts import LOOPBACK, Hosts
from .launchers import program_words
from .model import LIMIT, TAILRACE, Case, Command, Contender, Settings
from .processes import scratch_directory

MIB = 1 << 20


class Site:
    """What a case's runs share: FFTW's measured plans and, over TCP, a private network."""

    def __init__(self, tcp: bool) -> None:
        self.hosts = Hosts(LOOPBACK) if tcp else None
        self.wisdom = Path()

    @contextmanager
    def running(self) -> Iterator[None]:
        with ExitStack() as stack:
            self.wisdom = stack.enter_context(scratch_directory())
            if self.hosts:
                stack.enter_context(self.hosts.running())
            yield

    def launch(self, program: str, settings: Settings, directory: Path) -> list[Command]:
        """Every contender is started by mpirun, with all of a rank's threads on one core."""
        single_copy = str(settings.get("single_copy", "cma"))
        parameters = {
            "pml": "ob1", "btl": "self,tcp" if self.hosts else "self,vader",
            "mpi_yield_when_idle": "0", "btl_vader_single_copy_mechanism": single_copy,
            "btl_tcp_if_include": "lo", "oob_tcp_if_include": "lo", "plm": "isolated",
            "orte_tmpdir_base": str(directory)}
        if (size := settings.get("buffer", "default")) != "default":
            parameters |= {"btl_tcp_sndbuf": str(size), "btl_tcp_rcvbuf": str(size)}
        words = [*(self.hosts.enter(0) if self.hosts else []), "mpirun.openmpi",
                 *(["--allow-run-as-root"] if self.hosts or os.geteuid() == 0 else []),
                 "--oversubscribe", "--bind-to", "none"]
        for name, value in parameters.items():
            words += ["--mca", name, value]
        for role, core in enumerate(machine.cores()[:2]):
            job: Settings = {**settings, "role": role, "directory": str(directory),
                             "wisdom": str(self.wisdom / f"{single_copy}-{size}")}
            words += ["-n", "1", "taskset", "--cpu-list", str(core),
                      *program_words(f"bench_reorg_{program}", job), ":"]
        return [Command(words[:-1], {"TAILRACE_INTERFACES": "lo"})]


def _turn(name: str, rows: int, columns: int, element: str, tcp: bool = False) -> Case:
    site = Site(tcp)
    mpi = partial(site.launch, "openmpi")
    transport: dict[str, list[int | str]] = (
        {"buffer": ["default", 2 * MIB]} if tcp else {"single_copy": ["cma", "none"]})
    return Case(
        name, "us", False, lambda seconds: seconds * 1e6,
        {"rows": rows, "columns": columns, "element": element, "link": "tcp" if tcp else "local"}, [
            Contender(TAILRACE, partial(site.launch, "tailrace"),
                      settings={"spin": 2000, "staging": 4 * MIB},
                      method="a clique with one buffer on each side"),
            Contender("fftw", mpi, settings={"way": "fftw"}, knobs=transport,
                      method="fftwf_mpi_plan_many_transpose over Open MPI, out of place, with "
                             "FFTW_MEASURE and FFTW_DESTROY_INPUT, on huge pages"),
            Contender("openmpi", mpi, settings={"way": "packed"},
                      knobs={"tile": [32, 8, 128], "turn": ["unpacking", "packing"], **transport},
                      method="packing, MPI_Alltoallv and unpacking, with a tiled transposition at "
                             "-O3 -march=native, on huge pages"),
            Contender(LIMIT, mpi, settings={"way": "memcpy"},
                      method="each rank copies its share with memcpy, both at once"),
        ], service=site.running)


def cases() -> list[Case]:
    return [_turn("turn_50x5000", 50, 5000, "float"), _turn("turn_750x5000", 750, 5000, "float"),
            _turn("turn_1024", 1024, 1024, "complex"), _turn("turn_4096", 4096, 4096, "complex"),
            _turn("turn_4096_network", 4096, 4096, "complex", tcp=True)]
