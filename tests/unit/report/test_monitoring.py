import json
import os
import shutil
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from judging import DOCS
from made_up import DOUBLE_BIT, ECC_OFF, NO_ANSWER, SKEW, node
from smedic.control.manual import pauses
from smedic.control.manual.cases import note
from smedic.history.gap_marker import GapMarker
from smedic.model.findings import Status
from smedic.report.document import nagios_line
from smedic.report.status import for_nagios
from smedic.status.overview import Overview
from smedic.sweep import Mode

RULES = DOCS / "prometheus/alerts.yaml"


@pytest.fixture
def promtool():
    path = os.environ.get("PROMTOOL") or shutil.which("promtool") or pytest.skip("promtool is not installed")

    def run(*arguments, text=None):
        done = subprocess.run([path, *arguments], input=text, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


@pytest.fixture
def textfile(fake, tmp_path):
    fake.configure(metrics_file=tmp_path / "smedic.prom")
    pauses.pause(["gpu02"], fake.now + 3600, "cables", fake.context)
    fake.slurm.hold("gpu05", 'PSU "swap"\nsmedic_gpus 0')
    for name, finding in (("gpu01", DOUBLE_BIT), ("gpu02", SKEW), ("gpu03", ECC_OFF), ("gpu04", NO_ANSWER)):
        fake.set(name, finding)
    fake.sweep()
    return tmp_path / "smedic.prom"


def samples(path):
    families = text_string_to_metric_families(path.read_text())
    return {" ".join([s.name, *s.labels.values()]): s.value for family in families for s in family.samples}


def test_the_metrics_show_the_cluster_as_the_sweep_left_it(fake, textfile):
    assert samples(textfile).items() >= {
        ("smedic_last_sweep_timestamp_seconds", fake.now),
        ("smedic_gpus", 64),
        ("smedic_gpus_out_of_service", 16),
        *((f"smedic_node_status gpu0{n}", code) for n, code in enumerate([2, 2, 1, 3, 0], 1)),
        ("smedic_findings ecc uncorrectable gpu01 false fail", 1),
        ("smedic_node_held_since_timestamp_seconds smedic gpu01", fake.now),
        ("smedic_node_withheld gpu02 paused", 1),
        ("smedic_node_paused gpu02", 1),
    }


def test_a_look_at_one_node_drops_no_series_and_does_not_pass_for_a_sweep(fake, textfile):
    before = samples(textfile)
    fake.sweep(mode=Mode(whole=False), only=["gpu08"])
    assert samples(textfile) == before


def test_the_file_is_replaced_whole(fake, textfile):
    before = textfile.read_text()
    with textfile.open() as reader:
        fake.sweep()
        assert reader.read() == before != textfile.read_text()
    assert (list(textfile.parent.iterdir()), textfile.stat().st_mode & 0o777) == ([textfile], 0o644)


def test_a_file_that_cannot_be_written_is_a_warning(fake, tmp_path):
    fake.configure(metrics_file=tmp_path / "no/such.prom")
    fake.sweep()
    assert [finding.label for finding in fake.report.this_host] == ["metrics/failed"]


def test_promtool_accepts_the_file(promtool, textfile):
    promtool("check", "metrics", text=textfile.read_text())


def check_rules(promtool, textfile, by, expected):
    """`expected` has the alerts that fire after each time, with their labels `by`. The series stay as they are."""
    series, checks = [], []
    for line in textfile.read_text().splitlines():
        name, _, value = line.rpartition(" ")
        if not line.startswith("#"):  # promtool's clock starts at 0.
            series.append({"series": name, "values": f"{0 if 'timestamp' in name else float(value)}x60"})
    for time, alerts in expected.items():
        pairs = (zip(by, f"Smedic{alert}".split(), strict=True) for alert in alerts)
        labels = (",".join(f'{label}="{value}"' for label, value in its) for its in pairs)
        checks.append(
            {
                "expr": f'count by ({",".join(by)}) (ALERTS{{alertstate="firing"}})',
                "eval_time": time,
                "exp_samples": [{"labels": f"{{{text}}}", "value": 1} for text in labels],
            }
        )
    tests = [{"interval": "1m", "input_series": series, "promql_expr_test": checks}]
    (path := textfile.with_name("test.yaml")).write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    promtool("test", "rules", path)


def test_the_example_rules_fire_on_the_real_series_once_sweeps_stop(promtool, textfile):
    early = ["FailingNodeInService", "NodeUnreachable"]
    expected = {"20m": early, "40m": [*early, "ManyGpusOutOfService", "SweepsHaveStopped"]}
    check_rules(promtool, textfile, ["alertname"], expected)


def test_the_rules_fire_for_down_and_unreachable_nodes_that_nobody_attends_to(promtool, fake, tmp_path):
    fake.configure(metrics_file=tmp_path / "smedic.prom")
    for name, state, reason in [
        ("gpu01", "DOWN+NOT_RESPONDING", "Not responding"),
        ("gpu03", "DOWN+NOT_RESPONDING", "Not responding"),
        ("gpu04", "DOWN+DRAIN+NOT_RESPONDING", "PSU swap"),
        ("gpu05", "DOWN", "PSU swap"),
        ("gpu06", "IDLE+POWERED_DOWN", None),
        ("gpu07", "FUTURE", None),
    ]:
        fake.slurm.nodes[name] = node(name, state, reason)
    fake.set("gpu01 gpu02 gpu03 gpu04 gpu06 gpu07 gpu08", NO_ANSWER)
    fake.sweep(2)
    note(["gpu03", "gpu08"], "on my way", None, fake.context, ack=True)
    fake.sweep()
    expected = {"4m": [], "10m": ["NodeDown gpu01"], "20m": ["NodeDown gpu01", "NodeUnreachable gpu02"]}
    check_rules(promtool, tmp_path / "smedic.prom", ["alertname", "node"], expected)


def nagios(fake):
    return for_nagios(Overview(fake.transaction()))


@pytest.mark.parametrize(
    ("state", "reason", "is_swept", "code", "end"),
    [
        ("DOWN+NOT_RESPONDING", "Not responding", True, 2, "; down: gpu01"),
        ("IDLE+NOT_RESPONDING", None, True, 2, "; down: gpu01"),
        ("DOWN", "PSU swap", True, 1, "; down: gpu01"),
        ("IDLE+DRAIN", "Kill task failed", True, 1, "7 pass"),
        ("IDLE", None, False, 3, "; unchecked: gpu01"),
        ("IDLE+DRAIN", "PSU swap", True, 0, "8 pass"),
        ("DOWN+DRAIN+NOT_RESPONDING", "PSU swap", False, 0, "7 pass"),
        ("DOWN+REBOOT_ISSUED", None, True, 0, "8 pass"),
        ("IDLE+POWERED_DOWN", None, False, 0, "7 pass"),
        ("IDLE+POWERING_UP+NOT_RESPONDING", None, False, 0, "7 pass"),
        ("FUTURE", None, False, 0, "7 pass"),
    ],
)
def test_nagios_is_not_ok_for_a_node_that_is_down_or_unchecked(fake, state, reason, is_swept, code, end):
    fake.slurm.nodes["gpu01"] = node("gpu01", state, reason)
    fake.sweep(only=list(fake.slurm.nodes)[0 if is_swept else 1 :])
    line, actual = nagios(fake)
    assert (actual, line.partition(" | ")[0].endswith(end)) == (code, True)


def test_a_node_that_sweeps_have_begun_to_leave_out_is_unchecked_unless_its_login_is_silenced(fake):
    fake.sweep()
    fake.sweep(12, only=list(fake.slurm.nodes)[1:])
    figures = "fail=0 unknown=1 warn=0 pass=7 held=0 down=0 unchecked=1"
    assert nagios(fake) == (f"SMEDIC UNKNOWN - 1 unknown (gpu01), 7 pass; unchecked: gpu01 | {figures}", 3)
    pauses.silence("ssh", ["gpu01"], fake.now + 3600, "not ours", fake.context)
    assert nagios(fake)[1] == 0


def test_nagios_is_unknown_while_sweeps_cannot_write_a_history_that_can_be_read(fake):
    fake.sweep()
    GapMarker(["cannot use history.db: database or disk is full"]).write(fake.folder)
    assert nagios(fake)[0].startswith("SMEDIC UNKNOWN - cannot use history.db: database or disk is full; 8 pass")
    fake.sweep()
    assert nagios(fake)[1] == 0


@pytest.mark.parametrize(
    ("statuses", "doubt", "text", "code"),
    [
        ("pass pass", None, "OK - 2 pass | fail=0 unknown=0 warn=0 pass=2 held=1", 0),
        ("warn pass", None, "WARNING - 1 warn (n0), 1 pass | fail=0 unknown=0 warn=1 pass=1 held=1", 1),
        (
            "fail fail unknown",
            None,
            "CRITICAL - 2 fail (n[0-1]), 1 unknown (n2) | fail=2 unknown=1 warn=0 pass=0 held=1",
            2,
        ),
        ("pass", "old | x=1\nnews", "UNKNOWN - old / x=1 news; 1 pass | fail=0 unknown=0 warn=0 pass=1 held=1", 3),
    ],
)
def test_the_nagios_line(statuses, doubt, text, code):
    named = [(f"n{n}", Status(status)) for n, status in enumerate(statuses.split())]
    assert nagios_line(named, 1, doubt) == (f"SMEDIC {text}", code)
