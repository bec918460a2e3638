"""Tells the owner of a job that a hardware fault has ended that it was not their code.

It looks at jobs of the last six hours, on nodes that went down, that Slurm drained, or that need more than a `fix`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from smedic.context import Context
from smedic.control.transaction import Transaction
from smedic.forensics.archive import Archive
from smedic.forensics.postmortem import postmortem
from smedic.forensics.verdict import Blame, Confidence, JobVerdict, outcome
from smedic.history import database
from smedic.model.cases import Case, Owner
from smedic.model.findings import Remedy
from smedic.model.records import Message
from smedic.notify.pager import Pager
from smedic.slurm.accounting import JobRun
from smedic.util.grouping import grouped
from smedic.util.words import count, inert, moment

RECENT = 6 * 3600
"""Seconds after a job's end for which a sweep may still find the fault behind it."""
MOST_RUNS = 20
"""Each takes some questions to Slurm. The rest wait for the next sweep."""


def mail_owners(context: Context, judged: dict[str, float]) -> None:
    """Judge the runs that have ended on nodes with a hardware fault. The lock is taken only for the messages."""
    seen, since = Transaction.read(context), context.clock.now() - RECENT
    cases = [*seen.state.open_cases, *database.closed_cases(seen.store.folder, since)]
    nodes = {case.node for case in cases if _is_hardware(case)}
    if not nodes:
        return
    archive = Archive(seen)
    runs = [*seen.slurm.runs_on(nodes, since, seen.clock.now()), *seen.slurm.recent_runs()]
    ended = {_id(run): run for run in runs if (run.end or 0) > since and nodes.intersection(run.nodes)}
    due = [run for id, run in ended.items() if id not in judged and run.state not in ("COMPLETED", "COMPLETING")]
    if not (due := due[:MOST_RUNS]):
        return
    verdicts = [one for run in due for one in postmortem(run.id, archive).runs if one.run.start == run.start]
    with Transaction.open(context) as transaction:
        pager = Pager(transaction)
        judged = {id: end for id, end in pager.state.judged_runs.items() if end > since}
        hit = (one for one in verdicts if _is_certain(one) and one.node in nodes and _id(one.run) not in judged)
        for user, own in grouped((one.run.user, one) for one in hit).items():
            pager.post(Message(pager.now, _subject(own), "\n".join(_body(own)), urgent=False, owner=user))
        pager.state = replace(pager.state, judged_runs=judged | {_id(run): run.end or 0 for run in due})
        pager.deliver()


def _id(run: JobRun) -> str:
    return f"{run.id} {run.start}"


def _is_hardware(case: Case) -> bool:
    is_grave = any(fault.remedy is not Remedy.FIX for fault in case.faults)
    return is_grave or bool(case.outside_hold and case.outside_hold.owner is Owner.SLURM) or case.silence is not None


def _is_certain(verdict: JobVerdict) -> bool:
    return verdict.blame is Blame.NODE and verdict.confidence is Confidence.LIKELY


def _subject(verdicts: Sequence[JobVerdict]) -> str:
    which = f"Job {verdicts[0].run.id} was" if len(verdicts) == 1 else f"{count(len(verdicts), 'job')} were"
    return f"{which} hit by a hardware fault"


def _body(verdicts: Sequence[JobVerdict]) -> Iterator[str]:
    for verdict in verdicts:
        run = verdict.run
        yield f"Your job {run.id} {outcome(run)} at {moment(run.end or 0)}."
        yield f"{inert(verdict.message)}\n"
    yield "The evidence points to the hardware, and not to your code. The admins have been told."
    yield "If Slurm has not requeued the job, you can submit it again as it is."
    yield f"For the evidence: smedic postmortem {verdicts[0].run.id}"
