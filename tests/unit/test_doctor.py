import pytest

from made_up import cluster, node
from smedic.settings.schema import Settings
from smedic.setup.slurm_conf import diagnose_slurm
from smedic.slurm.config import parse_config
from smedic.slurm.topology import parse_topology

SOUND = {
    "SLURM_VERSION": "24.11.5",
    "ReturnToService": "1",
    "ResumeTimeout": "60 sec",
    "RebootProgram": "(null)",
    "Prolog[0]": "/site/prolog",
    "Prolog[1]": "/opt/bin/smedic-prolog",
    "PrologFlags": "Alloc,Contain",
    "PrologEpilogTimeout": "65534",
    "SchedulerParameters": "nohold_on_prolog_fail",
    "JobRequeue": "1",
}


def mends(changes):
    config = parse_config("".join(f"{key:<24}= {value}\n" for key, value in (SOUND | changes).items()))
    return [one.mend for one in diagnose_slurm(config, cluster(node()), Settings()) if one.mend]


@pytest.mark.parametrize(
    ("changes", "mend"),
    [
        ({}, None),
        ({"PrologFlags": "X11"}, "set PrologFlags=X11,Alloc"),
        ({"PrologFlags": "(null)", "Prolog[1]": "(null)"}, None),
        ({"SchedulerParameters": "(null)"}, "set SchedulerParameters=nohold_on_prolog_fail"),
        ({"JobRequeue": "0"}, "set JobRequeue=1"),
        ({"PrologEpilogTimeout": "30"}, "set PrologEpilogTimeout=120"),
        ({"ReturnToService": "2"}, "set ReturnToService=1"),
        ({"RebootProgram": "/sbin/reboot"}, "set ResumeTimeout=1800"),
        ({"HealthCheckProgram": "/usr/sbin/nhc"}, "drop its checks"),
    ],
)
def test_each_risky_setting_has_its_mend(changes, mend):
    assert [found[: len(mend or "")] for found in mends(changes)] == ([mend] if mend else [])


def test_a_prolog_is_recognised_inside_a_sites_own_scripts(tmp_path):
    (tmp_path / "50-health").write_text("#!/bin/sh\nexec smedic hook prolog\n")
    assert mends({"Prolog[1]": f"{tmp_path}/*", "PrologFlags": "(null)"}) == ["set PrologFlags=Alloc"]


def test_nodes_belong_to_leaf_switches_and_base_blocks():
    text = (
        "SwitchName=top Level=1 LinkSpeed=1 Nodes=a[1-2] Switches=s1\nSwitchName=s1 Level=0 LinkSpeed=1 Nodes=a[1-2]\n"
        "AggregatedBlock=b[1-2] BlockIndex=2 Nodes=b1 BlockSize=36\nBlockName=b1 BlockIndex=0 Nodes=b1 BlockSize=18\n"
        "BlockName=b2 BlockIndex=1 BlockSize=18\n"
    )
    assert parse_topology(text).leaves == {"a1": "s1", "a2": "s1", "b1": "b1"}
