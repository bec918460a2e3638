"""The playbook `power-cycle`. tests/e2e/repair/test_dead_nodes.py runs it on real BMC clients and Slurm."""

from dataclasses import replace

import pytest

from driver.bmc import LEAK, SETTINGS, identity_of
from driver.network import FOUND, with_network
from made_up import HEALTHY, NO_ANSWER
from sim.timeline import Killed
from smedic.control import guards
from smedic.control.manual.power import Switching
from smedic.control.transaction import Transaction
from smedic.history.repairs import Stage
from smedic.model.findings import Remedy, fail, unknown, warn
from smedic.policy.switching import Switch
from smedic.remote.bmc import BmcError, PowerState
from smedic.repair import runs
from smedic.repair.step_context import Send
from smedic.slurm.jobs import Job
from smedic.status.concerns import concerns_of
from smedic.status.details import node_details

QUICK = """
    summary: s
    answers: slurm-hold/silent
    steps: [drain, wait, power-cycle: {deadline: 2m, escalate: replace}, resume]
"""
LOST = fail("lost", "GPU 3 does not answer", Remedy.REBOOT).of("gpu")
ECC = fail("uncorrectable", "GPU 2 has double-bit errors", Remedy.RESET).of("ecc")


class Site:
    def __init__(self, fake, runner):
        self.fake, self.runner = fake, runner
        runner.write("power-cycle", QUICK)
        self.configure()
        for name in fake.slurm.nodes:
            fake.set(name, identity=identity_of(name))
        fake.sweep()
        self.bmc = fake.bmcs["gpu01"]
        self.bmc.after_command = self.boot

    def configure(self, unattended="power-cycle,reboot,replace", bmc=SETTINGS):
        playbooks = {"dir": self.runner.folder, "pause": 0, "unattended": unattended.split(",")}
        parameters = {"parameters": {"reboot": {"boot_time": "1m"}}}
        self.fake.configure(bmc=bmc, playbooks=playbooks | parameters, settle_time=0)

    def change(self, flags=None, **changes):
        node = self.fake.slurm.nodes["gpu01"]
        flags = node.flags if flags is None else node.flags & {"DRAIN"} | set(flags)
        self.fake.slurm.nodes["gpu01"] = replace(node, flags=flags, **changes)

    def die(self, names="gpu01", *findings):
        self.fake.go_down(names)
        self.fake.set(names, NO_ANSWER, *findings)
        self.fake.sweep(4)

    def boot(self):
        if self.bmc.state is PowerState.ON:
            self.change(flags=(), state="IDLE", booted=self.fake.now)
            self.fake.set("gpu01", HEALTHY)

    def kill_after(self, command):
        def after():
            self.boot()
            if self.bmc.commands[-1] == command:
                self.bmc.after_command = self.boot
                raise Killed

        self.bmc.after_command = after
        with pytest.raises(Killed):
            self.runner.remediate()

    @property
    def plan(self):
        plan = self.runner.outlook()["gpu01"]
        return plan.stage, plan.note


@pytest.fixture
def site(fake, runner):
    return Site(fake, runner)


def test_a_dead_node_is_drained_and_reserved_before_the_cut_and_returns_after_its_boot(fake, runner, site):
    during = []
    site.bmc.after_command = lambda: (during.append([*fake.slurm.holds.values(), *fake.slurm.guards]), site.boot())
    site.die()
    runner.remediate()
    assert (runner.ending(), site.bmc.commands) == ((Stage.DONE, "back in service"), ["off", "on"])
    assert [(reason.endswith('; was "Not responding"'), guard) for reason, guard in during] == [(True, "gpu01")] * 2
    assert (fake.slurm.holds, fake.slurm.guards, fake.events("gpu01").count("power smedic")) == ({}, {}, 2)


def test_by_default_it_waits_for_approval(fake, runner, site):
    site.configure(unattended="replace")
    site.die()
    runner.remediate()
    assert (site.plan, site.bmc.commands, fake.slurm.writes) == ((Stage.APPROVAL, "for slurm-hold/silent"), [], [])
    assert "smedic approve gpu01" in [step.command for step in node_details("gpu01", fake.transaction()).steps]


