"""DCGM's load test, for playbooks and `smedic diag` alike: its command, and what its end says about a node."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from smedic.checks.dcgm import problems_in
from smedic.model.findings import DIAG, TIMED_OUT, TOOL_MISSING, Finding, Remedy, Status, fail, passed, unknown, warn
from smedic.model.labels import TESTS_SKIPPED
from smedic.model.probes import PROBES, Output, Unavailable
from smedic.model.records import Evidence, Observation
from smedic.parsers.dcgm import Diagnostic
from smedic.parsers.dcgm.results import LOAD_TESTS
from smedic.policy.diag import kinds_within
from smedic.remote.detached import CommandState, DetachedCommand, JobGuard, Reply
from smedic.repair.step_context import StepContext
from smedic.settings.schema import Settings
from smedic.util.words import count, listed, span

_NOT_STOPPED = "not-stopped"


def abandon_after(settings: Settings) -> float:
    """How long a node goes on with a diagnostic that nobody asks about. It has ended well before its lease does."""
    return settings.diag.lease / 2


def command(settings: Settings, level: int, timeout: float) -> DetachedCommand:
    argv = ["dcgmi", "diag", "-r", str(level), "-j"]
    if settings.diag.parameters:
        argv += ["-p", settings.diag.parameters]
    return DetachedCommand("start", "", tuple(argv), timeout, JobGuard.WATCHED, abandon_after(settings))


def record(
    ctx: StepContext, reply: Reply, level: int, timeout: float, *, must_verify: bool = True, was_stopped: bool = False
) -> tuple[Finding, ...]:
    """Judge the node's last reply, and put the findings and dcgmi's output into the history."""
    name, is_silent = ctx.repair.node, reply.state is CommandState.SILENT
    findings: tuple[Finding, ...]
    if is_silent and not ctx.repair.has_started:
        findings = (about(level, unknown(_NOT_STOPPED, f"it may have started: {reply.detail}")),)
    elif reply.state in (CommandState.GONE, CommandState.REBOOTED) and not ctx.repair.has_started:
        findings = (about(level, unknown("cannot-run", "it could not be started: the node has lost it")),)
    elif is_silent and was_stopped:
        findings = (about(level, unknown(_NOT_STOPPED, f"it may still run: {reply.detail}")),)
    else:
        findings = judge(reply, level, timeout, must_verify=must_verify)
    evidence = (Evidence.of(name, f"dcgmi diag -r {level}", (DIAG,), reply.output),) if reply.output else ()
    ctx.transaction.observe(name, Observation(findings, complete=False, evidence=evidence), ctx.now)
    if any(finding.status is not Status.UNKNOWN for finding in findings):
        ctx.transaction.tested(name, *kinds_within(level), has_result=True)
    return findings


def may_run_on(findings: Sequence[Finding]) -> bool:
    return any(finding.code == _NOT_STOPPED for finding in findings)


def judge(reply: Reply, level: int, timeout: float, *, must_verify: bool = True) -> tuple[Finding, ...]:
    """Skipped tests warn. With `must_verify`, a GPU that has had none of the level's own tests makes it unknown."""
    output = reply.output if reply.state is CommandState.DONE else None
    findings = list(_results(output, level, must_verify=must_verify)) if output else []
    # A warning about the node is no gap in the tests.
    if any(finding.status.rank > Status.WARN.rank or finding.code == TESTS_SKIPPED for finding in findings):
        findings = [finding for finding in findings if finding.is_problem]
    return tuple(about(level, finding) for finding in findings or [_no_result(reply, timeout)])


def about(level: int, finding: Finding) -> Finding:
    detail = finding.message if finding.gpu is None else finding.detail
    return replace(finding, check=DIAG, level=level, message=f"level {level}: {finding.message}", detail=detail)


def without_level(finding: Finding) -> str:
    """The message that the finding had before `about`."""
    return finding.detail if finding.gpu is None else f"GPU {finding.gpu} {finding.detail}"


def _no_result(reply: Reply, timeout: float) -> Finding:
    match reply.state:
        case CommandState.MISSING:
            return unknown(TOOL_MISSING, f"{reply.detail} is not installed")
        case CommandState.TAKEN:
            return unknown("cannot-run", "smedic has other work running there")
        case CommandState.RUNNING:
            return unknown(_NOT_STOPPED, "it may still run: dcgmi does not end")
        case CommandState.JOB:
            return unknown("stopped", "stopped, because a job is on the node")
        case CommandState.ABANDONED:
            return unknown("stopped", "the node stopped it, having heard nothing from smedic for too long")
        case CommandState.TIMEOUT:
            return unknown(TIMED_OUT, f"dcgmi did not finish in {span(timeout)}")
        case CommandState.STUCK:
            return fail("stuck", "dcgmi had to be killed, and its tests may run on", Remedy.REBOOT)
        case CommandState.GONE | CommandState.REBOOTED:
            return fail("crashed", "the diagnostic vanished, as it does when the node reboots", Remedy.FIX)
        case CommandState.SILENT:
            return fail("crashed", f"the node stopped answering under load: {reply.detail}", Remedy.FIX)
    return unknown("stopped", f"stopped, because {reply.detail}")


def _results(output: Output, level: int, *, must_verify: bool) -> Iterator[Finding]:
    diagnostic = PROBES[Diagnostic].read(output)
    if isinstance(diagnostic, Unavailable):
        yield unknown(diagnostic.code, diagnostic.message)
        return
    assert isinstance(diagnostic, Diagnostic)
    findings = list(problems_in(diagnostic))
    for finding in findings:
        if finding.status is Status.SKIP:
            yield unknown("nothing-verified", f"{finding.message}, so nothing is verified")
        else:
            yield finding
    # DCGM may skip what comes after a failure.
    if not diagnostic.refusal and all(finding.status is not Status.FAIL for finding in findings):
        yield from _coverage(diagnostic, level, must_verify=must_verify)


def _coverage(diagnostic: Diagnostic, level: int, *, must_verify: bool) -> Iterator[Finding]:
    ran = {test.key: test for test in diagnostic.tests if test.ran}
    requested = [name for least, names in LOAD_TESTS.items() if least <= level for name in names]
    gaps = [name for name in requested if name not in ran]
    partly = [ran[name] for name in requested if name in ran and ran[name].skipped_gpus]
    gaps += [f"{test.name} on {listed('GPU', test.skipped_gpus)}" for test in partly]
    own = [ran[name] for name in LOAD_TESTS[level] if name in ran]
    covers_every_gpu = bool(own) and not set.intersection(*(set(test.skipped_gpus) for test in own))
    if not ran or (must_verify and not covers_every_gpu):
        yield unknown("nothing-verified", f"dcgmi skipped {', '.join(gaps)}, so level {level} is not verified")
    elif gaps:
        yield warn(TESTS_SKIPPED, f"dcgmi skipped {', '.join(gaps)}")
    else:
        yield passed(f"{count(len(ran), 'test')} passed")
