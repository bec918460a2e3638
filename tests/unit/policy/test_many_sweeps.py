"""Random series of faults, admins, crashes and lost histories. Each write is held against what the test knows."""

import contextlib
import tempfile

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from driver.cluster import ClusterDriver, seen
from made_up import DOUBLE_BIT, ECC_OFF, FABRIC_DOWN, NO_ANSWER, SKEW, blind
from sim.timeline import Killed
from smedic.control.manual import pauses

NAMES = st.sampled_from(["gpu01", "gpu02"])
FINDINGS = st.sampled_from(
    [(), (), (), (SKEW,), (SKEW,), (FABRIC_DOWN,), (DOUBLE_BIT,), (ECC_OFF,), (NO_ANSWER,), (blind("clock"),)]
)


class Series(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack = contextlib.ExitStack()
        monkeypatch = self.stack.enter_context(pytest.MonkeyPatch.context())
        monkeypatch.setenv("SMEDIC_STATE_DIR", self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.fake = ClusterDriver(size=4)
        self.fake.configure(resume_after="0s")
        self.fake.slurm.before_write = self.check_write
        self.sightings = {name: [] for name in self.fake.slurm.nodes}
        """The reason and the statuses by check at each sweep."""
        self.paused, self.dying = {}, None

    def teardown(self):
        self.stack.close()

    def check_write(self, name):
        reason, (_, statuses) = self.fake.slurm.holds.get(name), self.sightings[name][-1]
        assert self.paused.get(name, 0) <= self.fake.now
        assert reason is None or reason.startswith("smedic:")
        if "fail" not in statuses.values() and reason is None:  # A drain, for a fault that no clean sweep ends.
            assert any(statuses.get("ecc") == "fail" for _, statuses in self.sightings[name])
        elif "fail" not in statuses.values():  # So this can only be a resume.
            assert "(fix)" in reason
            assert len(self.sightings[name]) >= 2
            for then, statuses in self.sightings[name][-2:]:
                assert then == reason
                assert "fail" not in statuses.values()
                assert statuses.get(reason.split()[1].partition("/")[0]) in ("pass", "warn")
        if self.dying == "before":
            raise Killed

    def die_after_write(self, name):
        if self.dying == "after":
            raise Killed

    @rule(name=NAMES, findings=FINDINGS, sweeps=st.integers(0, 3))
    def change(self, name, findings, sweeps):
        self.fake.set(name, *findings)
        for _ in range(sweeps):
            self.sweep(None)

    @rule(dying=st.sampled_from([None, "before", "after"]))
    def sweep(self, dying):
        slurm, self.dying = self.fake.slurm, dying
        slurm.after_write = self.die_after_write
        for name, sightings in self.sightings.items():
            findings = (self.fake.faults.get(name) or seen()).findings
            sightings.append((slurm.holds.get(name), {finding.check: finding.status for finding in findings}))
        with contextlib.suppress(Killed):
            for name, result in self.fake.sweep().items():
                assert result.status != "fail" or name in slurm.holds or result.action.withheld

    @rule(name=NAMES, reason=st.sampled_from([None, "PSU swap"]))
    def by_hand(self, name, reason):
        self.fake.slurm.hold(name, reason)

    @rule(name=NAMES)
    def pause(self, name):
        self.paused[name] = self.fake.now + 700
        pauses.pause([name], self.paused[name], "cables", self.fake.context)

    @rule()
    def lose_the_history(self):
        (self.fake.folder / "history.db").unlink(missing_ok=True)


Series.TestCase.settings = settings(max_examples=40, stateful_step_count=25)
test_no_series_breaks_a_rule = Series.TestCase