@pytest.mark.parametrize("findings", [(), (warn("powered-off", "off").of("bmc"),)], ids=["silent", "seen off"])
def test_a_clock_that_was_ahead_does_not_put_off_the_cycle(fake, runner, site, findings):
    fake.leap = 40 * 86400
    site.die("gpu01", *findings)
    fake.leap = 0
    fake.set("gpu01", NO_ANSWER, replace(HEALTHY, check="bmc"))
    fake.sweep(5)
    runner.remediate()
    assert (runner.ending()[0], site.bmc.commands) == (Stage.DONE, ["off", "on"])


def test_a_clock_that_is_behind_does_not_make_a_silence_or_a_hold_older(fake, site):
    site.die()
    before, fake.leap = fake.transaction().record("gpu01"), -40 * 86400
    fake.sweep()
    after = fake.transaction().record("gpu01")
    assert (after.standing[0].since, after.held_since) == (before.standing[0].since, before.held_since)


def test_a_node_that_may_be_booting_gets_its_time(fake, runner, site):
    fake.go_down("gpu01")
    fake.sweep(3)
    runner.remediate()
    assert (site.plan[0], "it may be booting" in site.plan[1], fake.slurm.writes) == (Stage.SKIPPED, True, [])


@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        (lambda site: site.die("gpu01 gpu02 gpu03"), "gpu[01-03] went silent together"),
        (lambda site: site.die("gpu01", warn("powered-off", "off").of("bmc")), "smedic has not cut it"),
        (lambda site: site.die("gpu01", warn("unread", "no answer").of("bmc")), "its BMC cannot be used: no answer"),
        (lambda site: site.die("gpu01", fail("leak", "wet", Remedy.REPLACE).of("bmc")), "it has had a leak"),
        (lambda site: (site.fake.set("gpu02 gpu03 gpu04", warn("unread", "-").of("bmc")), site.die()), "the BMCs of"),
        (lambda site: (site.configure(bmc={}), site.die()), "the settings give it no BMC"),
        (lambda site: (site.die(), site.fake.set("gpu01", unknown("login", "no key").of("ssh"))), "its console"),
    ],
)
def test_slurms_hold_is_left_alone_where_the_sweeps_rule_a_cut_out(fake, runner, site, trouble, words):
    trouble(site)
    fake.sweep()
    runner.remediate()
    assert (site.plan[0], site.bmc.commands, fake.slurm.writes) == (Stage.PERSON, [], [])
    assert words in site.plan[1]


def test_a_silence_lasts_although_the_logins_fail_in_different_ways(fake, site):
    fake.go_down("gpu01")
    for finding in (NO_ANSWER, unknown("unreachable", "no route to host").of("ssh")) * 2:
        fake.set("gpu01", finding)
        fake.sweep()
    assert site.plan[0] is Stage.QUEUED


def test_a_leak_that_has_dried_still_rules_a_cut_out(fake, site):
    site.die("gpu01", fail("leak", "wet", Remedy.REPLACE).of("bmc"))
    fake.set("gpu01", NO_ANSWER, replace(HEALTHY, check="bmc"))
    fake.sweep(2)
    assert "it has had a leak" in site.plan[1]


def test_nodes_that_died_long_before_are_no_common_cause(fake, runner, site):
    site.die("gpu02 gpu03 gpu04")
    fake.sweep(2)
    site.die()
    runner.remediate()
    assert [name for name, bmc in fake.bmcs.items() if bmc.commands] == ["gpu01"]


@pytest.mark.parametrize(("trusted", "commands"), [(False, []), (True, ["off", "on"])])
def test_a_sites_command_cuts_power_only_with_no_identity(runner, site, trusted, commands):
    own = {f"{verb}_command": "true" for verb in ("status", "off", "on")}
    site.configure(bmc={"protocol": "command", "no_identity": trusted} | own)
    site.die()
    runner.remediate()
    assert site.bmc.commands == commands


