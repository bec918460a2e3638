"""A look changes nothing that automation reads."""

from dataclasses import replace

import pytest

from made_up import DAY, DOUBLE_BIT, ECC_OFF, SKEW
from smedic.history import database
from smedic.status.views import view_of
from smedic.sweep import Mode

SITE = "/etc/smedic/config.yaml"
CRON, LOOK = Mode(apply=True, quiet=True, settings_file=SITE), Mode(settings_file=SITE)


@pytest.fixture
def site(fake):
    fake.set("gpu01", SKEW)
    fake.set("gpu02", ECC_OFF)
    fake.sweep(mode=CRON)
    fake.now += 100 * DAY
    fake.set("gpu01 gpu03", DOUBLE_BIT)
    fake.set("gpu02")
    return fake


def test_with_the_sites_settings_it_refreshes_what_status_shows_and_nothing_else(site):
    before, events = database.load(site.folder), site.events()
    site.sweep(3, LOOK)
    after = database.load(site.folder)
    assert {name: replace(record, look=None) for name, record in after.records.items()} == before.records
    assert (site.events(), after.timestamps.swept) == (events, before.timestamps.swept)
    assert [view_of(name, site.transaction()).status for name in ("gpu02", "gpu03")] == ["pass", "fail"]


@pytest.mark.parametrize("mode", [Mode(settings_file="/root/trial.yaml"), replace(LOOK, is_overridden=True)])
def test_with_other_settings_it_records_nothing(site, mode):
    before = {path: path.read_bytes() for path in site.folder.rglob("*") if path.is_file()}
    assert site.sweep(mode=mode)["gpu03"].action.kind == "drain"
    assert {path: path.read_bytes() for path in site.folder.rglob("*") if path.is_file()} == before


def test_it_is_not_the_last_sweep(fake):
    fake.sweep(mode=Mode())
    assert (fake.transaction().last_sweep, fake.transaction().is_overdue) == (None, True)


def test_a_quiet_sweep_of_a_few_nodes_with_other_settings_prunes_nothing(site):
    site.sweep(mode=Mode(quiet=True, whole=False, settings_file="/root/trial.yaml"), only=["gpu08"])
    assert (site.events("gpu02"), site.transaction().state.timestamps.settings_file) == (["warn ecc/off"], SITE)
