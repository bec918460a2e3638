from dataclasses import replace
from datetime import datetime

from made_up import ECC_OFF, NO_ANSWER, SKEW
from smedic.by_hand import overrule


def next_morning(night, webhook):
    """The lines of the digest that the sweeps around 9:00 send."""
    webhook.take()
    night.now = datetime.fromtimestamp(night.now + 86400).replace(hour=8, minute=50, second=0).timestamp()
    night.sweep()
    assert webhook.take() == []
    night.sweep(3)
    return [line for message in webhook.take() for line in message["message"].splitlines()]


def noon(night):
    night.now = datetime.fromtimestamp(night.now).replace(hour=12).timestamp()
    night.sweep()


def test_it_has_warnings_lasting_unknowns_and_resumes_once(night, webhook):
    noon(night)
    night.set("gpu01", ECC_OFF)
    night.set("gpu02", SKEW)
    night.set("gpu03", replace(ECC_OFF, code="retired-pages", message="GPU 0 has retired 60 pages"))
    night.set("gpu04 gpu05 gpu06 gpu07 gpu08", NO_ANSWER)
    night.sweep()
    night.set("gpu02 gpu03 gpu04")
    night.sweep(4)
    assert next_morning(night, webhook) == [
        "gpu01: warn ecc/off: GPU 0 has ECC off.",
        "gpu[05-08]: unknown ssh/timeout: no answer in 10 s. These are 4 of the 4 nodes under leaf2.",
        "gpu03: warn ecc/retired-pages, since gone: GPU 0 has retired 60 pages.",
        "gpu02: resumed after clock/skew: clean again.",
        "Next: smedic status",
    ]
    assert next_morning(night, webhook) == []


def test_a_baseline_keeps_old_warnings_out_of_it(night, webhook):
    noon(night)
    night.set("gpu01", ECC_OFF)
    night.sweep()
    overrule.baseline(None, None, None, "", night.settings)
    night.set("gpu02", ECC_OFF)
    assert next_morning(night, webhook) == ["gpu02: warn ecc/off: GPU 0 has ECC off.", "Next: smedic status"]