def unreadable():
    raise BmcError("no answer")


@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        (lambda site: setattr(site.bmc, "owner", "gpu03"), "is that of gpu03"),
        (lambda site: setattr(site.bmc, "state", PowerState.OFF), "its power is off, and smedic has not cut it"),
        (lambda site: setattr(site.bmc, "error", BmcError("no answer")), "no answer"),
        (lambda site: setattr(site.bmc, "sensors", unreadable), "nothing rules out a leak"),
        (lambda site: site.bmc.shown.append(LEAK), "a leak at Cold plate"),
        (lambda site: site.fake.go_down("gpu02 gpu03"), "went silent together"),
        (lambda site: site.change(flags=["NOT_RESPONDING", "POWER_DOWN"]), "power it down"),
    ],
)
def test_not_even_force_cuts_the_power_against_what_the_bmc_or_slurm_shows(fake, runner, site, trouble, words):
    fake.go_down("gpu01")
    trouble(site)
    plan = runner.plan("power-cycle", force=True)[1][0]
    runner.run("power-cycle", force=True)
    note = runner.ending()[1] if plan.stage.is_open else plan.note
    assert (words in note, site.bmc.commands, fake.slurm.guards) == (True, [], {}), note


def test_the_power_of_a_node_that_slurm_hears_is_not_cut(runner, site):
    runner.run("power-cycle", force=True)
    assert runner.ending() == (Stage.PERSON, "its power is not cut: Slurm still hears its slurmd")
    assert site.bmc.commands == []


@pytest.mark.parametrize(("state", "jobs"), [("IDLE", ()), ("DOWN", (Job("7", "7", "COMPLETING", None, ("gpu01",)),))])
def test_it_waits_until_slurm_has_given_the_node_up(fake, runner, site, state, jobs):
    site.change(flags=["NOT_RESPONDING"], state=state)
    fake.slurm.jobs = jobs
    runner.run("power-cycle", force=True)
    fake.slurm.jobs = ()
    assert site.bmc.commands == []
    if state == "IDLE":
        site.change(state="DOWN")
        runner.remediate()
        assert site.bmc.commands == ["off", "on"]


def test_a_node_that_slurm_hears_again_just_before_the_cut_keeps_its_power(fake, runner, site):
    site.die()
    create = fake.slurm.create_guard

    def come_back(name, seconds):
        create(name, seconds)
        site.change(flags=(), state="IDLE")
        fake.set("gpu01", HEALTHY)

    fake.slurm.create_guard = come_back
    runner.remediate()
    assert (site.bmc.commands, runner.ending()[0], fake.slurm.holds) == ([], Stage.DONE, {})


@pytest.mark.parametrize("sweeps", [0, 1, 3])
@pytest.mark.parametrize("command", ["off", "on"])
def test_after_a_kill_the_power_is_cut_once_and_ends_on(fake, runner, site, command, sweeps):
    site.die()
    site.kill_after(command)
    for _ in range(sweeps):
        fake.now += 300
        guards.tend(fake.transaction())
    runner.remediate()
    assert (site.bmc.commands, runner.ending()[0], fake.slurm.guards) == (["off", "on"], Stage.DONE, {})


def answer_just_before_the_cut(fake, runner, site):
    site.die()
    fake.set("gpu01", HEALTHY)
    runner.remediate()


def test_a_node_whose_sshd_has_come_back_since_the_last_sweep_keeps_its_power(fake, runner, site):
    answer_just_before_the_cut(fake, runner, site)
    fake.sweep()
    runner.remediate()
    assert (site.bmc.commands, runner.outlook()["gpu01"].playbook) == ([], "slurmd")


