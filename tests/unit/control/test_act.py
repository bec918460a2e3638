"""Slurm changes, or fails, between the decision, the write and the read that follows."""

import re
from pathlib import Path

import pytest

import smedic
from made_up import DOUBLE_BIT, FABRIC_DOWN, HELD_FOR_ECC, HELD_FOR_FABRIC, NOW, SKEW, cluster, node
from smedic.control.act import DOUBT, carry_out
from smedic.model.results import Action, Kind
from smedic.policy.requests import Actor, Background, Request
from smedic.slurm.client import SlurmError
from smedic.slurm.jobs import Job
from smedic.slurm.updates import Update, updates_in
from smedic.sweep import Mode

IDLE, DRAINED = node(), node(state="IDLE+DRAIN", reason=HELD_FOR_ECC)
SILENCE = SlurmError("no answer")
IN_DOUBT = '; needs a person: by Slurm\'s log, this may have replaced the hold "PSU swap"'


def carry_out_amid(fake, plan, decided_on, before, afterwards=None, complaint=None):
    """Slurm changes just before each of the two reads, or fails it. Returns the action, and what smedic has sent."""
    reads, writes, slurm = [before, afterwards], [], fake.slurm

    def meddle(kind, name, is_done):
        if kind == "read" and not is_done:
            if isinstance(change := reads.pop(0), Exception):
                raise change
            if change:
                slurm.nodes[name] = change
        if kind == "slurm" and not is_done:
            writes.append(name)
            if complaint:
                raise complaint

    fake.wire.traps.append(meddle)
    action = carry_out(fake.context, decided_on, Background(), {"gpu01": plan})["gpu01"].action
    assert len(reads) == (0 if writes else 1)
    return action, writes


def drain(fake, *changes, complaint=None, jobs=()):
    plan = Action(Kind.DRAIN, "it fails", HELD_FOR_ECC), Request(Actor.SWEEP, cause=DOUBLE_BIT)
    return carry_out_amid(fake, plan, cluster(IDLE, jobs=jobs), *changes, complaint=complaint)


def test_a_drain_is_written_once_and_read_back(fake):
    assert drain(fake, IDLE) == (Action(Kind.DRAIN, "it fails", HELD_FOR_ECC, applied=True), ["gpu01"])
    assert fake.slurm.holds == {"gpu01": HELD_FOR_ECC}


@pytest.mark.parametrize(
    ("meanwhile", "why"),
    [
        (node(state="IDLE+DRAIN", reason="PSU swap", by="alice"), 'drained by alice, "PSU swap"'),
        (node(state="DOWN"), "set DOWN with no reason"),
        (node(state="MIXED+REBOOT_REQUESTED"), "set to reboot with no reason"),
        (node(state="IDLE+MAINTENANCE"), "in maintenance"),
        (node(state="MIXED+POWERING_UP"), "not powered up (MIXED+POWERING_UP)"),
        (DRAINED, "held by smedic for ecc/uncorrectable"),
        (SILENCE, "no answer"),
    ],
)
def test_nothing_is_written_if_the_node_has_changed_or_cannot_be_read(fake, meanwhile, why):
    action, writes = drain(fake, meanwhile)
    assert (writes, action.applied, action.why) == ([], False, why)


@pytest.mark.parametrize(
    ("complaint", "afterwards", "applied", "withheld", "why"),
    [
        (SlurmError("Invalid user id"), IDLE, False, "error", "Invalid user id"),
        (SlurmError("refused"), node(reason=HELD_FOR_ECC), False, "error", "refused"),
        (SILENCE, DRAINED, True, None, "it fails"),
        (SILENCE, SILENCE, False, "error", "no answer"),
        (None, SILENCE, True, "error", "Slurm accepted it, but then no answer"),
        (None, node(state="DOWN", reason="x"), False, "error", 'Slurm accepted it, but the node is now DOWN, "x"'),
        (None, node(state="DOWN+DRAIN", reason=f"{HELD_FOR_ECC} : Not responding"), True, None, "it fails"),
    ],
)
def test_what_slurm_shows_after_the_write_has_the_last_word(fake, complaint, afterwards, applied, withheld, why):
    action, _ = drain(fake, IDLE, afterwards, complaint=complaint)
    assert (action.applied, action.withheld, action.why) == (applied, withheld, why)


