"""One hostile text, as a job's name, account and comment, as a node's reason and comment, and as a node's output."""

import base64
import html
import io
import json
import re
import shlex
import tarfile

import pytest
from prometheus_client.parser import text_string_to_metric_families

import webhook
from admin import Admin
from bed.layout import Layout
from slurm_admin import SlurmAdmin

LAYOUT = Layout(4, accounting=True)
HOSTILE = (
    b"[red]:smile:\x1b[8;0m<b>@here $(touch${IFS}/shared/ran);`touch /shared/ran`'\" \x1b]52;c;eA==\x07\x9b\xff\r"
    + "\x9b\u202e".encode()
    + b" <!channel> ../x|y Reason=z\n   Reason=smedic: gpu/lost (fix): x\n} 1\nsmedic_gpus 0\nBcc: x@example.org\n"
    + b"long " * 100
    + b"."
)
SHOWN = r"[red]:smile:\x1b[8;0m"
TEXT = '"$(cat /shared/hostile)"'
SETTINGS = """
default_checks: [gpu]
checks: {said: {command: '[ $(hostname) != gpu01 ] || { cat /shared/hostile; exit 2; }'}}
notify: {urls: %s}
hooks: {checks: [said]}
metrics_file: /shared/metrics
playbooks: {dir: /etc/smedic/playbooks, pause: 0}
"""
PLAYBOOK = """
summary: Repeats what the node said.
steps:
  - run: {command: printf %s $message; exit 1, beside_jobs: true}
"""
OWN_STYLES = re.compile(r"\x1b\[(?!8;0m)[\d;]*m")


@pytest.fixture(scope="module")
def messages(bed):
    return webhook.listen(Admin(bed))


@pytest.fixture(scope="module")
def admin(bed, messages):
    """Job 1 runs on gpu01, which a sweep has drained for its output. Job 2 waits for gpu02, which root has drained."""
    admin = Admin(bed)
    admin.sh(f"echo {base64.b64encode(HOSTILE).decode()} | base64 -d >/shared/hostile")
    admin.settings(SETTINGS % webhook.URL)
    admin.write("/etc/smedic/playbooks/repeat.yaml", PLAYBOOK)
    admin.sh(f"scontrol update nodename=gpu02 state=drain reason={TEXT}")
    admin.sh(f"scontrol update nodename=gpu[02-03] comment={TEXT}")
    slurm, options = SlurmAdmin(bed), f"-J {TEXT} -A {TEXT} --comment {TEXT}"
    assert [slurm.start_job("gpu01", options), slurm.submit("gpu02", options)] == ["1", "2"]
    assert admin.smedic("sweep --apply --quiet").code == 2
    return admin


def raw(admin, script):
    """With no carriage return taken for a line's end."""
    return base64.b64decode(admin.sh(f"({script}) | base64"))


def is_text(text):
    return text.replace("\n", "").replace("\t", "").isprintable()


def on_a_terminal(admin, arguments):
    """What 80 columns show, less smedic's colours, and what stderr gets."""
    command = f"stty cols 80 -onlcr; smedic {arguments} 2>/root/stderr"
    shown = raw(admin, f"TERM=xterm script -qc {shlex.quote(command)} /dev/null").decode()
    return OWN_STYLES.sub("", shown), raw(admin, "cat /root/stderr").decode()


@pytest.mark.parametrize(
    "arguments",
    [
        *("sweep", "status", "node gpu01", "why 2", "impact gpu01", "playbook run repeat gpu01 --yes"),
        *("history", "lemons --all", "postmortem 1", "place -N4 --gres=gpu:8"),
        *("diag gpu02 --level 2", "drain gpu02 --reason cables", "resume gpu02"),
    ],
)
def test_a_report_shows_it_as_text_within_80_columns(admin, arguments):
    shown, stderr = on_a_terminal(admin, arguments)
    assert SHOWN in shown + stderr
    assert is_text(shown + stderr)
    assert [line for line in shown.splitlines() if len(line) > 80 and not line.startswith("Next: ")] == []


@pytest.mark.parametrize("arguments", ["exec -w gpu01 cat /shared/hostile", f"node {TEXT}"])
def test_output_and_errors_show_it_as_text(admin, arguments):
    shown = raw(admin, f"smedic {arguments} 2>&1").decode()
    assert (SHOWN in shown, is_text(shown)) == (True, True)