def test_a_node_whose_slurmd_follows_its_sshd_returns_to_service(fake, runner, site):
    answer_just_before_the_cut(fake, runner, site)
    site.change(flags=(), state="IDLE", booted=fake.now)
    fake.sweep()
    runner.remediate()
    assert (site.bmc.commands, fake.slurm.holds, runner.ending()) == ([], {}, (Stage.DONE, "back in service"))


def test_an_answer_begins_the_time_before_a_cut_anew(fake, runner, site):
    answer_just_before_the_cut(fake, runner, site)
    fake.set("gpu01", NO_ANSWER)
    fake.sweep()
    runner.remediate()
    assert site.bmc.commands == []
    fake.sweep(3)
    runner.remediate()
    assert site.bmc.commands == ["off", "on"]


@pytest.mark.parametrize(("fault", "playbook"), [(ECC, "gpu-reset"), (LOST, "reboot")])
def test_a_held_node_whose_sshd_has_come_back_gets_the_playbook_of_its_fault(fake, runner, site, fault, playbook):
    fake.set("gpu01", fault)
    fake.sweep()
    die_under_its_hold(fake, site)
    site.configure(unattended="power-cycle,replace")
    fake.set("gpu01", fault)
    runner.remediate()
    fake.sweep()
    assert (site.bmc.commands, runner.outlook()["gpu01"].playbook) == ([], playbook)
    assert f"({fault.remedy})" in fake.slurm.holds["gpu01"]


def test_a_playbook_that_is_stopped_between_off_and_on_leaves_the_power_on(fake, site):
    site.die()
    site.kill_after("off")
    runs.stop(["gpu01"], "bob", fake.context)
    assert (site.bmc.commands, "needs a person" in fake.slurm.holds["gpu01"]) == (["off", "on"], True)


def test_a_leak_between_off_and_on_keeps_the_power_off(fake, runner, site):
    site.die()
    site.bmc.after_command = lambda: site.bmc.shown.append(LEAK)
    runner.remediate()
    fake.now += 3600
    guards.tend(fake.transaction())
    assert (site.bmc.commands, runner.ending()[0], "leak" in runner.ending()[1]) == (["off"], Stage.PERSON, True)


def switch(fake, how, *, force=False):
    cluster = fake.slurm.cluster()
    return Switching(Switch(how), [cluster.nodes["gpu01"]], cluster, fake.context, force).carry_out()


@pytest.mark.parametrize(("then", "commands"), [(None, ["off", "on"]), ("on", ["off", "on"]), ("off", ["off"])])
def test_a_persons_cycle_that_is_killed_is_finished_unless_they_switch_it_off(fake, site, then, commands):
    def kill():
        site.bmc.after_command = site.boot
        raise Killed

    site.bmc.after_command = kill
    with pytest.raises(Killed):
        switch(fake, "cycle")
    if then:
        switch(fake, then, force=then == "off")
    guards.tend(fake.transaction())
    assert (site.bmc.commands, list(fake.slurm.holds)) == (commands, ["gpu01"])
    assert then == "off" or not fake.slurm.guards


def test_a_persons_cycle_that_nobody_could_finish_is_a_ticket(fake, site):
    def kill():
        raise Killed

    site.bmc.after_command = kill
    with pytest.raises(Killed):
        switch(fake, "cycle")
    fake.set("gpu01", NO_ANSWER)
    fake.sweep(2)
    site.bmc.error, fake.now = BmcError("no answer"), fake.now + 3600
    guards.tend(fake.transaction())
    concern = concerns_of(fake.transaction()).by_node["gpu01"]
    assert (concern.urgency, concern.words.endswith("may have left it off")) == ("ticket", True)


@pytest.mark.parametrize(
    ("after_on", "playbook", "words"),
    [
        (lambda site: None, "replace", "it has not come back in 120 s"),
        (lambda site: site.fake.set("gpu01", HEALTHY), "power-cycle", "slurmd has not registered"),
        (lambda site: site.change(flags=()), "replace", "it has not come back"),
    ],
    ids=["silent", "no slurmd", "the old boot"],
)
def test_only_a_new_boot_of_slurmd_ends_the_step(fake, runner, site, after_on, playbook, words):
    site.die()
    site.bmc.after_command = lambda: site.bmc.state is PowerState.ON and after_on(site)
    runner.remediate()
    assert (runner.ending()[0], words in runner.ending()[1]) == (Stage.PERSON, True), runner.ending()
    assert ("(replace)" in fake.slurm.holds["gpu01"]) == (playbook == "replace")