@pytest.mark.parametrize(("afterwards", "applied"), [(node(state="IDLE+NOT_RESPONDING"), True), (DRAINED, False)])
def test_a_resume_counts_once_the_hold_is_gone(fake, afterwards, applied):
    plan = Action(Kind.RESUME, "asked"), Request(Actor.PERSON, "alice", force=True)
    action, _ = carry_out_amid(fake, plan, cluster(DRAINED), DRAINED, afterwards)
    assert (fake.slurm.writes, action.applied) == ([("resume", "gpu01")], applied)


@pytest.mark.parametrize(
    ("state", "jobs", "waits_for"),
    [
        ("MIXED", [("RUNNING", 7810)], "job 1 ends in 2h10m"),
        ("MIXED", [("RUNNING", None)], "job 1 has no time limit"),
        ("MIXED", [("RUNNING", 365 * 86400)], "job 1 has no time limit"),
        ("MIXED", [("RUNNING", 60), ("RUNNING", 7810)], "2 jobs, of which 2 ends in 2h10m"),
        ("IDLE", [("SUSPENDED", 60)], "job 1 is suspended"),
        ("MIXED", [], "a job is on it"),
    ],
)
def test_a_drain_says_which_job_it_waits_for(fake, state, jobs, waits_for):
    jobs = [Job(f"{n}", f"{n}", its, left and NOW + left, ("gpu01",)) for n, (its, left) in enumerate(jobs, 1)]
    action, _ = drain(fake, IDLE, node(state=f"{state}+DRAIN", reason=HELD_FOR_ECC), jobs=jobs)
    assert action.waits_for == waits_for


def test_nothing_else_changes_slurm():
    write = re.compile(r"slurm\.(drain|fail|resume|undrain|requeue|\w+_guard)\b")
    files = Path(smedic.__file__).parent.rglob("*.py")
    assert [path.name for path in files if write.search(path.read_text())] == ["act.py"]


def just_before_the_write(fake, deed):
    def once(name):
        fake.slurm.before_write = lambda name: None
        deed()

    fake.slurm.before_write = once


@pytest.mark.parametrize("sweeps", [0, 2], ids=["a drain", "a resume"])
def test_a_hold_that_lands_between_read_and_write_is_put_back(fake, sweeps):
    fake.configure(resume_after="0s")
    fake.set("gpu01", SKEW)
    for _ in range(sweeps):
        fake.sweep()
        fake.set("gpu01")
    just_before_the_write(fake, lambda: fake.slurm.hold("gpu01", "technician inside"))
    action = fake.sweep()["gpu01"].action
    fake.set("gpu01")
    fake.sweep(5)
    assert (action.applied, action.withheld, fake.slurm.holds) == (False, "overtaken", {"gpu01": "technician inside"})


@pytest.mark.parametrize(
    ("has_log", "accounted", "seconds", "left"),
    [
        (False, [Update("DRAIN", "technician inside")], 3, "technician inside"),
        (False, [], 3, f"{HELD_FOR_FABRIC}; needs a person: {DOUBT}"),
        (False, [], 0, None),
        (True, [], 3, None),
    ],
)
def test_without_the_log_accounting_tells_or_a_slow_write_goes_to_a_person(
    fake, monkeypatch, has_log, accounted, seconds, left
):
    monkeypatch.setattr(fake.slurm, "accounted_since", lambda at, name: accounted)
    if not has_log:
        monkeypatch.setattr(fake.slurm, "updates_since", lambda place, name: [])
    fake.set("gpu01", FABRIC_DOWN)
    just_before_the_write(fake, lambda: setattr(fake, "now", fake.now + seconds))
    fake.sweep()
    fake.set("gpu01")
    fake.sweep(5)
    assert fake.slurm.holds.get("gpu01") == left


