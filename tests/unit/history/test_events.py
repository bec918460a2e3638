"""What is recorded, and for how long."""

from dataclasses import replace

import pytest

from driver.cluster import ClusterDriver, seen
from made_up import DOUBLE_BIT, ECC_OFF, HELD_FOR_ECC, NO_ANSWER, SKEW, blind
from smedic.history import database
from smedic.model.cases import Card
from smedic.model.findings import Finding, Remedy, Status
from smedic.model.probes import Output
from smedic.model.records import Evidence, Observation
from smedic.sweep import Mode

CARDS = tuple(Card(n, f"0000:1{n}:00.0", "NVIDIA H100 80GB HBM3", f"165000000000{n}", f"GPU-{n:036}") for n in range(8))
RAW = Evidence.of("gpu01", "nvidia-smi", ("ecc",), Output("<dram_uncorrectable>3</dram_uncorrectable>", "", 0))
NO_APPLY = Mode(quiet=True)


def test_a_finding_is_recorded_when_it_comes_and_when_it_goes(fake):
    for seconds in (412, 413, 414):
        fake.set("gpu01", replace(SKEW, message=f"{seconds} s ahead of this host"))
        fake.sweep(mode=NO_APPLY)
    fake.set("gpu01")
    fake.sweep(3, NO_APPLY)
    assert fake.events() == ["fail clock/skew", "cleared clock/skew"]


@pytest.mark.parametrize("meanwhile", [seen(NO_ANSWER), seen(blind("ecc")), Observation((SKEW,), complete=False)])
def test_a_fault_does_not_end_because_nobody_looked(fake, meanwhile):
    for observation in (seen(DOUBLE_BIT), meanwhile, seen(DOUBLE_BIT)):
        fake.faults["gpu01"] = observation
        fake.sweep(mode=NO_APPLY)
    assert [event for event in fake.events() if "uncorrectable" in event] == ["fail ecc/uncorrectable"]


def test_a_fault_for_which_a_hook_has_drained_is_not_cleared_when_a_sweep_finds_it_too(fake):
    fake.slurm.hold("gpu01", HELD_FOR_ECC)
    fake.set("gpu01", DOUBLE_BIT)
    fake.sweep(2)
    assert fake.events() == ["held ecc/uncorrectable smedic", "fail ecc/uncorrectable"]


@pytest.mark.parametrize(
    ("then", "events"),
    [
        (replace(SKEW, gpu=0), ["warn", "fail"]),
        (replace(SKEW, gpu=1), ["warn", "cleared", "fail"]),
    ],
    ids=["it gets worse", "another GPU"],
)
def test_a_warning_that_becomes_a_failure_is_not_cleared(fake, then, events):
    for finding in (replace(SKEW, status=Status.WARN, remedy=None, gpu=0), then):
        fake.set("gpu01", finding)
        fake.sweep(mode=NO_APPLY)
    assert [event.split()[0] for event in fake.events()] == events


def test_a_check_that_is_no_longer_run_is_dropped_and_not_called_cleared(fake):
    fake.set("gpu01", replace(ECC_OFF, check="nvsm"))
    fake.sweep()
    fake.set("gpu01")
    fake.sweep()
    assert fake.events() == ["warn nvsm/off", "dropped nvsm/off"]


def test_a_slow_sweep_does_not_overwrite_what_a_later_one_saw(fake):
    slow = fake.start()
    fake.set("gpu01", ECC_OFF)
    fake.sweep()
    slow()
    assert fake.events() == ["warn ecc/off"]


def test_recording_goes_on_after_this_hosts_clock_is_set_back(fake):
    fake.sweep()
    fake.leap = -86400
    fake.set("gpu01", ECC_OFF)
    fake.sweep()
    assert fake.events() == ["warn ecc/off"]


def test_other_peoples_holds_are_recorded_as_slurm_shows_them(fake):
    fake.slurm.hold("gpu01", "PSU swap")
    fake.sweep(2)
    fake.slurm.hold("gpu01", None)
    fake.sweep(2)
    [case] = database.closed_cases(fake.folder, 0)
    assert (fake.events(), case.back - case.drained, case.gpus) == (["held alice", "released"], 900, 8)
    assert {event.case for event in database.events(fake.folder)} == {case.id}


@pytest.mark.parametrize("finding", [SKEW, NO_ANSWER])
def test_the_events_of_a_case_have_its_id_from_the_first_to_the_last(fake, finding):
    for _ in range(2):
        fake.set("gpu01", finding)
        fake.sweep(2)
        fake.set("gpu01")
        fake.sweep(4)
    fake.set("gpu01", ECC_OFF)
    fake.sweep()
    first, second = (case.id for case in database.closed_cases(fake.folder, 0))
    each = 4 if finding is SKEW else 2
    assert [event.case for event in database.events(fake.folder)] == [*[first] * each, *[second] * each, None]


