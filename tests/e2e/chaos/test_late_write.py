from chaos.cluster import ONE_PARTITION, ChaosCluster
from chaos.observer.verdict import Verdict
from chaos.rounds import SWEEP


def test_a_write_that_outlives_its_run_still_counts_against_the_limit(tmp_path, debian):
    with ChaosCluster.open(tmp_path, debian, ONE_PARTITION, bmcs=False) as cluster:
        for node in ("gpu01", "gpu02", "gpu03"):
            cluster.bed.break_host(node, "fm-never-started")
        cluster.smedic(f"{SWEEP} -w gpu01")
        cluster.before_scontrol("update *", "kill -KILL $PPID; sleep 15")
        cluster.smedic(f"{SWEEP} -w gpu02")
        cluster.smedic(f"{SWEEP} -w gpu03")
        cluster.bed.wait_for("sinfo --noheader --nodes=gpu02 --partition=big --format=%t", ["drain"])
        assert cluster.holds().keys() == {"gpu01", "gpu02"}
    assert not Verdict(tmp_path).broken