@pytest.mark.parametrize("hook_is", ["before_write", "after_write"])
@pytest.mark.parametrize("reason", [HELD_FOR_FABRIC, HELD_FOR_ECC])
def test_a_persons_hold_is_put_back_although_a_hook_writes_at_the_same_moment(fake, hook_is, reason):
    def hook(name):
        setattr(fake.slurm, hook_is, lambda name: None)
        fake.slurm.hold(name, reason)

    def person():
        fake.slurm.hold("gpu01", "technician inside")
        hook("gpu01") if hook_is == "before_write" else setattr(fake.slurm, hook_is, hook)

    fake.set("gpu01", FABRIC_DOWN)
    just_before_the_write(fake, person)
    assert (fake.sweep()["gpu01"].action.withheld, fake.slurm.holds) == ("overtaken", {"gpu01": "technician inside"})


@pytest.mark.parametrize(
    ("seconds", "drain", "is_a_race"),
    [(2, HELD_FOR_FABRIC, True), (20, HELD_FOR_FABRIC, False), (2, f'{HELD_FOR_FABRIC}; was "PSU swap"', False)],
    ids=["a race", "the hold had ended", "an adoption"],
)
def test_the_next_sweep_asks_a_person_about_a_hold_that_a_hook_has_replaced(fake, seconds, drain, is_a_race):
    fake.slurm.hold("gpu01", "PSU swap")
    fake.now += seconds
    fake.slurm.hold("gpu01", drain)
    fake.sweep(mode=Mode(quiet=True))
    assert fake.slurm.holds == {"gpu01": drain}
    assert (fake.sweep()["gpu01"].action.withheld == "overtaken") == is_a_race
    fake.sweep(5)
    assert fake.slurm.holds == ({"gpu01": drain + IN_DOUBT} if is_a_race else {})


def make_up_a_hold(fake, reason):
    """As `sbatch -p` does with line breaks in the name."""
    lines = (f"update_node: node gpu01 {words}" for words in (f"reason set to: {reason}", "state set to DRAINED"))
    for line in ("_get_job_parts: invalid partition specified: x", *lines):
        fake.slurm.controller.write_to_log(line)


@pytest.mark.parametrize("reason", ["PSU swap", HELD_FOR_ECC], ids=["an admin's", "smedic's"])
def test_a_hold_that_a_user_may_have_made_up_is_only_quoted(fake, reason):
    fake.set("gpu01", FABRIC_DOWN)
    fake.sweep()
    fake.set("gpu01")
    just_before_the_write(fake, lambda: make_up_a_hold(fake, reason))
    fake.sweep(10)
    assert fake.slurm.holds == {"gpu01": HELD_FOR_FABRIC + IN_DOUBT.replace("PSU swap", reason)}
    assert reason in fake.case().needs_a_person
    assert [fault.finding.label for fault in fake.case().faults] == ["fabric/not-running"]


def test_a_hold_in_doubt_is_quoted_too_where_a_person_resumes_their_own(fake):
    fake.slurm.hold("gpu01", "new cable")
    just_before_the_write(fake, lambda: make_up_a_hold(fake, "PSU swap"))
    plan = Action(Kind.RESUME, "asked"), Request(Actor.PERSON, "alice", force=True)
    action = carry_out(fake.context, fake.slurm.cluster(), Background(), {"gpu01": plan})["gpu01"].action
    fake.sweep(10)
    held = f'smedic: adopted/hold (fix): two changes came at once{IN_DOUBT}; was "new cable"'
    assert (action.applied, fake.slurm.holds) == (False, {"gpu01": held})


def test_lines_of_another_kind_cast_doubt_only_on_the_updates_after_them():
    lines = ("update_node: node gpu02 state set to IDLE", "update_node: node gpu01 state set to DOWN", "sched: x")
    log = "".join(f"[2026-12-29T23:00:33.564] {line}\n" for line in lines * 2)
    assert [update.may_be_made_up for update in updates_in(log, "gpu01")] == [False, True]


@pytest.mark.parametrize("is_rotated", [False, True])
def test_lines_that_a_user_gets_into_the_log_afterwards_change_no_hold(fake, is_rotated):
    log = fake.slurm.controller.log
    fake.set("gpu01", FABRIC_DOWN)
    fake.sweep()
    real = log[-2:]
    if is_rotated:
        fake.now += 3600
        log.clear()
    log += [*(line.replace(HELD_FOR_FABRIC, "mine now") for line in real), *real]
    fake.sweep()
    assert fake.slurm.holds == {"gpu01": HELD_FOR_FABRIC}


