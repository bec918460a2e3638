from chaos.cluster import ChaosCluster
from chaos.observer.verdict import Verdict
from chaos.rounds import run_rounds


def test_no_rule_is_broken_in_twenty_rounds(tmp_path, debian):
    with ChaosCluster.open(tmp_path, debian) as cluster:
        run_rounds(cluster, seed=1, rounds=20)
    verdict = Verdict(tmp_path)
    assert not verdict.broken, "\n".join(verdict.lines())
    assert verdict.windows, "smedic has changed nothing, so nothing was tested"
