from dataclasses import replace

from made_up import DOUBLE_BIT, ECC_OFF, FABRIC_DOWN, NO_ANSWER
from smedic.history import database
from smedic.model.cases import Card
from smedic.placement.snapshot import read_health

DAY = 86400


def repaired(fake, name):
    fake.set(name, DOUBLE_BIT)
    fake.sweep()
    fake.set(name)
    fake.now += 60
    fake.slurm.boot(name)
    fake.slurm.hold(name, None)
    fake.sweep()


def test_failures_rule_a_node_out_and_other_problems_make_it_suspect(fake):
    for name, finding in {"gpu01": FABRIC_DOWN, "gpu02": ECC_OFF, "gpu03": NO_ANSWER}.items():
        fake.set(name, finding)
    fake.sweep()
    health = read_health(fake.now)
    assert health.failing == {"gpu01": "fabric/not-running: Fabric Manager is not running"}
    assert (set(health.suspect), health.missing) == ({"gpu02", "gpu03"}, [])


def test_one_repair_counts_for_a_week_and_a_lemon_for_a_month(fake):
    fake.sweep()
    for name in ("gpu01", "gpu02", "gpu02"):
        fake.now += DAY
        repaired(fake, name)
    assert read_health(fake.now).suspect["gpu01"].startswith("drained for ecc/uncorrectable 2d")
    fake.now += 7 * DAY
    assert read_health(fake.now).suspect == {"gpu02": "a lemon, with 2 faults in 30 days"}
    fake.now += 30 * DAY
    assert read_health(fake.now).suspect == {}


def test_the_smallest_gpu_gives_a_node_its_size(fake):
    card = Card(0, "0000:18:00.0", "H100", "1", "GPU-1", memory_mib=81559)
    fake.set("gpu01", cards=(card, replace(card, index=1, bus_id="0000:2a:00.0", serial="2", memory_mib=40960)))
    fake.sweep()
    assert read_health(fake.now, with_gpu_memory=True).gpu_memory == {"gpu01": 40960}


def test_a_history_that_is_absent_old_or_damaged_is_noted(fake):
    assert "no sweep is on record" in read_health(fake.now).missing[0]
    fake.sweep()
    fake.now += 2 * DAY
    assert read_health(fake.now).missing == ["the last sweep was 2d0h ago"]
    (fake.folder / database.HISTORY).write_text("x" * 5000)
    health = read_health(fake.now)
    assert not health.is_known
    assert str(fake.folder) in health.missing[0]
