from chaos import night
from chaos.observer.verdict import Verdict
from chaos.site import Site


def test_no_rule_is_broken_in_twenty_rounds(tmp_path, debian):
    with Site.open(tmp_path, debian) as site:
        night.play(site, seed=1, rounds=range(20))
    verdict = Verdict(tmp_path)
    assert not verdict.broken, "\n".join(verdict.lines())
    assert verdict.windows, "smedic has changed nothing, so nothing was tested"
