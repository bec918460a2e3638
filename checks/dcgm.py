"""It reads the JSON and the tables of DCGM 2.1 to 4.6, of any level. An error's id decides its code; where there is no
id, its text does. DCGM runs one diagnostic at a time, and a site's prolog or epilog may need it, so by default the
check stays away from nodes that have a job.

It skips a node in service whose prolog or epilog runs `dcgmi diag`, unless you set `checks.dcgm.enabled: true` or
give `--check dcgm`. The search reads those scripts, the programs that they name by full path, and their `.d` folders.
If yours calls dcgmi in another way, set `enabled: false`.

| Code | Status | Remedy | Meaning |
|---|---|---|---|
| `faulty-memory` | fail | replace | A failed remap, too many retired pages, the SRAM limit, or wrong data read back. |
| `hardware` | fail | replace | A corrupt infoROM, or a failed EUD test. |
| `needs-reboot` | fail | reboot | A GPU is lost, or asks for a reboot. |
| `memory-error` | fail | reset | Double-bit or uncontained errors, or too many corrected ones. |
| `needs-reset` | fail | reset | A remap, a page retirement or a recovery action is pending. |
| `link` | fail | reset | A PCIe link, an NVLink or an NVSwitch is down or has errors. |
| `degraded` | fail | reset | An Xid, or too little power or bandwidth. |
| `test-failed` | fail | reset | A test failed for another reason, or gave none. |
| `slowed-down` | fail | fix | Heat, the power brake or another hardware slowdown, as in `thermal`. |
| `drain-p2p` | fail | fix | A GPU waits for peer traffic to stop. |
| `driver-mismatch` | fail | fix | CUDA does not fit the driver. |
| `fabric-not-ready` | fail | fix | Fabric Manager or IMEX is not ready. |
| `software` | fail | fix | A forbidden driver, a missing library, or no access to a device file. |
| `gpu-busy` | unknown | | A test failed because something else uses the GPU. |
| `tool-error` | unknown | | DCGM itself failed, or its exit code contradicts its report. |
| `cannot-run` | unknown | | The diagnostic did not start. |
| `nothing-ran` | unknown | | Every test was skipped. |
| `persistence-mode` | warn | | A test failed because persistence mode is off. |
| `environment` | warn | | A test failed for a variable or a setting, such as ECC off or few PCIe lanes. |
| `tests-skipped` | warn | | A deep diagnostic skipped all its load tests, or all those beyond level 2. |
| `test-warning` | warn | | A test that did not fail has a warning. |
| `mig` | skip | | The diagnostic refuses this MIG layout. |
"""

import re
from collections.abc import Iterator

from pydantic import Field

from smedic.api import (
    Cause,
    CheckSettings,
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
    Cause.SLOWED_DOWN: Remedy.FIX,
    Cause.DRAIN_P2P: Remedy.FIX,
    Cause.DRIVER_MISMATCH: Remedy.FIX,
    Cause.FABRIC: Remedy.FIX,
    Cause.SOFTWARE: Remedy.FIX,
}
"""Any other cause that fails a node gets a reset, after which a new run tells more."""

# DCGM ends most errors with the same advice, which the remedy replaces.
BOILERPLATE = re.compile(r"^GPU \d+ (?=[A-Z])|Check DCGM and system logs for errors\..*?Rerun diagnostics\.")


class DcgmSettings(CheckSettings):
    idle_only: bool = Field(default=True, description="Skip nodes with a job, whose prolog or epilog may need DCGM.")


@check("dcgm")
def dcgm(diagnostic: Diagnostic, settings: DcgmSettings) -> Iterator[Finding]:
    """NVIDIA's own diagnostic at level 1, which reads state and puts no load on the GPUs."""
    yield from problems_in(diagnostic)
    ran = sum(test.ran for test in diagnostic.tests)
    load_tests = [test for test in diagnostic.tests if test.is_load_test]
    hardest = [test for test in load_tests if test.is_stress_test] or load_tests
    if ran and hardest and not any(test.ran for test in hardest):
        yield warn("tests-skipped", f"dcgmi skipped {', '.join(test.name for test in load_tests if not test.ran)}")
    if not (_has_failed(diagnostic) or diagnostic.exit_code):
        yield passed(f"{count(ran, 'test')} passed") if ran else unknown("nothing-ran", "dcgmi skipped every test")


def problems_in(diagnostic: Diagnostic) -> Iterator[Finding]:
    """What went wrong, whichever tests were skipped."""
    if diagnostic.refusal:
        yield _refused(diagnostic.refusal)
    for test in diagnostic.tests:
        yield from _problems(test)
    if diagnostic.exit_code and not _has_failed(diagnostic):
        yield unknown("tool-error", f"dcgmi shows no failed test, but its exit code is {diagnostic.exit_code}")


def _has_failed(diagnostic: Diagnostic) -> bool:
    return bool(diagnostic.refusal) or any(test.failed for test in diagnostic.tests)


def _refused(why: str) -> Finding:
    if re.search(r"\bMIG\b", why):
        return skip("mig", "the diagnostic does not run with this MIG layout")
    if "GPU is lost" in why:
        return fail(Cause.NEEDS_REBOOT, "dcgmi cannot run because a GPU is lost", Remedy.REBOOT)
    if "GPU requires reset" in why:
        return fail(Cause.NEEDS_RESET, "dcgmi cannot run because a GPU needs a reset", Remedy.RESET)
    # The last line is the one that names the cause.
    return unknown("cannot-run", f"dcgmi cannot run: {why.strip().splitlines()[-1].strip().removeprefix('Error: ')}")


def _problems(test: DiagnosticTest) -> Iterator[Finding]:
    for error in test.errors:
        message = f"failed {test.name}" if test.failed else f"has a warning from {test.name}"
        if why := BOILERPLATE.sub("", error.text).strip():
            message += f": {why}"
        if not test.failed:
            yield warn("test-warning", message, gpu=error.gpu)
        elif error.cause in (Cause.PERSISTENCE, Cause.ENVIRONMENT):
            yield warn(error.cause, message, gpu=error.gpu)
        elif error.cause in (Cause.BUSY, Cause.TOOL):
            yield unknown(error.cause, message, gpu=error.gpu)
        else:
            remedy = REMEDIES.get(error.cause, Remedy.RESET)
            settles, read_twice = error.cause in (Cause.FABRIC, Cause.LINK), error.cause is Cause.SLOWED_DOWN
            yield fail(error.cause, message, remedy, gpu=error.gpu, settles=settles, read_twice=read_twice)
    if test.warned and not test.errors:
        yield warn("test-warning", f"has a warning from {test.name}")
