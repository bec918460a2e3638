import json
from itertools import combinations

import pytest
from typer.testing import CliRunner

from printed import nccl
from smedic.collect.inspection.saved import inspect
from smedic.commands import app
from smedic.report import nettest_page
from smedic.settings.schema import Settings
from smedic.util.errors import SmedicError

NAMES = [f"gpu0{n}" for n in range(1, 7)]
TOPOLOGY = "SwitchName=leaf1 Level=0 Nodes=gpu[01-03]\nSwitchName=leaf2 Level=0 Nodes=gpu[04-06]\n"


@pytest.fixture
def folder(tmp_path):
    """All pairs, of which gpu02 is slow in each, and one more path."""
    for a, b in combinations(NAMES, 2):
        is_slow = "gpu02" in (a, b) or (a, b) == ("gpu03", "gpu05")
        (tmp_path / f"{a}-{b}.log").write_text(nccl.log(a, b, busbw=46 if is_slow else 92))
    (tmp_path / "topology").write_text(TOPOLOGY)
    (tmp_path / ".hidden").write_text("not output")
    return tmp_path


def judged(tmp_path, text):
    (tmp_path / "file").write_text(text)
    nodes = inspect([str(tmp_path / "file")], Settings()).nodes
    return {node.name.rpartition("/")[2]: (node.status, node.findings[0].code) for node in nodes}


def test_a_folder_of_pairs_names_the_culprit_and_the_path(folder):
    result = CliRunner().invoke(app, ["inspect", str(folder), "--json"])
    document = json.loads(result.stdout)
    statuses = {node["name"]: node["status"] for node in document["nodes"]}
    assert statuses == dict.fromkeys(NAMES, "pass") | {"gpu02": "fail", "gpu03": "warn", "gpu05": "warn"}
    message = "alltoall is slow between leaf1 and leaf2: 46.0 GB/s, 50% of the median of 92.0"
    assert document["paths"] == [{"nodes": ["gpu03", "gpu05"], "message": message, "switches": ["leaf1", "leaf2"]}]
    assert (result.exit_code, len(document["tests"])) == (2, 15)


def test_the_text_ends_with_the_culprits_and_their_figures(folder):
    assert CliRunner().invoke(app, ["inspect", str(folder)]).stdout.splitlines()[-4:] == [
        "Culprits",
        "  gpu02  best pair: 46.0 GB/s, 50% of the median of 92.0",
        "",
        "6 nodes: 3 pass, 2 warn, 1 fail.",
    ]


@pytest.mark.parametrize("most_nodes", [48, 4])
def test_the_page_draws_nodes_or_switches_and_keeps_text_as_text(folder, monkeypatch, most_nodes):
    monkeypatch.setattr(nettest_page, "MOST_DRAWN_NODES", most_nodes)
    error = "gpu01: Test NCCL failure a.cu:1 '\"><script>x</script>'\n"
    (folder / "more.log").write_text(nccl.start("gpu01", "<b>x</b>") + error)
    page = CliRunner().invoke(app, ["inspect", str(folder), "--html", "-"]).stdout
    cell = "gpu03 - gpu05: alltoall in a pair: 46.0 GB/s" if most_nodes > 6 else "leaf1 - leaf2: 1 of 6 pairs are bad"
    assert page.count(f'title="{cell}') == 2
    assert ("<script>" in page, "<b>" in page, "&lt;script&gt;" in page) == (False, False, True)


def test_the_nodes_of_pdsh_are_compared_and_one_that_did_not_answer_is_unknown(tmp_path):
    logs = {name: nccl.log(name, test="all_reduce", busbw=368 if name == "gpu02" else 482) for name in NAMES[:3]}
    columns = ([f"{name}: {line}\n" for line in log.splitlines()] for name, log in logs.items())
    text = "".join(line for row in zip(*columns, strict=True) for line in row)
    assert judged(tmp_path, f"{text}pdsh@head: gpu04: ssh exited with exit code 255\n") == {
        "gpu01": ("pass", "ok"),
        "gpu02": ("fail", "slow"),
        "gpu03": ("pass", "ok"),
        "gpu04": ("unknown", "unrecognised"),
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (nccl.log("a", gpus=1), {"a": ("unknown", "not-tested")}),
        (nccl.start("a"), {"a": ("warn", "hang")}),
        (nccl.start("a", "b", "c"), dict.fromkeys("abc", ("warn", "undecided"))),
        (nccl.HEADER + nccl.row(8, 1) + nccl.FOOTER, {"file": ("unknown", "not-tested")}),
        ("bash: all_reduce_perf: command not found", {"file": ("unknown", "not-tested")}),
        (TOPOLOGY, {"file": ("unknown", "unrecognised")}),
        (nccl.log("a") + "Failed to initialize NVML: Driver/library version mismatch\n", None),
    ],
)
def test_one_log_blames_no_node(tmp_path, text, expected):
    assert judged(tmp_path, text) == (expected or {"a": ("pass", "ok"), "file": ("fail", "driver-mismatch")})


def test_an_empty_folder_is_an_error(tmp_path):
    with pytest.raises(SmedicError, match="has no file"):
        inspect([str(tmp_path)], Settings())
