import pytest

from smedic.slurm.fields import parse_gres
from smedic.slurm.nodes import Amounts, parse_resources

SHARDS = "gpu:l40s:4(S:0-1),shard:l40s:16(S:0-1)"


def parsed(gres="gpu:h100:8(S:0-1)", used="gpu:h100:0(IDX:N/A)", cpus=0, memory=0, more="", owner="N/A"):
    return parse_resources(
        "NodeName=n1 Arch=x86_64 CoresPerSocket=16 \n"
        f"   CPUAlloc={cpus} CPUEfctv=60 CPUTot=64 CPULoad=0.10\n"
        "   AvailableFeatures=ib,nvme\n"
        f"   Gres={gres}\n   GresDrain=N/A\n   GresUsed={used}\n"
        f"   RealMemory=512000 AllocMem={memory} FreeMem=N/A Sockets=2 Boards=1\n{more}"
        f"   State=MIXED ThreadsPerCore=2 TmpDisk=0 Weight=1 Owner={owner} MCS_label=N/A\n"
        "   Comment=GresUsed=gpu:h100:8 MemSpecLimit=500000\n"
    )["n1"]


def listed(resources):
    return ",".join(map(str, resources.gres))


def test_what_is_set_aside_for_the_system_is_not_for_jobs():
    node = parsed(used="gpu:h100:3(IDX:0-1,4)", cpus=10, memory=1000, more="   CoreSpecCount=2 MemSpecLimit=12000\n")
    assert node.total == Amounts(60, 500000, parse_gres("gpu:h100:8"))
    assert node.free == Amounts(50, 499000, parse_gres("gpu:h100:5"))
    assert (node.threads, node.features, node.owner) == (2, {"ib", "nvme"}, None)


def test_an_owner_is_named_without_the_uid():
    assert parsed(owner="alice(1001)").owner == "alice"


@pytest.mark.parametrize(
    ("gres", "used", "free"),
    [
        ("(null)", "(null)", ""),
        ("gpu:4", "gpu:(null):3(IDX:0-2)", "gpu:1"),
        ("gpu:a100:2(S:0),gpu:l40s:2(S:1)", "gpu:a100:0(IDX:N/A),gpu:l40s:1(IDX:2),shard:0", "gpu:a100:2,gpu:l40s:1"),
        (SHARDS, "gpu:l40s:4(IDX:0-3),shard:l40s:0(0/4,0/4,0/4,0/4)", "gpu:l40s:0,shard:l40s:0"),
        (SHARDS, "gpu:l40s:1(IDX:1),shard:l40s:5(3/4,0/4,2/4,0/4)", "gpu:l40s:1,shard:l40s:4"),
        (SHARDS, "gpu:l40s:2(IDX:1,3),shard:l40s:5(3/4,0/4,2/4,0/4)", "gpu:l40s:0,shard:l40s:2"),
        (SHARDS, "gpu:l40s:2(IDX:1,3),shard:l40s:5(3/4,-/4,2/4,-/4)", "gpu:l40s:0,shard:l40s:2"),
        (  # As Slurm 26.05.5 printed it.
            "gpu:h100:8(S:0-1),shard:h100:32(S:0-1)",
            "gpu:h100:2(IDX:4-5),shard:h100:5(3/4,2/4,0/4,0/4,-/4,-/4,0/4,0/4)",
            "gpu:h100:4,shard:h100:4",
        ),
        (SHARDS, "gpu:l40s:1(IDX:1),shard:l40s:2(IDX:0,2)", "gpu:l40s:1,shard:l40s:4"),
    ],
)
def test_free_gpus_and_slices(gres, used, free):
    assert listed(parsed(gres, used).free) == free


def test_cards_whose_slices_an_old_slurm_does_not_count_are_full_until_the_jobs_tell():
    node = parsed(SHARDS, "gpu:l40s:2(IDX:1,3),shard:l40s:2(IDX:0,2)")
    assert listed(node.free) == listed(node.with_slices({}).free) == "gpu:l40s:0,shard:l40s:0"
    assert listed(node.with_slices({0: 3, 2: 2}).free) == "gpu:l40s:0,shard:l40s:2"


def test_a_suspended_job_keeps_its_gpus_when_the_last_running_one_ends():
    node, share = parsed(used="gpu:h100:8(IDX:0-7)", cpus=4), Amounts(4, 0, parse_gres("gpu:h100:2"))
    assert node.after([share], has_suspended=True).gpus == 2
    assert node.after([share]) == node.total
