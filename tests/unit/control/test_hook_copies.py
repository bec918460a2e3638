import pytest

from driver.cluster import seen
from made_up import DAY, NO_ANSWER
from smedic.control import hook_copies
from smedic.control.manual import pauses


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