def test_no_other_run_changes_a_hold_under_which_a_hook_has_buried_a_persons(fake):
    fake.slurm.hold("gpu01", "PSU swap")
    fake.slurm.hold("gpu01", HELD_FOR_FABRIC)
    plan = Action(Kind.RESUME, "asked"), Request(Actor.PERSON, "alice")
    action = carry_out(fake.context, fake.slurm.cluster(), Background(), {"gpu01": plan})["gpu01"].action
    assert (action.applied, fake.slurm.holds) == (False, {"gpu01": HELD_FOR_FABRIC + IN_DOUBT})


@pytest.mark.parametrize(
    ("stamp", "second"),
    [
        ("2026-12-29T01:02:03.564", 3723),
        ("2026-12-29T01:02:03+05:30", 3723),
        ("Dec 29 01:02:03", 3723),
        ("81234", None),
    ],
)
def test_an_update_has_its_time_of_day_if_the_log_does(stamp, second):
    log = f"[{stamp}] update_node: node gpu01 reason set to: at 04:05:06\n"
    log += f"[{stamp}] update_node: node gpu01 state set to DRAINED\n"
    assert [update.second for update in updates_in(log, "gpu01")] == [second]


def test_a_drain_that_someone_overtakes_leaves_its_room_to_the_next_node(fake):
    fake.set("gpu01 gpu02 gpu03 gpu04", FABRIC_DOWN)
    just_before_the_write(fake, lambda: fake.slurm.hold("gpu01", "technician inside"))
    withheld = [node.action.withheld for node in fake.sweep().values()]
    assert (withheld[:4], [*fake.slurm.holds]) == (["overtaken", None, None, "limit"], ["gpu01", "gpu02", "gpu03"])


def test_a_slow_resume_that_nothing_vouches_for_is_taken_back(fake, monkeypatch):
    fake.set("gpu01", FABRIC_DOWN)
    fake.sweep()
    fake.set("gpu01")
    monkeypatch.setattr(fake.slurm, "updates_since", lambda place, name: [])
    just_before_the_write(fake, lambda: setattr(fake, "now", fake.now + 3))
    fake.sweep(5)
    assert fake.slurm.holds == {"gpu01": f"{HELD_FOR_FABRIC}; needs a person: {DOUBT}"}


def test_a_sweep_takes_back_the_drains_for_which_hooks_have_left_no_room(fake):
    def hooks():
        for name in ("gpu07", "gpu08"):
            fake.slurm.hold(name, HELD_FOR_FABRIC)
        fake.now += 2

    fake.set("gpu01 gpu02", FABRIC_DOWN)
    just_before_the_write(fake, hooks)
    results = fake.sweep(only=["gpu01", "gpu02"])
    assert ([*fake.slurm.holds], {node.action.withheld for node in results.values()}) == (
        ["gpu07", "gpu08"],
        {"limit"},
    )


def test_the_controllers_log_gives_each_update_of_the_node_with_its_reason():
    lines = [
        *("node gpu01 reason set to: PSU swap", "node gpu01 state set to FAIL", "node gpu010 state set to DOWN"),
        *("node gpu02 reason set to: x update_node: node gpu01 state set to DOWN", "node gpu01 state set to IDLE"),
    ]
    log = "".join(f"[2026-12-29T23:00:33.564] update_node: {line}\n" for line in lines)
    assert updates_in(log, "gpu01") == [Update("FAIL", "PSU swap"), Update("IDLE")]


def test_the_log_shows_a_resume_that_was_refused_after_it_took_effect_and_a_fail_under_a_reservation():
    lines = [
        *("update_node: node gpu01 reason set to: PSU swap", "update_node: node gpu01 state set to MAINT"),
        "Invalid node state transition requested for node gpu01 from=IDLE to=RESUME",
        "_slurm_rpc_update_node for gpu01: Invalid node state specified",
        *("Invalid node state specified 0", "_slurm_rpc_update_node for gpu01: Invalid node state specified"),
    ]
    log = "".join(f"[2026-12-29T23:00:33.564] {line}\n" for line in lines)
    assert updates_in(log, "gpu01") == [Update("FAIL", "PSU swap"), Update("UNKNOWN")]