def test_a_repair_beside_jobs_reports_its_end_in_the_case_that_it_has_closed(fake, runner):
    runner.write("mend", "summary: s\nsteps: [{run: {command: 'true', beside_jobs: true}}, check]")
    fake.set("gpu01", SKEW)
    fake.sweep(mode=NO_APPLY)
    runner.run("mend")
    [case], events = database.closed_cases(fake.folder, 0), database.events(fake.folder)
    assert (events[-1].text, {event.case for event in events}) == ("mend: all steps have run", {case.id})


def test_a_withheld_drain_is_recorded_once(fake):
    fake.slurm.maintenance = {"gpu01": "firmware"}
    fake.set("gpu01", DOUBLE_BIT)
    fake.sweep(3)
    assert fake.events() == ["fail ecc/uncorrectable", "withheld ecc/uncorrectable smedic"]


def test_a_failure_names_the_serial_of_its_gpu_even_if_that_is_lost(fake):
    fake.set("gpu01", cards=CARDS)
    fake.sweep()
    lost = Finding(Status.FAIL, "lost", "the GPU at 0000:15:00.0 does not answer", None, Remedy.REBOOT, "gpu")
    fake.set("gpu01", replace(lost, bus_id="0000:15:00.0"), DOUBLE_BIT)
    fake.sweep(mode=NO_APPLY)
    assert [event.serial for event in database.events(fake.folder)] == [CARDS[5].serial, CARDS[2].serial]


def test_a_hooks_drain_names_the_serial_of_the_lost_gpu_in_its_reason(fake):
    fake.set("gpu01", cards=CARDS)
    fake.sweep()
    fake.slurm.hold("gpu01", "smedic: gpu/lost (reboot): the GPU at 0000:15:00.0 does not answer", "root")
    assert fake.case().serial == CARDS[5].serial


def test_a_replaced_gpu_is_an_event(fake):
    for cards in (CARDS, CARDS[:7], (*CARDS[:7], replace(CARDS[7], serial="99"))):
        fake.set("gpu01", cards=cards)
        fake.sweep()
    assert [event.text for event in database.events(fake.folder)] == [
        "GPU 7 was replaced: serial 1650000000007 is now 99"
    ]


def test_evidence_is_kept_once_for_each_failure_and_for_admins_only(fake):
    fake.set("gpu01", DOUBLE_BIT, evidence=(RAW,))
    fake.sweep(3)
    assert [item.text for item in database.evidence(fake.folder, "gpu01")] == [RAW.text]
    readable = [path for path in fake.folder.rglob("*") if path.is_file() and path.stat().st_mode & 0o044]
    assert readable == [fake.folder / "public/history.db"]


def test_old_events_go_but_not_those_of_a_held_node(fake):
    fake.set("gpu01", DOUBLE_BIT, evidence=(RAW,))
    fake.set("gpu02", ECC_OFF)
    fake.sweep()
    fake.now += 89 * 86400
    fake.sweep()
    assert len(fake.events()) == 3
    fake.now += 2 * 86400
    fake.sweep()
    assert (len(fake.events()), len(database.evidence(fake.folder, "gpu01"))) == (2, 1)
    fake.set("gpu01")
    fake.slurm.boot("gpu01")
    fake.slurm.hold("gpu01", None)
    fake.sweep()
    assert database.evidence(fake.folder, "gpu01") == []


def test_the_size_follows_the_nodes_and_not_the_sweeps(monkeypatch):
    fake = ClusterDriver(size=100)
    fake.set(" ".join(fake.slurm.nodes), cards=CARDS)
    sizes = []
    for _ in range(2):
        fake.sweep(20)
        sizes.append(sum(path.stat().st_size for path in fake.folder.iterdir()))
    assert sizes[0] == sizes[1] < 100 * 5000


@pytest.mark.parametrize(
    ("filters", "nodes"),
    [
        ({"nodes": ["gpu02", "x' OR 1 --"]}, ["gpu02"]),
        ({"checks": ["clock"]}, ["gpu02"]),
        ({"checks": ["ecc/off"]}, ["gpu01"]),
        ({"checks": ["ecc/%"]}, []),
        ({"kinds": ["fail", "note"]}, ["gpu02"]),
        ({"since": 1_800_000_400}, ["gpu02"]),
        ({"until": 1_800_000_400}, ["gpu01"]),
    ],
)
def test_events_can_be_filtered(fake, filters, nodes):
    for name, finding in (("gpu01", ECC_OFF), ("gpu02", SKEW)):
        fake.set(name, finding)
        fake.sweep(mode=NO_APPLY)
    assert [event.node for event in database.events(fake.folder, **filters)] == nodes
