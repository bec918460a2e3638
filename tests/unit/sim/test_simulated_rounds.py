import ast
import os
import socket
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest

from sim import observer, shortcuts
from sim.observer import judge
from sim.rounds import Simulation
from sim.trace import digest

SHORT = Simulation(seed=1, size=6, rounds=10)


@pytest.fixture
def no_way_out(monkeypatch):
    def refuse(*arguments, **options):
        pytest.fail("the simulation has started a process or opened a socket")

    monkeypatch.setattr(subprocess.Popen, "__init__", refuse)
    monkeypatch.setattr(socket.socket, "__init__", refuse)


@pytest.mark.parametrize("seed", [2, 35])
def test_a_short_run_breaks_no_rule_and_stays_in_its_process(seed, no_way_out):
    entries = Simulation(seed, size=6, rounds=12).run()
    kinds = Counter(entry.kind for entry in entries)
    assert judge(entries).breaches == []
    assert min(kinds[kind] for kind in ("job", "hold", "work", "trigger", "resolve", "mended")) > 0


def test_a_seed_replays_exactly_in_another_process_whose_sets_have_another_order():
    code = f"from sim.rounds import *; from sim.trace import *; print(digest({SHORT!r}.run()))"
    order = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    variables = os.environ | {"PYTHONHASHSEED": order, "PYTHONPATH": str(Path(observer.__file__).parents[2])}
    threads = set(threading.enumerate())
    assert subprocess.check_output([sys.executable, "-c", code], env=variables, text=True).strip() == digest(
        SHORT.run()
    )
    for thread in set(threading.enumerate()) - threads:
        thread.join(10)
        assert not thread.is_alive()


def test_the_observer_imports_only_the_trace():
    nodes = (
        node for path in Path(observer.__file__).parent.glob("*.py") for node in ast.walk(ast.parse(path.read_text()))
    )
    modules = set()
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            modules |= {getattr(node, "module", None) or alias.name for alias in node.names}
    foreign = {name for name in modules if name.partition(".")[0] not in sys.stdlib_module_names}
    assert {name for name in foreign if not name.startswith("sim.observer")} == {"sim.trace"}


def test_the_caches_change_no_trace():
    plain = digest(SHORT.run())
    with shortcuts.caches():
        assert digest(SHORT.run()) == plain
