"""What a healthy node shows for a while after a reset or a boot."""

from dataclasses import replace

import pytest

from driver.cluster import seen
from made_up import DOUBLE_BIT, HELD_FOR_ECC, SKEW, blind
from smedic.model.findings import Remedy, fail
from smedic.model.probes import Output
from smedic.policy.tracking import while_settling
from smedic.remote.detached import CommandState, Reply
from smedic.repair import scripts
from smedic.repair.step_context import Examine, Send

LINKS_DOWN = fail("inactive", "has 2 links down", Remedy.RESET, gpu=0, settles=True).of("nvlink")
NO_DRIVER = fail("driver-not-loaded", "the driver is not loaded", Remedy.REBOOT, settles=True).of("gpu")
MINUTE = 60


@pytest.fixture
def node(fake, runner, monkeypatch):
    """`node(*findings, lasting=SECONDS)` has them for that long after each command, and with `already` from now."""
    runner.configure(pause=30)
    answer = runner._answer

    def node(*findings, lasting, already=False, mig_code=0):
        disturbed = [fake.now if already else 0]

        def settle(name, request):
            if isinstance(request, Examine):
                return seen(*findings) if fake.now < disturbed[-1] + lasting else seen()
            if not isinstance(request, Send) or request.command.verb != "start":
                return answer(name, request)
            if "mig" in request.command.argv:
                return Reply(CommandState.DONE, output=Output("it said no\n", exit_code=mig_code))
            disturbed.append(fake.now)
            return Reply(CommandState.REBOOTED) if "systemctl reboot" in request.command.argv else answer(name, request)

        monkeypatch.setattr(runner, "_answer", settle)

    return node


def write(runner, steps):
    runner.write("own", f"summary: s\nsteps: [drain, wait, {steps}]")


@pytest.mark.parametrize("step", ["reset", "reboot"])
@pytest.mark.parametrize("finding", [LINKS_DOWN, NO_DRIVER, blind("xid")], ids=lambda finding: finding.label)
def test_checks_with_no_retries_wait_for_what_settles_or_is_unknown(fake, runner, node, step, finding):
    write(runner, f"{step}, resume: {{retries: 0, escalate: replace}}")
    node(finding, lasting=9 * MINUTE)
    runner.run("own")
    assert (runner.ending(), fake.slurm.holds) == (("done", "back in service"), {})


@pytest.mark.parametrize(("finding", "minutes"), [(LINKS_DOWN, 10), (DOUBLE_BIT, 0)])
def test_a_failure_escalates_once_it_has_had_its_time(fake, runner, node, finding, minutes):
    write(runner, "reboot, resume: {escalate: replace}")
    node(finding, LINKS_DOWN, lasting=999 * MINUTE)
    began = fake.now
    runner.run("own")
    assert f"replace the part. own: resume failed: it fails {finding.label}" in fake.slurm.holds["gpu01"]
    assert (fake.now - began) // MINUTE == minutes


def test_a_fix_beside_what_settles_waits_with_it(runner, node):
    write(runner, "reset, resume: {retries: 0}")
    node(SKEW, LINKS_DOWN, lasting=5 * MINUTE)
    runner.run("own")
    assert runner.ending()[0] == "done"


@pytest.mark.parametrize("step", ["diagnose", "compare"])
def test_a_test_and_a_comparison_wait_too(fake, runner, node, step):
    write(runner, f"reset, {step}: {{optional: true}}, hold: enough")
    node(LINKS_DOWN, lasting=5 * MINUTE)
    began = fake.now
    runner.run("own")
    assert fake.now - began > 5 * MINUTE


@pytest.mark.parametrize("finding", [while_settling(LINKS_DOWN, 30), blind("xid")], ids=lambda finding: finding.label)
def test_a_node_that_someone_else_has_just_booted_gets_its_time(fake, runner, node, finding):
    write(runner, "resume: {retries: 0}")
    if finding.check == "xid":
        fake.slurm.boot("gpu01")
    node(finding, lasting=9 * MINUTE, already=True)
    runner.run("own")
    assert runner.ending()[0] == "done"


def test_a_node_that_boots_again_and_again_goes_to_a_person(runner, node):
    write(runner, "resume: {retries: 0}")
    node(while_settling(LINKS_DOWN, 30), lasting=999 * MINUTE, already=True)
    runner.run("own")
    assert runner.ending()[0] == "needs-a-person"


def test_sweeps_stay_away_from_a_repair_that_waits_until_the_node_has_settled(fake, runner, node):
    write(runner, "reset, approve, resume")
    fake.slurm.hold("gpu01", HELD_FOR_ECC)
    node(lasting=0)
    runner.run("own")
    fake.set("gpu01", NO_DRIVER)
    fake.sweep()
    assert fake.slurm.holds["gpu01"].startswith("smedic: ecc/uncorrectable (reset)")
    fake.sweep(2)
    assert fake.slurm.holds["gpu01"].startswith("smedic: gpu/driver-not-loaded (reboot)")


@pytest.mark.parametrize(
    ("code", "findings", "ending"),
    [
        (1, [], "needs a person: own: reboot failed: MIG is not restored: it said no"),
        (scripts.BAD_LAYOUT, [], "needs a person: own: reboot failed: MIG is not restored: it said no"),
        (scripts.NO_DRIVER, [replace(NO_DRIVER, settles=False)], "replace the part. own: resume failed: it fails gpu/"),
    ],
)
def test_where_mig_is_not_restored_after_a_reboot_only_the_checks_ask_for_a_part(
    fake, runner, node, monkeypatch, code, findings, ending
):
    monkeypatch.setattr(scripts, "mig_layout", lambda *arguments: {0: ["7g.80gb"]})
    write(runner, "reboot: {escalate: replace}, resume: {escalate: replace}")
    node(*findings, lasting=999 * MINUTE, mig_code=code)
    runner.run("own")
    assert ending in fake.slurm.holds["gpu01"]
