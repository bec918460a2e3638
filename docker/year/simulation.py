"""One cluster over one period, with or without unattended repairs."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from unittest.mock import patch

from sim import detached, machine
from sim.head import UNATTENDED
from sim.timeline import START
from year.cluster import YearCluster
from year.cron import TICK, Cron
from year.head import CHECKS, YearHead
from year.pager import Pager
from year.people import People
from year.shortcuts import QuickHead
from year.sparing_cron import SparingCron
from year.tally import Tally
from year.troubles import DAY, MINUTE, Trouble, draw

BOOT, DIAGNOSTIC, RESET = 8 * MINUTE, 10 * MINUTE, MINUTE


@dataclass(frozen=True)
class Year:
    is_unattended: bool
    size: int = 1000
    days: float = 365
    seed: int = 1
    has_shortcuts: bool = True
    settings: Mapping[str, Any] = field(default_factory=dict)
    """In place of smedic's defaults."""

    def run(self, troubles: list[Trouble] | None = None, each_day: Callable[[Tally], None] = lambda _: None) -> Tally:
        playbooks = {"unattended": UNATTENDED if self.is_unattended else (), **self.settings.get("playbooks", {})}
        settings = {"default_checks": CHECKS, **self.settings, "playbooks": playbooks}
        with ExitStack() as stack:
            stack.enter_context(patch.object(machine, "BOOT_SECONDS", BOOT))
            cluster = YearCluster(self.size)
            stack.enter_context(patch.dict(detached.SECONDS, diagnostic=DIAGNOSTIC, reset=RESET))
            kind = QuickHead if self.has_shortcuts else YearHead
            head = stack.enter_context(kind.open(cluster, self.seed, **settings))
            assert isinstance(head, YearHead)
            tally, pager = Tally(cluster), Pager(cluster.trace)
            people, cron = People(cluster, head, pager), Cron(head)
            if isinstance(head, QuickHead):
                stack.enter_context(head.shortcuts())
                stack.callback(cluster.timeline.end)
                cron = SparingCron(head, cluster, pager, people)
            for trouble in draw(cluster.names, self.days, self.seed) if troubles is None else troubles:
                cluster.timeline.after(TICK + trouble.at, partial(_strike, cluster, trouble))
            cron.tick()
            while (left := START + self.days * DAY - cluster.timeline.now) > 0:
                cluster.timeline.advance(min(left, DAY))
                each_day(tally)
        return tally


def _strike(cluster: YearCluster, trouble: Trouble) -> None:
    for name in trouble.nodes:
        if cluster.nodes[name].strike(trouble):
            cluster.trace.add("passing" if trouble.is_harmless else "failure", name, trouble=trouble)
