"""Real Slurm on a lab's hosts. It ends with the lab."""

import os
from pathlib import Path

from lab import eventually

# The lab's root may not set groups, as Slurm would if it took itself for root.
_AS_NOBODY = ["unshare", "--map-user=nobody", "--map-group=nogroup"]

_CONFIGURATION = """ClusterName=lab
SlurmctldHost=head({head})
SlurmUser=nobody
SlurmdUser=nobody
AuthInfo=socket=/run/slurm/munge
StateSaveLocation=/run/slurm/state
SlurmdSpoolDir=/run/slurm/%n/spool
TmpFS=/run/slurm/%n/tmp
SlurmctldPidFile=/run/slurm/pid
SlurmdPidFile=/run/slurm/%n/pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
TaskProlog=/run/slurm/prolog
SelectType=select/cons_tres
SlurmdParameters=config_overrides
MailProg=/bin/true
KillWait=2
SlurmdTimeout=10
PartitionName=all Nodes=ALL Default=YES OverSubscribe=FORCE:8
"""


class Slurm:
    def __init__(self, lab, head):
        home = Path("/run/slurm")
        (home / "state").mkdir(parents=True)
        nodes = "".join(f"NodeName={host.name} NodeAddr={host.ip(1)} CPUs=8\n"
                        for host in lab.members)
        (home / "slurm.conf").write_text(_CONFIGURATION.format(head=head) + nodes)
        (home / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (home / "prolog").write_text('#!/bin/sh\necho "export TAILRACE_DIR=/run/$(hostname)"\n')
        (home / "prolog").chmod(0o755)
        (home / "key").write_bytes(os.urandom(128))
        (home / "key").chmod(0o600)

        daemons = [lab.start(self.command(
            "munged", "--foreground", "--force", f"--socket={home}/munge", f"--key-file={home}/key",
            f"--pid-file={home}/munge.pid", f"--seed-file={home}/seed"))]

        def await_daemons(condition):
            eventually(lambda: condition() or not all(each.running() for each in daemons))
            assert all(each.running() for each in daemons), "Slurm did not start"

        await_daemons((home / "munge.pid").exists)
        daemons.append(lab.start(self.command("slurmctld", "-D", "-c", "-i")))
        daemons[-1].await_text("Running as primary controller")
        for host in lab.members:
            for directory in ("spool", "tmp"):
                (home / host.name / directory).mkdir(parents=True)
            daemons.append(host.start(self.command("slurmd", "-D", "-N", host.name)))

        def all_idle():
            asked = lab.start(self.command("sinfo", "--noheader", "--Node", "--format=%T"))
            return asked.wait() == 0 and asked.lines() == ["idle"] * len(lab.members)

        await_daemons(all_idle)
        # From here on, what they say would only bury the cause of a failure.
        del lab.jobs[lab.jobs.index(daemons[0]):]

    @staticmethod
    def command(*words):
        """The words that run one of Slurm's programs."""
        return ["env", "SLURM_CONF=/run/slurm/slurm.conf", *_AS_NOBODY, *words]