@pytest.mark.parametrize(("bmc", "commands", "stage"), [(SETTINGS, ["off", "on"], "done"), ({}, [], "needs-a-person")])
def test_a_reboot_that_hangs_escalates_to_it_if_the_node_has_a_bmc(fake, runner, site, bmc, commands, stage):
    site.configure(bmc=bmc)
    fake.set("gpu01", LOST)
    fake.sweep()
    answer = runner._answer

    def hang(name, request):
        if isinstance(request, Send) and request.command.verb == "start" and not site.bmc.commands:
            site.change(flags=["NOT_RESPONDING"], state="DOWN")
        return answer(name, request)

    runner.cures, runner._answer = False, hang
    runner.remediate()
    assert (site.bmc.commands, runner.ending()[0]) == (commands, stage), runner.ending()
    assert stage == "done" or "(replace)" in fake.slurm.holds["gpu01"]


def test_a_sites_own_playbook_of_that_name_still_loads_without_bmcs(runner, site):
    runner.write("power-cycle", "summary: s\nparameters: {pdu: }\nsteps: [drain, wait, run: pm $pdu, resume]")
    site.configure(bmc={})
    assert list(runner.library.chain("reboot")) == ["reboot", "replace"]


def next_steps(fake):
    return [step.command for step in node_details("gpu01", fake.transaction()).steps]


def test_a_sweep_does_not_turn_on_a_node_that_a_person_has_held_since_the_cut(fake, site):
    site.die()
    site.kill_after("off")
    fake.now += 60
    fake.slurm.hold("gpu01", "reseating the riser")
    guards.tend(fake.transaction())
    assert (site.bmc.commands, fake.slurm.guards) == (["off"], {})


def test_a_leak_between_off_and_on_keeps_the_power_off_after_the_detector_has_dried(fake, runner, site):
    site.die()
    site.bmc.after_command = lambda: site.bmc.shown.append(LEAK)
    runner.remediate()
    site.bmc.shown.remove(LEAK)
    guards.tend(fake.transaction())
    assert site.bmc.commands == ["off"]


def test_a_node_whose_power_has_come_on_unseen_after_a_kill_gets_time_to_boot(fake, runner, site):
    site.die()
    site.kill_after("off")
    site.bmc.state = PowerState.ON
    runner.remediate()
    assert site.bmc.commands == ["off"]
    fake.now += 1000
    runner.remediate()
    assert (site.bmc.commands, runner.ending()[0]) == (["off", "off", "on"], Stage.DONE)


def test_a_cycle_that_no_sweep_could_finish_does_not_deny_its_cut(fake, runner, site):
    site.die()
    site.kill_after("off")
    site.bmc.error, fake.now = BmcError("no answer"), fake.now + 3600
    guards.tend(fake.transaction())
    site.bmc.error = None
    runner.remediate()
    assert runner.ending() == (Stage.PERSON, "power-cycle failed: the cycle was interrupted, and the power is off")


@pytest.mark.parametrize("through_smedic", [True, False])
def test_a_node_that_a_person_has_just_turned_on_gets_time_to_boot(fake, runner, site, through_smedic):
    site.bmc.state, site.bmc.after_command = PowerState.OFF, lambda: None
    site.die("gpu01", warn("powered-off", "off").of("bmc"))
    assert next_steps(fake) == ["smedic power on gpu01"]
    if through_smedic:
        fake.now += 3600
        switch(fake, "on")
    site.bmc.state = PowerState.ON
    fake.set("gpu01", NO_ANSWER, replace(HEALTHY, check="bmc"))
    fake.sweep()
    runner.remediate()
    assert ("off" in site.bmc.commands, "it may be booting" in site.plan[1]) == (False, True)


