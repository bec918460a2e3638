"""Every pool of threads goes on with fewer where this host has no room for all."""

import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

from smedic.notify.delivery import _send_all
from smedic.remote.fabric.session import Watchdog
from smedic.remote.transport import Problem
from smedic.util.errors import SmedicError
from smedic.util.threads import room_for

UNDER_A_LIMIT = """
import resource, sys, threading
from smedic.util.threads import room_for

resource.setrlimit(getattr(resource, sys.argv[1]), (300 * 2**20, 300 * 2**20))
workers, done = room_for(640, threads_each=2), threading.Event()
for _ in range(2 * workers):
    threading.Thread(target=lambda: (bytearray(100_000), done.wait()), daemon=True).start()
answers = bytearray(100 * 2**20)
print(workers)
"""


@pytest.fixture
def allow(monkeypatch):
    """Lets only so many more threads live at a time, as `ulimit -u` does for a user who is not root."""
    start, own = threading.Thread.start, []

    def limit(most):
        def start_if_allowed(thread):
            if sum(one.is_alive() for one in own) >= most:
                raise RuntimeError("can't start new thread")
            own.append(thread)
            start(thread)

        monkeypatch.setattr(threading.Thread, "start", start_if_allowed)

    return limit


@pytest.mark.parametrize("limit", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_a_limit_on_memory_leaves_fewer_workers_and_room_for_their_answers(limit):
    done = subprocess.run([sys.executable, "-c", UNDER_A_LIMIT, limit], capture_output=True, text=True, check=True)
    assert 10 < int(done.stdout) < 640


@pytest.mark.parametrize(("most", "workers"), [(1000, 8), (13, 3), (4, 1)])
def test_workers_leave_room_for_the_threads_that_they_start(allow, most, workers):
    allow(most)
    assert room_for(8, threads_each=4) == workers


def test_with_no_room_for_one_worker_the_error_names_the_limits(allow):
    allow(3)
    with pytest.raises(SmedicError, match="ulimit -u"):
        room_for(8, threads_each=4)


def test_few_threads_ask_every_bmc(fake, allow):
    names, together = [f"gpu{n}" for n in range(30)], threading.Barrier(3)
    fake.bmcs = dict.fromkeys(names, SimpleNamespace(close=lambda: None))
    allow(6)
    assert list(fake.context.bmcs.ask(names, lambda name, bmc: together.wait(30))) == names


def test_one_thread_sends_to_every_destination(fake, allow):
    transaction = fake.transaction()
    allow(1)
    work = {name: [(None, lambda name=name: name != "away")] for name in ("chat", "away", "mail")}
    assert _send_all(work, transaction) == {"away": 1}


def test_a_deadline_closes_its_connection_although_no_thread_starts(allow):
    closed, watchdog = threading.Event(), Watchdog(0.2, Problem.no_answer(0))
    watchdog.guarded = SimpleNamespace(close=closed.set)
    with pytest.raises(Problem, match="no answer"), watchdog:  # noqa: PT012
        allow(0)
        closed.wait(30)
    assert closed.wait(30)
