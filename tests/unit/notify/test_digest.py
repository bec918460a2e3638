from dataclasses import replace
from datetime import datetime

from made_up import ECC_OFF, REMAP_FAILED, SKEW, blind
from smedic.control.manual import cases, pauses


def next_morning(fake, webhook):
    """The lines of the digest that the sweeps around 9:00 send."""
    webhook.take()
    fake.now = datetime.fromtimestamp(fake.now + 86400).replace(hour=8, minute=50, second=0).timestamp()
    fake.sweep()
    assert webhook.take() == []
    fake.sweep(3)
    return [line for message in webhook.take() for line in message["message"].splitlines()]


def noon(fake):
    fake.now = datetime.fromtimestamp(fake.now).replace(hour=12).timestamp()
    fake.sweep()


def test_it_has_warnings_lasting_unknowns_and_resumes_and_then_what_still_stands(fake, webhook):
    noon(fake)
    fake.set("gpu01", ECC_OFF)
    fake.set("gpu02", SKEW)
    fake.set("gpu03", replace(ECC_OFF, code="retired-pages", message="GPU 0 has retired 60 pages"))
    fake.set("gpu04 gpu05 gpu06 gpu07 gpu08", blind("dcgm"))
    fake.sweep()
    fake.set("gpu02 gpu03 gpu04")
    fake.sweep(4)
    assert next_morning(fake, webhook) == [
        "gpu01: warn ecc/off: GPU 0 has ECC off.",
        "gpu[05-08]: unknown dcgm/timeout: it did not finish. These are 4 of the 4 nodes under leaf2.",
        "gpu03: warn ecc/retired-pages, since gone: GPU 0 has retired 60 pages.",
        "gpu02: resumed after clock/skew: clean again.",
        "Next: smedic status",
    ]
    assert [line.partition(": ")[2].partition(":")[0] for line in next_morning(fake, webhook)[:-1]] == [
        "warn ecc/off, as before",
        "unknown dcgm/timeout, as before",
    ]


def test_it_lists_an_open_case_every_day_and_is_silent_when_all_is_well(fake, webhook):
    noon(fake)
    assert next_morning(fake, webhook) == []
    fake.set("gpu01", REMAP_FAILED)
    fake.sweep()
    cases.note(["gpu01"], "RMA sent", "RMA-4711", fake.context, ack=True)
    for age in ("23h45m", "1d23h"):
        assert next_morning(fake, webhook) == [
            f"gpu01: GPU 0 could not remap a row (open for {age}, ticket RMA-4711, acknowledged by alice)",
            "Next: smedic status",
        ]


def test_a_baseline_keeps_old_warnings_out_of_it(fake, webhook):
    noon(fake)
    fake.set("gpu01", ECC_OFF)
    fake.sweep()
    pauses.baseline(None, None, None, "", fake.context)
    fake.set("gpu02", ECC_OFF)
    assert next_morning(fake, webhook) == ["gpu02: warn ecc/off: GPU 0 has ECC off.", "Next: smedic status"]