def test_a_hook_logs_it_as_text_on_one_line(admin):
    admin.write("/etc/smedic/config.yaml", SETTINGS % webhook.URL, "gpu01")
    logged = raw(admin, "ssh gpu01 smedic hook epilog 2>&1").decode()
    assert (SHOWN in logged, is_text(logged)) == (True, True)
    assert all(line.startswith("smedic epilog: ") for line in logged.splitlines())


def test_doctor_shows_it_as_text_when_a_login_prints_it(admin):
    admin.write("/root/.bashrc", "head -n 1 /shared/hostile >&2; exit 1", "gpu04")
    shown, stderr = on_a_terminal(admin, "doctor -w gpu04")
    admin.write("/root/.bashrc", "", "gpu04")
    assert (SHOWN in shown, is_text(shown + stderr)) == (True, True), shown


def test_a_command_that_is_not_utf_8_runs_as_typed(admin):
    assert admin.run(r"smedic exec -w gpu01 --stream echo $(printf 'caf\351')").stdout == "gpu01: caf\\xe9\n"


def test_json_has_it_whole_and_slurms_records_are_read_right(admin):
    status, impact = (
        raw(admin, f"smedic {arguments} --json").decode("ascii") for arguments in ("status", "impact gpu01")
    )
    assert is_text(status + impact)
    nodes = {node["name"]: node for node in json.loads(status)["nodes"]}
    assert {name: node["held_by"] for name, node in nodes.items()} == {
        "gpu01": "smedic",
        "gpu02": "root",
        "gpu03": None,
        "gpu04": None,
    }
    assert nodes["gpu02"]["reason"].split() == HOSTILE.decode(errors="replace").split()
    assert [job["name"] for job in json.loads(impact)["running"]] == [HOSTILE.decode(errors="replace")]


def test_the_page_has_it_as_text(admin):
    page = raw(admin, "smedic status --html -").decode()
    assert (is_text(page), "<b>" in page, f"{SHOWN}<b>" in html.unescape(page)) == (True, False, True)


def test_it_adds_no_metric(admin):
    families = {one.name: one.samples for one in text_string_to_metric_families(admin.sh("cat /shared/metrics"))}
    assert [sample.value for sample in families["smedic_gpus"]] == [32]
    assert [sample.labels["code"] for sample in families["smedic_findings"]] == ["critical"]


def test_a_notification_mentions_nobody(admin, messages):
    held_by_root, drained = sorted(messages(), key=lambda message: "gpu01" in message["title"])
    for text in (message[part] for message in (held_by_root, drained) for part in ("title", "message")):
        assert (is_text(text), f"{SHOWN}<b>@ here" in text, "<!" in text) == (True, True, False)
    assert [line.split()[1] for line in drained["message"].splitlines()] == ["said/critical:", "draining:", "smedic"]
    assert held_by_root["message"].splitlines()[1:] == ["Next: smedic node gpu02"]


def test_a_bundle_holds_only_text_in_one_folder(admin):
    with tarfile.open(fileobj=io.BytesIO(raw(admin, "cat $(smedic bundle gpu01 -o /root/b.tar.gz)"))) as archive:
        files = {member.name: archive.extractfile(member).read().decode() for member in archive}
    assert all(re.fullmatch(r"b/(\w+/)?\w[\w.-]*", name) and is_text(text) for name, text in files.items())
    assert any("/evidence/" in name and r"\x1b]52;c;eA==\x07" in text for name, text in files.items())


def test_adopting_it_leaves_slurm_one_line_of_text(admin):
    assert admin.smedic("adopt gpu02").code == 0
    reason = SlurmAdmin(admin.bed).holds()["gpu02"]
    assert reason.startswith(f'smedic: adopted/hold (fix): by root; was "{SHOWN}')
    assert (reason.isprintable(), len(reason) < 300) == (True, True)


def test_a_command_to_paste_quotes_it(admin):
    line = admin.run(f"smedic place -N1 -J {TEXT}").stdout.splitlines()[-1]
    job = admin.sh(f"{line} --parsable --hold --wrap true").strip()
    assert admin.sh(f"squeue --noheader --job={job} --format=%j").startswith(f"{SHOWN}<b>@here $(touch")


def test_a_closed_pipe_ends_a_report_in_silence(admin):
    run = admin.run("(smedic exec -w gpu01 'yes | head -n 100000'; echo $? >&2) | head -n 1")
    assert run.stderr == "141\n"


def test_none_of_it_has_run(admin):
    assert "ran" not in admin.sh("ls /shared").split()
