import pytest

from driver.cluster import seen
from made_up import DAY, NO_ANSWER
from smedic.control import hook_copies
from smedic.control.manual import pauses
from smedic.slurm.client import SlurmError


@pytest.mark.parametrize(("change", "told"), [("", []), ("boot", ["gpu01"]), ("return", ["gpu01"]), ("away", [])])
def test_a_sweep_renews_the_copy_only_where_it_may_be_wrong(fake, monkeypatch, change, told):
    if change in ("return", "away"):
        fake.set("gpu01", NO_ANSWER)
    fake.sweep()
    pauses.pause(None, fake.now + DAY, "cables", fake.context)
    if change == "boot":
        fake.slurm.boot("gpu01")
    copies = {}
    monkeypatch.setattr(hook_copies, "tell_hooks", lambda new, names, _: copies.update(dict.fromkeys(names, new)))
    answers = {"gpu01": seen(NO_ANSWER) if change == "away" else seen(), "gpu02": seen()}
    hook_copies.tell_returned_nodes(answers, fake.transaction())
    assert {name: copy.pauses[0].reason for name, copy in copies.items()} == dict.fromkeys(told, "cables")


@pytest.mark.parametrize("fails_in_slurm", [False, True])
def test_a_copy_that_failed_is_tried_in_each_sweep_until_it_works(fake, monkeypatch, fails_in_slurm):
    fake.sweep()
    tried = []

    def copy(controls, names, context):
        tried.append(set(names))
        if len(tried) < 3 and fails_in_slurm:
            raise SlurmError("slurmctld does not answer")
        return list(names) if len(tried) < 3 else []

    monkeypatch.setattr(hook_copies, "_copy", copy)
    (warning,) = pauses.pause(["gpu01"], fake.now + DAY, "cables", fake.context).warnings
    for _ in range(4):
        hook_copies.tell_returned_nodes({"gpu01": seen(), "gpu02": seen()}, fake.transaction())
    assert (tried, warning.endswith("each sweep with --apply tries again")) == ([{"gpu01"}] * 3, True)
