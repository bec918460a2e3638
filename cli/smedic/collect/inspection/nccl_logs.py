"""Gathers the saved output of nccl-tests from all files, to judge it together as one network test."""

import re

from smedic.model.findings import Finding, unknown
from smedic.nettest.model import NETTEST, Judgement, Member, Result
from smedic.nettest.results import result_of_run, why_no_run
from smedic.nettest.verdict import judge
from smedic.parsers.nccl_tests import parse_runs
from smedic.slurm.topology import SwitchTopology, parse_topology

_TOPOLOGY = re.compile(r"^(?:Switch|Block)Name=\S+ .*\bNodes=", re.MULTILINE)


def is_topology(text: str) -> bool:
    return bool(_TOPOLOGY.search(text))


class NcclLogs:
    def __init__(self) -> None:
        self.results: list[Result] = []
        self.models: dict[str, str] = {}
        self.topology = SwitchTopology()

    def add(self, text: str) -> tuple[Finding, ...]:
        """Take the runs in the text. What names no host can only be a finding about the text itself."""
        runs = parse_runs(text)
        named = [run for run in runs if run.devices]
        self.results += map(result_of_run, named)
        self.models |= {device.host: device.model for run in named for device in run.devices}
        if any(run.rows for run in runs if not run.devices):
            why = "a table has no `Rank` lines before it, so its hosts are not known"
        elif not named:
            why = why_no_run(text)
        else:
            return ()
        return (unknown("not-tested", why).of(NETTEST),)

    def add_topology(self, text: str) -> None:
        self.topology = parse_topology("\n".join(line for line in text.splitlines() if is_topology(line)))

    def judgement(self) -> Judgement | None:
        leaves, in_block = self.topology.leaves, self.topology.kind == "block"
        members = [Member(host, model, leaves.get(host), in_block=in_block) for host, model in self.models.items()]
        return judge(members, self.results, is_saved=True) if members else None
