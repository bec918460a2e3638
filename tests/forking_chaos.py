"""The fault test's cluster, with most runs of smedic on the head node forked and not started anew."""

import json
import shlex
import time
from contextlib import suppress
from itertools import count

from chaos.cluster import HISTORY, SHARED, ChaosCluster

PRELUDE = """
import os, pathlib, time
pathlib.Path("/run/smedic-{number}.pid").write_text(str(os.getpid()))
os.environ |= dict(CHAOS_RUN="{number}", SMEDIC_STATE_DIR="{history}", PATH="{shared}/bin:" + os.environ["PATH"])
time.sleep(0.7)
"""
"""It sleeps for as long as the imports would take, since rounds and quiet periods are paced by smedic's runs."""
STARTED_ANEW = 2
"""The fork server does not pay for itself in a scenario with so few runs."""


class ForkingCluster(ChaosCluster):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.copy, self.runs = None, count()

    def use_copy(self, folder):
        self.copy, self.program = folder, f"env PYTHONPATH={folder} smedic"

    def smedic(self, command):
        if next(self.runs) < STARTED_ANEW:
            return super().smedic(command)
        number, began = next(self.numbers), time.time()
        prelude = PRELUDE.format(number=number, history=HISTORY, shared=SHARED)
        self.running[number] = "head"
        try:
            outcome = self.bed.forks(self.copy).start([*shlex.split(command), "--json"], prelude=prelude)
            code, stdout, log = outcome.result()
        finally:
            del self.running[number]
        report = None
        with suppress(ValueError):
            report = json.loads(stdout)
        self.record("run", id=number, command=command, began=began, code=code, report=report, log=log)
        return report
