import pytest
from hypothesis import given
from hypothesis import strategies as st

from damage import briefly, garbled, pieces
from mocks.training import ras as mock
from shell import run, trimmed
from smedic.api import Output, Unavailable, Unreadable
from smedic.parsers import activity
from smedic.parsers.ras import RAS_JSON, RasRank, parse

RANKS = [{"host": f"192.0.2.{1 + n // 2}", "pid": 70 + n, "gpu": n % 2, "stopped": n == 3} for n in range(4)]
MISMATCH = """Communicators... (0.00s)
Errors
======

DEAD
  1 job process is considered dead (unreachable via the RAS network)
  Process 90 on node 192.0.2.9 managing GPU 0 (NVML 4)

Warnings
========

#0-0 (00c0ffee00c0ffee) MISMATCH
  Communicator ranks have different status
  Rank 5 has status ABORT -- GPU 5 managed by process 55 on node 192.0.2.1
  Communicator ranks have different AllReduce operation counts
  29 ranks have launched up to operation 412
  2 ranks have launched up to operation 411
  Rank 0 -- GPU 0 managed by process 50 on node 192.0.2.1
  Rank 2 -- GPU 2 managed by process 52 on node 192.0.2.1
  Rank 9 has not launched any operations -- GPU 1 managed by process 61 on node 192.0.2.2
"""


@pytest.mark.parametrize("first", ["set format json", "set format unknown to this version"])
def test_json_and_text_name_the_same_silent_process(first):
    text = "".join(mock.replies(iter(["timeout 2", first, "verbose status"]), RANKS, 17))
    assert parse(text) == parse(trimmed(RAS_JSON, text))
    assert parse(text).silent == (RasRank("192.0.2.2", 73, 1),)


def test_json_has_the_counts_of_ranks_that_agree():
    launches = {key[1]: counts for key, counts in parse(mock.as_json(RANKS, 17)).launches.items()}
    assert [rank.rank for rank in launches["AllReduce"][17]] == [0, 1, 2]


def test_a_rank_that_has_only_left_the_communicator_is_not_silent():
    assert parse(mock.as_json(RANKS, 17).replace('"unresponsive": true', '"unresponsive": false')).silent == ()


def test_text_has_the_counts_of_ranks_that_differ():
    found = parse(MISMATCH)
    [counts] = found.launches.values()
    assert {count: [rank.rank for rank in ranks] for count, ranks in counts.items()} == {412: [], 411: [0, 2], 0: [9]}
    assert found.silent == (RasRank("192.0.2.9", 90, 4),)


def test_no_answer_is_no_report_and_another_servers_answer_is_unreadable():
    assert parse("") is None
    for text in ("HTTP/1.1 400 Bad Request\n", '{"communicators": 3}', "OK\nOK\n", "{" * 100_000):
        with pytest.raises(Unreadable):
            parse(text)


@pytest.mark.parametrize("text", [MISMATCH, mock.as_json(RANKS, 17)], ids=["text", "json"])
@briefly
@given(data=st.data())
def test_a_damaged_report_upsets_nothing(text, data):
    found = RAS_JSON.read(Output(data.draw(pieces(text) | garbled(text))))
    assert not isinstance(found, Unavailable) or "no whole report" in found.message


def test_the_activity_of_this_machine_is_read_whole_or_not_at_all():
    text = run(activity.COMMAND).stdout
    found = activity.parse(f"{text}state T   71\nstate D 72\n4: ib0    inet 192.0.2.7/24 brd 192.0.2.255\n")
    assert (found.uptime > 0, 71 in found.stopped, 72 in found.blocked, "192.0.2.7" in found.addresses) == (True,) * 4
    with pytest.raises(Unreadable):
        activity.parse(text.removesuffix("end\n"))
