"""The shell that cleans up after a network test. It reads the very script that smedic has written."""

import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from sim.slurm_commands import NotSimulated
from sim.timeline import Timeline
from smedic.slurm.client import SlurmError
from smedic.slurm.processes import Cleaner

_RESTORE = re.compile(r"restore\(\) \{ (.*) \| grep -qE '(.*?)' \|\| (.*); \}; again restore \|\| exit")
_DELETE = re.compile(r"delete\(\) \{ (.*) \|\| (.*) 2>&1 \| grep -q '(.*)'; \}; again delete")
TRIES = 60


class SimCleaner(Cleaner):
    def __init__(
        self, timeline: Timeline, run: Callable[..., str], start: Callable[[Callable[[], None]], object]
    ) -> None:
        """`run` takes the words of a Slurm command, and `start` makes a run of its own."""
        self.timeline, self._run, self._start, self._script = timeline, run, start, ""

    def set(self, script: str) -> None:
        self.timeline.stop_if_killed()
        self._script = script

    def release(self) -> None:
        process, script, self._script = self.timeline.current, self._script, ""
        if script and not (process and process.takes_its_children):
            self._start(partial(self._clean, script))

    def _clean(self, script: str) -> None:
        for line in script.splitlines():
            if parts := _RESTORE.fullmatch(line):
                is_held, drain = partial(self._prints, parts[1], parts[2]), partial(self._succeeds, parts[3])
                if not self._again(is_held, drain):
                    return
            elif parts := _DELETE.fullmatch(line):
                is_gone = partial(self._prints, parts[2], parts[3].replace(r"\|", "|"))
                self._again(partial(self._succeeds, parts[1]), is_gone)
            elif re.fullmatch(r"(scontrol|scancel) [\w .=-]+", line):
                self._succeeds(line)
            else:
                raise NotSimulated(line)

    def _again(self, *either: Callable[[], bool]) -> bool:
        for _ in range(TRIES):
            if any(attempt() for attempt in either):
                return True
            self.timeline.wait(1)
        return False

    def _succeeds(self, command: str) -> bool:
        with suppress(SlurmError):
            self._run(*shlex.split(command))
            return True
        return False

    def _prints(self, command: str, pattern: str) -> bool:
        try:
            text = self._run(*shlex.split(command))
        except SlurmError as error:
            text = str(error)
        return bool(re.search(pattern, text, re.MULTILINE))
