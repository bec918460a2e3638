import math

import pytest

from smedic.slurm.partitions import Partition, parse_partitions


def partition(changed=""):
    """The first of a repeated key counts."""
    return parse_partitions(
        f"PartitionName=gpu\n   {changed}\n"
        "   AllocNodes=ALL Default=NO QoS=N/A\n"
        "   DefaultTime=NONE DisableRootJobs=NO GraceTime=0 Hidden=NO\n"
        "   MaxNodes=UNLIMITED MaxTime=UNLIMITED MinNodes=0 LLN=NO MaxCPUsPerNode=UNLIMITED\n"
        "   PriorityJobFactor=1 PriorityTier=1 RootOnly=NO ReqResv=NO OverSubscribe=NO\n"
        "   OverTimeLimit=NONE PreemptMode=OFF\n"
        "   State=UP TotalCPUs=160 TotalNodes=5 SelectTypeParameters=NONE\n"
        "   JobDefaults=(null)\n"
        "   DefMemPerNode=UNLIMITED MaxMemPerNode=UNLIMITED\n\n"
    )["gpu"]


def test_a_partition_with_nothing_set_has_no_limits():
    assert partition() == Partition("gpu", max_nodes=math.inf)
    assert parse_partitions("No partitions in the system\n") == {}


def test_limits_and_defaults():
    found = partition(
        "MinNodes=2 MaxNodes=4 MaxTime=1-00:00:00 DefMemPerCPU=4000 JobDefaults=DefCpuPerGPU=6,DefMemPerGPU=9"
    )
    assert (found.min_nodes, found.max_nodes, found.max_time, found.default_time) == (2, 4, 86400, 86400)
    assert found.sizes == {"DefMemPerCPU": 4000, "DefCpuPerGPU": 6, "DefMemPerGPU": 9}
    assert partition("DefaultTime=00:05:00").default_time == 300


@pytest.mark.parametrize(
    ("keys", "is_exclusive"),
    [
        ("OverSubscribe=EXCLUSIVE", True),
        ("OverSubscribe=FORCE:4", False),
        ("ExclusiveUser=YES ExclusiveTopo=NO", False),
        ("ExclusiveUser=NO ExclusiveTopo=YES", True),
        ("Exclusive=NO", False),
        ("Exclusive=USER", False),
        ("Exclusive=NODE", True),
        ("Exclusive=TOPO", True),
    ],
)
def test_whole_nodes_in_the_spellings_of_every_version(keys, is_exclusive):
    assert partition(keys).is_exclusive is is_exclusive