@pytest.mark.parametrize(
    "after_on",
    [
        lambda site: setattr(site.bmc, "identity", unreadable),
        lambda site: site.fake.set("gpu01", unknown("login", "no key").of("ssh")),
    ],
    ids=["a silent BMC", "a refused login"],
)
def test_no_part_is_asked_for_unless_the_node_has_power_and_is_silent(fake, runner, site, after_on):
    site.die()
    site.bmc.after_command = lambda: site.bmc.state is PowerState.ON and after_on(site)
    runner.remediate()
    assert (runner.ending()[0], "(replace)" in fake.slurm.holds["gpu01"]) == (Stage.PERSON, False)


def die_under_its_hold(fake, site):
    site.change(flags=["NOT_RESPONDING"], state="DOWN")
    fake.set("gpu01", NO_ANSWER)
    fake.sweep(4)


@pytest.mark.parametrize("reason", [None, "Kill task failed"])
def test_a_node_that_dies_while_its_repair_awaits_approval_is_cycled(fake, runner, site, reason):
    if reason:
        fake.slurm.hold("gpu01", reason, "root")
    else:
        fake.set("gpu01", ECC)
    fake.sweep()
    die_under_its_hold(fake, site)
    runner.remediate()
    assert (site.bmc.commands, runner.ending()[0], fake.slurm.holds) == (["off", "on"], Stage.DONE, {})


@pytest.mark.parametrize(
    ("fault", "trouble"),
    [
        (ECC, lambda site: site.configure(bmc={})),
        (ECC, lambda site: acknowledge(site.fake)),
        (fail("remap", "no row is left", Remedy.REPLACE).of("ecc"), lambda site: None),
    ],
    ids=["no BMC", "acknowledged", "a new part"],
)
def test_a_held_node_that_dies_and_gets_no_cycle_is_not_offered_a_reset(fake, runner, site, fault, trouble):
    fake.set("gpu01", fault)
    fake.sweep()
    trouble(site)
    die_under_its_hold(fake, site)
    runner.remediate()
    assert (site.bmc.commands, [step for step in next_steps(fake) if "reset" in step]) == ([], [])


def acknowledge(fake):
    with Transaction.open(fake.context) as transaction:
        transaction.update_case("gpu01", acknowledged_by="bob")


def test_a_node_that_dies_while_its_reset_waits_for_a_job_is_cycled(fake, runner, site):
    runner.write("gpu-reset", "summary: s\nanswers: reset\nsteps: [drain, wait, reset: {escalate: reboot}, resume]")
    site.configure(unattended="gpu-reset,power-cycle")
    fake.set("gpu01", ECC)
    fake.slurm.jobs = (Job("7", "7", "RUNNING", None, ("gpu01",)),)
    fake.sweep()
    runner.remediate()
    fake.slurm.jobs = ()
    die_under_its_hold(fake, site)
    for _ in range(2):
        runner.remediate()
        assert site.bmc.commands == []  # It may be booting.
        fake.now += 800
    runner.remediate()
    assert (site.bmc.commands, runner.ending()[0]) == (["off", "on"], Stage.DONE)


def test_the_power_comes_on_again_while_another_node_has_a_network_test(fake, runner):
    slurm, runner.network_tests, switched = with_network(fake), FOUND, []
    site = Site(fake, runner)
    site.bmc.after_command = lambda: (switched.append(fake.now), site.boot())
    site.die()
    runner.write("accept", "summary: s\nsteps: [drain, wait, nettest, resume]")
    runs.begin(*runner.plan("accept", "gpu08"), "alice", fake.context)
    slurm.before_step = lambda nodes: fake.clock.sleep(10)
    runner.remediate()
    assert (site.bmc.commands, len(slurm.allocations), slurm.holds) == (["off", "on"], 1, {})
    assert switched[1] - switched[0] < 30 < 10 * len(slurm.steps)
