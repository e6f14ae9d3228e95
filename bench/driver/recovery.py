"""The suite `recovery`: what a crash costs the survivors. Its programs report seconds."""

from . import launchers
from .model import LIMIT, TAILRACE, Case, Contender


def cases() -> list[Case]:
    return [Case("reclaim_ms", "ms", False, lambda seconds: seconds * 1e3, {"size": 1 << 30}, [
        Contender(TAILRACE, launchers.single("bench_recovery_tailrace"),
                  method="from SIGKILL until the whole pool is allocated again"),
        Contender(LIMIT, launchers.single("bench_recovery_limit"),
                  method="from SIGKILL to end-of-file on a bare process's socket"),
    ])]
