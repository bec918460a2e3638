"""Level 1 beside a site's prolog. The probes run on this machine, with a dcgmi of the test's."""

import os

import pytest

from here import program
from smedic.collect import prologs
from smedic.collect.catalogue.selection import Selection
from smedic.collect.node_check import NodeCheck, ProbeRound
from smedic.model.findings import skip
from smedic.model.probes import PROBES
from smedic.parsers.machine import Machine
from smedic.remote.client import Remote
from smedic.remote.transport import Host
from smedic.settings.schema import Settings
from smedic.slurm.cluster import Cluster
from smedic.slurm.config import Config
from smedic.slurm.hooks import site_scripts
from smedic.util.clock import Clock

REPORT = '{"DCGM GPU Diagnostic": {"test_categories": [{"category": "Deployment", "tests": [%s]}]}}'
REPORT %= '{"name": "Denylist", "results": [{"status": "Pass"}]}'
RAN, SKIPPED = (["pass"], True), (["skip in-prolog"], False)


@pytest.fixture
def level_1(tmp_path, monkeypatch, fake):
    program(tmp_path / "dcgmi", f"touch {tmp_path}/ran; echo '{REPORT}'")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def level_1(prolog="dcgmi diag -r 1", only=(), **values):
        """The findings, and whether dcgmi ran."""
        settings = Settings(transport="local", default_checks=["dcgm"], checks={"dcgm": values})
        cluster = Cluster(fake.slurm.nodes, at=1, site_scripts=(str(program(tmp_path / "prolog", prolog)),))
        check = NodeCheck.plan(Host("gpu01", "localhost"), cluster, Selection(settings, only), None, Clock())
        deadlines = check.deadlines(ProbeRound.FIRST, 60)
        del deadlines[PROBES[Machine]]
        Remote(settings).collect({check.host: deadlines}, lambda _, got: check.take(ProbeRound.FIRST, got), sudo=False)
        found = [f"skip {f.code}" if f.status == "skip" else f.status for f in check.verdict.findings]
        return found, (tmp_path / "ran").exists()

    return level_1


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, SKIPPED),
        ({"prolog": "dcgmi stats -e\nexec smedic-prolog"}, RAN),
        ({"enabled": True}, RAN),
        ({"only": ["dcgm"]}, RAN),
    ],
)
def test_it_gives_way_to_a_prologs_diagnostic_unless_it_is_asked_for(level_1, options, expected):
    assert level_1(**options) == expected


@pytest.mark.parametrize("label", ["dcgm/software", "dcgm/diagnostic"])
def test_a_held_node_gets_the_check_that_it_needs_to_return(level_1, fake, label):
    fake.slurm.hold("gpu01", f"smedic: {label} (fix): it broke")
    assert level_1() == RAN


def test_a_search_that_hangs_is_no_hung_dcgmi(level_1, tmp_path, monkeypatch):
    monkeypatch.setattr(prologs, "SEARCH_SECONDS", 0.1)
    program(tmp_path / "sort", "exec sleep 100")
    assert level_1("true") == SKIPPED


def test_the_skip_does_not_excuse_a_node_from_a_playbooks_diagnostic(fake, runner):
    fake.set("gpu01", skip("in-prolog", "its prolog runs dcgmi diag").of("dcgm"))
    fake.sweep()
    runner.write("test", "summary: s\nsteps: [drain, wait, diagnose: 3, resume]")
    runner.run("test")
    assert ("gpu01", ("dcgmi", "diag", "-r", "3", "-j")) in runner.commands.values()


def test_smedics_own_hooks_are_not_searched():
    config = Config({"Prolog": ["/opt/bin/smedic-prolog", "/etc/slurm/prolog.d/*"], "Epilog": ["/bin/smedic-epilog"]})
    assert site_scripts(config) == ("/etc/slurm/prolog.d/*",)
