"""The observer follows what Slurm does of its own accord, and blames smedic for none of it."""

from chaos.cluster import ADMIN, ONE_PARTITION, OUTAGE, SHARED, SLURMD, ChaosCluster
from chaos.observer.verdict import Verdict

IN_THE_WAY = " ".join(f"/var/spool/slurmctld/{kind}_state.new" for kind in ("node", "job", "resv"))
RESERVE = "scontrol create reservation reservationname=smedic-gpu04 nodes=gpu04 starttime=now duration=9 users=root"


def test_after_a_crash_the_observer_goes_by_what_the_controller_shows(tmp_path, debian):
    with ChaosCluster.open(tmp_path, debian, ONE_PARTITION, bmcs=False) as cluster:
        # A controller that cannot save loses everything since then, and not only what chance decides.
        cluster.bed.run(f"{ADMIN} gpu01 drain && {OUTAGE} restart 0 && sleep 1 && mkdir {IN_THE_WAY}")
        cluster.bed.wait_for("sinfo --noheader --nodes=gpu03,gpu04 --format=%t", ["idle"])
        cluster.admin_sets("gpu01", "resume")
        cluster.admin_sets("gpu02", "drain")
        cluster.bed.run(f"{RESERVE} flags=maint,ignore_jobs")
        cluster.submit("sleep 600", "-w gpu03")
        cluster.bed.wait_for(f"wc -l <{SHARED}/jobs", ["1"])
        cluster.bed.run(f"pkill -STOP slurmctld; rmdir {IN_THE_WAY}; {OUTAGE} crash 0")
        assert (cluster.holds().keys(), cluster.reservations(), cluster.sh("squeue --noheader")) == ({"gpu01"}, [], "")
    verdict = Verdict(tmp_path)
    lost = {change.node: bool(change.after) for change in verdict.evidence.changes if change.by == "crash"}
    assert lost == {"gpu01": True, "gpu02": False}
    assert [(one.node, one.end <= verdict.evidence.outages[-1].at) for one in verdict.evidence.reservations] == [
        ("gpu04", True)
    ]
    assert [job.end for job in verdict.evidence.jobs] == [None]
    assert not verdict.broken, "\n".join(verdict.lines())


def test_a_node_that_goes_down_and_returns_is_slurms_doing_and_a_hooks_drain_is_the_hooks(tmp_path, debian):
    with ChaosCluster.open(tmp_path, debian, ONE_PARTITION, bmcs=False) as cluster:
        cluster.submit("sleep 600", "-w gpu01")
        cluster.bed.wait_for(f"wc -l <{SHARED}/jobs", ["1"])
        cluster.bed.run(f"pkill -KILL {SLURMD}", "gpu01")
        cluster.bed.break_host("gpu02", "ecc-dbe")
        cluster.hook("healthcheck", "gpu02")
        cluster.bed.wait_for("sinfo --noheader --nodes=gpu01 --format=%E", ["Not responding"])
        cluster.bed.run("slurmd", "gpu01")
        cluster.bed.wait_for("sinfo --noheader --states=down --format=%N", [])
    verdict = Verdict(tmp_path)
    changes = verdict.evidence.between(0, float("inf"), "gpu01")
    assert [(change.by, bool(change.after)) for change in changes] == [("Slurm", True), ("Slurm", False)]
    assert [(change.node, run.command) for change, run in verdict.evidence.writes()] == [("gpu02", "hook healthcheck")]
    assert not verdict.broken, "\n".join(verdict.lines())
