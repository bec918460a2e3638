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
    if not test.failed:
        for error in test.errors:
            yield warn("test-warning", f"passed {test.name} with a warning: {error.text}", gpu=error.gpu)
        return
    for error in test.errors:
        message = f"failed {test.name}: {BOILERPLATE.sub('', error.text)}"
        if error.cause in (Cause.PERSISTENCE, Cause.ENVIRONMENT):
            yield warn(error.cause, message, gpu=error.gpu)
        elif error.cause in (Cause.BUSY, Cause.TOOL):
            yield unknown(error.cause, message, gpu=error.gpu)
        else:
            yield fail(error.cause, message, REMEDIES.get(error.cause, Remedy.RESET), gpu=error.gpu)

    named = {error.gpu for error in test.errors}
    # One GPU's error in `software` marks every GPU as failed, and so may an error that names none.
    if None in named or (named and test.name == "software"):
        return
    unexplained: list[int | None] = [*sorted(gpu for gpu in test.failed_gpus if gpu not in named)]
    for gpu in unexplained if named or unexplained else [None]:
        if test.name in ("Persistence Mode", "Environment Variables"):
            yield warn(Cause.PERSISTENCE if test.name.startswith("P") else Cause.ENVIRONMENT, f"failed {test.name}")
        else:
            yield fail(Cause.OTHER, f"failed {test.name}", Remedy.RESET, gpu=gpu)
