from functools import partial

import pytest

from smedic.api import CheckSettings, Diagnostic, NvidiaSmi, Remedy, fail, passed, warn
from smedic.model.checks import Check, Verdict, compare, judge
from smedic.model.probes import Unavailable

MISSING, HUNG = Unavailable("tool-missing", "not installed"), Unavailable("timeout", "hangs")


def run(results, fact="a fact", kind=Diagnostic, *, optional=False, comparison=None, judges_gpus=False, **settings):
    """Judge with a check that yields these results, and raises those that are errors."""

    def judgement(fact: kind | None if optional else kind):
        for result in results:
            if isinstance(result, Exception):
                raise result
            yield result

    check, verdict = Check("mine", judgement, judges_gpus, comparison=comparison), Verdict()
    judge(check, {kind: fact}, CheckSettings(**settings), verdict)
    return verdict


def labels(findings):
    return [f"{finding.status} {finding.label}" for finding in findings]


def test_a_silent_check_leaves_a_pass():
    assert labels(run([]).findings) == ["pass mine/ok"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_pass_does_not_stand_beside_a_problem(order):
    assert labels(run([passed("fine"), warn("odd", "odd")][::order]).findings) == ["warn mine/odd"]


def test_another_checks_problem_leaves_a_pass_alone():
    verdict = run([passed("fine")])
    verdict.add("other", warn("odd", "odd"))
    assert labels(verdict.findings) == ["pass mine/ok", "warn other/odd"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"fact": MISSING}, "skip mine/tool-missing"),
        ({"fact": MISSING, "required": True}, "unknown mine/tool-missing"),
        ({"fact": MISSING, "kind": NvidiaSmi}, "unknown mine/tool-missing"),
        ({"fact": MISSING, "optional": True}, "pass mine/ok"),
        ({"fact": HUNG}, "unknown mine/timeout"),
        ({"fact": HUNG, "optional": True}, "unknown mine/timeout"),
        ({"fact": None}, "skip mine/no-input"),
        ({"fact": None, "optional": True}, "pass mine/ok"),
    ],
)
def test_a_fact_that_could_not_be_had_decides_the_finding(arguments, expected):
    assert labels(run([passed("fine")], **arguments).findings) == [expected]


@pytest.mark.parametrize(("judges_gpus", "expected"), [(True, "unknown mine/no-gpu"), (False, "pass mine/ok")])
def test_only_a_check_that_judges_gpus_is_unknown_without_one(judges_gpus, expected):
    verdict = run([passed("fine")], NvidiaSmi(None, (), (), None), NvidiaSmi, judges_gpus=judges_gpus)
    assert labels(verdict.findings) == [expected]


def test_a_check_that_raises_is_unknown_and_keeps_what_it_had_found():
    verdict = run([fail("bad", "bad", Remedy.FIX), KeyError("bug")])
    assert labels(verdict.findings) == ["fail mine/bad", "unknown mine/check-failed"]


def test_a_comparison_gets_the_summaries_and_names_whom_it_blames():
    def differs(nodes, host):
        yield from ((name, warn("differs", "differs")) for name, summary in nodes.items() if summary != host)
        yield None, warn("host", "host")

    summarise = partial(run, comparison=differs)
    verdicts = {"same": summarise([1]), "other": summarise([2]), "silent": summarise([])}
    about_host = compare(Check("mine", lambda: (), comparison=differs), verdicts, summarise([1]))
    assert labels(about_host) == ["warn mine/host"]
    assert [labels(v.findings) for v in verdicts.values()] == [
        ["pass mine/ok"],
        ["warn mine/differs"],
        ["pass mine/ok"],
    ]


def test_a_comparison_that_raises_is_unknown():
    verdicts = {"node": run([1], comparison=max)}
    assert compare(Check("mine", lambda: (), comparison=lambda nodes, host: 1 / 0), verdicts, Verdict()) == []
    assert labels(verdicts["node"].findings) == ["unknown mine/check-failed"]


def test_a_check_that_yields_something_else_and_compares_nothing_is_unknown():
    assert labels(run(["fine"]).findings) == ["unknown mine/check-failed"]


def test_a_message_is_one_short_printable_line():
    finding = warn("odd", "said\n\x1b[2J" + "x" * 1000, gpu=2)
    assert finding.message.startswith("GPU 2 said \\x1b[2Jxxx")
    assert len(finding.message) < 320
