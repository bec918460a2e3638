import re
from collections.abc import Iterator

from smedic.api import (
    Cause,
    Diagnostic,
    DiagnosticTest,
    Finding,
    Remedy,
    check,
    count,
    fail,
    passed,
    skip,
    unknown,
    warn,
)

REMEDIES = {
    Cause.FAULTY_MEMORY: Remedy.REPLACE,
    Cause.HARDWARE: Remedy.REPLACE,
    Cause.NEEDS_REBOOT: Remedy.REBOOT,
    Cause.DRIVER_MISMATCH: Remedy.FIX,
    Cause.FABRIC: Remedy.FIX,
    Cause.SOFTWARE: Remedy.FIX,
}
"""For the other causes that fail a node it is a reset, after which a new run tells more."""

# DCGM ends most errors with the same advice, which the remedy replaces.
BOILERPLATE = re.compile(r"^GPU \d+ (?=[A-Z])|Check DCGM and system logs for errors\..*?Rerun diagnostics\.")


@check("dcgm")
def dcgm(diagnostic: Diagnostic) -> Iterator[Finding]:
    """NVIDIA's own diagnostic at level 1, which reads state and puts no load on the GPUs."""
    if diagnostic.refusal:
        yield _refused(diagnostic.refusal)
    for test in diagnostic.tests:
        yield from _problems(test)
    if diagnostic.refusal or any(test.failed for test in diagnostic.tests):
        return
    ran = sum(test.ran for test in diagnostic.tests)
    if diagnostic.exit_code:
        yield unknown("tool-error", f"dcgmi shows no failed test, but its exit code is {diagnostic.exit_code}")
    elif not ran:
        yield unknown("nothing-ran", "dcgmi skipped every test")
    else:
        yield passed(f"{count(ran, 'test')} passed")


def _refused(why: str) -> Finding:
    if re.search(r"\bMIG\b", why):
        return skip("mig", "the diagnostic does not run with this MIG layout")
    if "GPU is lost" in why:
        return fail(Cause.NEEDS_REBOOT, "dcgmi cannot run because a GPU is lost", Remedy.REBOOT)
    if "GPU requires reset" in why:
        return fail(Cause.NEEDS_RESET, "dcgmi cannot run because a GPU needs a reset", Remedy.RESET)
    # The last line is the one that names the cause.
    return unknown("cannot-run", f"dcgmi cannot run: {why.strip().splitlines()[-1].removeprefix('Error: ')}")


def _problems(test: DiagnosticTest) -> Iterator[Finding]:
    for error in test.errors:
        why = BOILERPLATE.sub("", error.text).strip()
        message = f"{'failed' if test.failed else 'has a warning from'} {test.name}{': ' if why else ''}{why}"
        if not test.failed:
            yield warn("test-warning", message, gpu=error.gpu)
        elif error.cause in (Cause.PERSISTENCE, Cause.ENVIRONMENT):
            yield warn(error.cause, message, gpu=error.gpu)
        elif error.cause in (Cause.BUSY, Cause.TOOL):
            yield unknown(error.cause, message, gpu=error.gpu)
        else:
            yield fail(error.cause, message, REMEDIES.get(error.cause, Remedy.RESET), gpu=error.gpu)
    if test.warned and not test.errors:
        yield warn("test-warning", f"has a warning from {test.name}")
