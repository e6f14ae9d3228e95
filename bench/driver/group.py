"""The suite `group`: two ranks on one host. Its programs report the seconds for one operation."""

from dataclasses import replace
from pathlib import Path

from . import launchers, local, machine
from .model import TAILRACE, Case, Command, Contender, Launcher, Settings

MIB = 1 << 20
Knobs = dict[str, list[int | str]]


def launched(program: str) -> Launcher:
    """Under `tailrace launch`."""
    return lambda settings, directory: [Command(
        [str(launchers.PROGRAMS / "tailrace"), "launch", "-n", str(settings["roles"]),
         *launchers.program_words(program, settings)], {"TAILRACE_DIR": str(directory)})]


def _peer(launch: Launcher) -> Launcher:
    """Adds the settings that only a peer's collectives have."""
    def with_choices(settings: Settings, directory: Path) -> list[Command]:
        # Both make a large temporary for each reduction.
        environment = dict(launchers.KEEP_FREED_MEMORY)
        if settings.get("algorithm"):
            name = f"OMPI_MCA_coll_tuned_{str(settings['work']).replace('broadcast', 'bcast')}"
            environment |= {"OMPI_MCA_coll_tuned_use_dynamic_rules": "1",
                            f"{name}_algorithm": str(settings["algorithm"])}
        if settings.get("component") == "sm":
            environment["OMPI_MCA_coll_sm_priority"] = "100"
        return [replace(command, environment={**command.environment, **environment})
                for command in launch(settings, directory)]
    return with_choices


OURS = Contender(TAILRACE, launched("bench_group_tailrace"), method="a Group, with blocking calls")
OPENMPI = Contender("openmpi", _peer(launchers.openmpi("bench_group_openmpi")),
                    method=f"{launchers.OPENMPI_OPTIONS}; --bind-to core")
MPICH = Contender("mpich", _peer(launchers.mpich("bench_group_mpich")),
                  method="UCX on shared memory only")


def _small(name: str, work: str, base: Settings, trips: int, *openmpi: Settings) -> Case:
    """Trials are too short to choose among Open MPI's forms, so each round counts its best."""
    forms = [replace(OPENMPI, settings=form, form=",".join(map(str, form.values())))
             for form in openmpi]
    return Case(name, "us", False, lambda seconds: seconds * 1e6 / trips, {**base, "work": work},
                [OURS, *(forms or [OPENMPI]), MPICH])


def _large(work: str, base: Settings, both: Knobs, openmpi: Knobs) -> Case:
    both = {**both, "single_copy": ["cma", "none"]}
    return Case(f"{work}_16MiB", "ms", False, lambda seconds: seconds * 1e3,
                {**base, "work": work, "size": 16 * MIB},
                [OURS, replace(OPENMPI, knobs={**both, **openmpi}), replace(MPICH, knobs=both)])


def _call(base: Settings) -> Case:
    """The peers are the suite `local`'s ping-pong. All of these report round trips a second."""
    return Case(
        "call_64B", "us", False, lambda trips: 1e6 / trips,
        {**base, "work": "latency", "size": 64, "stride": 256}, [
            Contender(TAILRACE, launched("bench_group_call"),
                      method="Calls::call() and get(), with 64 bytes each way"),
            replace(local.OPENMPI, method=f"MPI_Send and MPI_Recv each way; {OPENMPI.method}"),
            replace(local.MPICH, method=f"MPI_Send and MPI_Recv each way; {MPICH.method}"),
            replace(local.ZEROMQ, method="a message each way on ipc://, I/O threads unpinned",
                    settings={"depth": 1000, "stride": 16},
                    knobs={"socket": ["pair", "push"], "wait": ["block", "yield"],
                           "cpus": [base["cpus"], "any"]})])


def cases() -> list[Case]:
    cores = machine.cores()
    base: Settings = {"roles": 2, "cpus": f"{cores[0]},{cores[1]}"}
    in_place: Knobs = {"in_place": ["yes", "no"]}
    shared: Knobs = {"component": ["tuned", "sm"]}
    return [
        _small("pingpong_8B", "pingpong", base, 2),
        _small("barrier", "barrier", base, 1, {"component": "tuned"}, {"component": "sm"}),
        _small("allreduce_8B", "allreduce", base, 1, {"component": "tuned"}, {"component": "sm"}),
        _large("allreduce", base, in_place, {"algorithm": [0, 4, 5]}),
        _large("alltoall", base, {"in_place": ["no", "yes"]}, {}),
        _large("broadcast", base, {}, shared),
        _call(base),
    ]
