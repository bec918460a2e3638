"""Ways to configure Slurm, each as a script that edits the bed's own files in /etc/slurm."""

from bed.cluster import Bed
from bed.layout import EXTRAS, SLURM_DAEMON, Layout
from proof import limits

_MEMORY = "sed -i s/CR_Core$/CR_Core_Memory/ slurm.conf"

SITES = {
    "cores": "",
    "memory": _MEMORY,
    "defaults": f"""{_MEMORY}
        printf '%s\\n' DefMemPerCPU=12000 DefCpuPerGPU=3 >>slurm.conf
        sed -i '/PartitionName=gpu/s/$/ OverSubscribe=EXCLUSIVE/' nodes.conf
        sed -i '/PartitionName=pcie/s/$/ DefMemPerGPU=90000/' nodes.conf""",
    "threads": f"""{_MEMORY}
        echo DefMemPerCPU=4000 >>slurm.conf
        sed -i s/ThreadsPerCore=1/ThreadsPerCore=2/ nodes.conf
        sed -i /spine/d topology.conf""",
    "shards": """sed -i -e s/^GresTypes=gpu/GresTypes=gpu,shard/ -e /^TopologyPlugin/d slurm.conf
        sed -i -e s/gpu:l40s:4/gpu:l40s:4,shard:16/ -e s/gpu:a100_3g.20gb:4/gpu:a100_3g.20gb:2,gpu:l40s:2/ nodes.conf
        sed -i -e '/mig01.*2,3/s/a100_3g.20gb/l40s/' -e '$aNodeName=pcie01 Name=shard Count=16' gres.conf""",
    "blocks": """sed -i s,topology/tree,topology/block, slurm.conf
        echo 'BlockName=b1 Nodes=gpu[01-04]' >topology.conf
        printf '%s\\n' 'BlockName=b2 Nodes=gpu05,mig01,pcie01,cpu01' BlockSizes=4,8 >>topology.conf""",
}
FIRST_DEBIAN = {"blocks": 13}


def layout(debian: int, *, accounting: bool = False) -> Layout:
    return Layout(5, EXTRAS, debian, accounting)


def configure_with_limits(bed: Bed, script: str) -> None:
    bed.wait_for("sacctmgr --noheader --parsable2 show cluster format=cluster", ["testbed"])
    bed.run(f"set -e; {limits.ACCOUNTS}")
    configure(bed, f"{script}\nprintf '%s\\n' {limits.SETTINGS} >>slurm.conf")


def configure(bed: Bed, script: str) -> None:
    """Slurm starts anew, and forgets its jobs."""
    bed.run("scontrol shutdown")
    for host in bed.layout.hosts:
        start = "slurmctld -c" if host == "head" else "slurmd -c"
        gone = f"while pgrep --runstates DRS -x {SLURM_DAEMON} >/dev/null; do sleep 0.1; done"
        bed.run(f"set -e; {gone}; cd /etc/slurm; cp /shared/etc/slurm/* .\n{script}\n{start} >/dev/null 2>&1", host)
    bed.wait_until_idle()
