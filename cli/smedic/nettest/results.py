"""Turns the output of nccl-tests into results. The exit code plays no part: it is 0 however slow a test was."""

import re
from dataclasses import replace

from smedic.nettest.model import Group, Outcome, Result, Round
from smedic.parsers.nccl_tests import NcclRun, launch_failure, parse_runs
from smedic.util.words import count, one_line

_SETUP_ERRORS = re.compile(
    r"invalid (?:usage|argument|device ordinal)|out of memory|driver version is insufficient|no kernel image"
)
"""They come from how the test was built or started."""
_AFTERWORD = re.compile(
    r'^(?:Try "srun --help".*|srun: error: \S+ tasks? \S+ Exited with exit code \d+)$', re.MULTILINE
)
"""What srun prints after the cause."""


def not_run(nodes: Group, round: Round, why: str) -> Result:
    """For a test that Slurm did not start, or that it cancelled."""
    return Result(nodes, Outcome.NOT_RUN, detail=one_line(why, 200), round=round.number, is_repeat=round.is_repeat)


def result_of(output: str, nodes: Group, round: Round, *, test: str, ranks: int, timed_out: bool) -> Result:
    """The result of one launch of `test`, such as `all_reduce`, from its stdout and stderr.

    `ranks` is how many were started on all the nodes together, and `timed_out` says that it was stopped from outside.
    """
    runs = parse_runs(output)
    run = max(runs, key=lambda run: len(run.devices), default=None)
    if run is None or not run.devices:
        return not_run(nodes, round, why_no_run(output, timed_out=timed_out))
    if run.ranks != ranks or len(run.hosts) != len(nodes):
        seen = f"{count(run.ranks, 'rank')} on {count(len(run.hosts), 'host')}"
        hint = "; set nettest.mpi, or build nccl-tests with MPI" if len(runs) > 1 else ""
        return not_run(nodes, round, f"the test had {seen}, not {ranks} on {len(nodes)}{hint}")
    result = result_of_run(replace(run, program=test))
    if result.outcome is Outcome.HANG and not timed_out and not run.failures:
        result = replace(result, outcome=Outcome.ERROR, detail=f"it ended early: {_last_line(output)}")
    return replace(result, nodes=nodes, round=round.number, is_repeat=round.is_repeat)


def result_of_run(run: NcclRun) -> Result:
    """The result of a run that lists its devices. The nodes are its hosts."""
    outcome, detail = _ending(run)
    test = run.collective or ""
    if run.groups > 1:
        test = f"{test or 'the test'} in {run.groups} groups"
    busbw = run.busbw if outcome is Outcome.DONE else None
    return Result(run.hosts, outcome, busbw, test, run.ranks, run.size, run.devices[0].model, one_line(detail, 200))


def why_no_run(output: str, *, timed_out: bool = False) -> str:
    """Why output lists no devices."""
    failures = [failure.text for run in parse_runs(output) for failure in run.failures]
    if why := launch_failure(output) or next(iter(failures), None):
        return f"the test did not start: {why}"
    if timed_out:
        return "the test did not start in time"
    return f"the test did not start: {_last_line(_AFTERWORD.sub('', output).strip() or output)}"


def _ending(run: NcclRun) -> tuple[Outcome, str]:
    if run.has_wrong_values:
        elements = sum(row.wrong for row in run.rows)
        return Outcome.WRONG, f"{elements:.0f} elements" if elements else count(run.failed_checks or 0, "failed check")
    if run.ranks == run.groups:
        return Outcome.NOT_RUN, "one rank tests nothing; use -g, or a build with MPI"
    if run.failed_checks is not None:
        return (Outcome.DONE, "") if run.busbw else (Outcome.NOT_RUN, "no row has a bandwidth; use larger sizes")
    if not run.failures:
        return Outcome.HANG, "its output stops"
    first = run.failures[0]
    detail = f"{first.text} (noticed by {first.host})" if first.host else first.text
    if _SETUP_ERRORS.search(first.text):
        return Outcome.NOT_RUN, f"the test did not start: {detail}"
    return Outcome.HANG if first.is_timeout else Outcome.ERROR, detail


def _last_line(output: str) -> str:
    return one_line(output.strip().rpartition("\n")[2], 150) or "it printed nothing"
