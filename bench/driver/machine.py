"""The hardware that a suite runs on."""

import os
import platform
import re
from pathlib import Path

from .model import BenchError


def cores() -> list[int]:
    """One CPU of each physical core that this process may use; at least two."""
    chosen: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        chosen.setdefault(siblings.read_text() if siblings.exists() else str(cpu), cpu)
    # A small virtual machine may have only the two threads of one core.
    cpus = list(chosen.values()) if len(chosen) > 1 else sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        raise BenchError("this suite needs two CPUs")
    return cpus


def describe() -> str:
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return (f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} CPUs, "
            f"Linux {platform.release()}")
