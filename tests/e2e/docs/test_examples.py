"""Types the examples of the guides on the test bed, line by line, and holds Slurm to what the pages promise."""

import os
import re

import pytest

from bed.layout import Layout
from manual import blocks, commands, sections

LAYOUT = Layout(4, accounting=True)
GUIDES = ("rollout.md", "oncall.md", "migrating.md", "kubernetes.md")
FOLLOWED = set()
HANG = "It hangs with an NCCL timeout; which node?"
NEEDS_NO_SHELL = re.compile(r"smedic (?!init)([\w ,:=/.'\[\]-]+?)( +#.*)?")
"""`init` prints the path by which it was started."""
AT_HOME_AND_AGREEING = """
import os
os.chdir(os.path.expanduser("~"))
answer, keyboard = os.pipe()
os.write(keyboard, b"yes\\n")
os.close(keyboard)
os.dup2(answer, 0)
"""


def follows(page, *headings):
    FOLLOWED.update((page, heading) for heading in headings)
    text = "".join(sections(page)[heading] for heading in headings)
    return pytest.mark.parametrize("reader", [text], ids=[page], indirect=True)


class Reader:
    def __init__(self, admin, text):
        self.admin, self.text, self.lines = admin, text, commands(text)
        self.job = "812"

    def types(self, start, exits=0, user="root"):
        """Run the next line, which has to begin so, and answer yes to any question."""
        line = self.lines.pop(0).removeprefix("/opt/smedic/bin/")
        assert line.startswith(start)
        line = line.replace("812", self.job)
        if plain := NEEDS_NO_SHELL.fullmatch(line):
            run = self.admin.smedic(plain[1], user, AT_HOME_AND_AGREEING)
        else:
            run = self.admin.run(f"cd; echo yes | {line}", user=user)
        assert run.code == exits, run.stdout + run.stderr
        return run.stdout


@pytest.fixture
def reader(request, admin, slurm):
    reader = Reader(admin, request.param)
    yield reader
    assert reader.lines == []


def test_no_example_of_the_guides_is_left_out():
    assert {(page, title) for page in GUIDES for title, text in sections(page).items() if commands(text)} == FOLLOWED


@follows("rollout.md", "1. Look only", "2. Drain", "3. Repair")
def test_each_stage_of_the_roll_out_does_more_than_the_last(reader, admin, slurm):
    admin.break_hosts("fabric-manager-down", "gpu03")
    admin.break_hosts("ecc-off", "gpu01")
    admin.sh("true", undo="rm -rf /etc/smedic")
    printed = re.sub(r"/\S+/bin/", "/opt/smedic/bin/", reader.types("smedic init"))
    assert re.findall(r"(?m)^\S+/5 .*\n", printed) == blocks(reader.text, "crontab")
    reader.types("smedic doctor", exits=1)
    assert "would drain" in reader.types("smedic sweep", exits=2)
    reader.types("smedic silence --baseline")
    news = reader.types("smedic sweep --quiet", exits=2)
    assert ("gpu03" in news, "gpu01" in news, slurm.holds()) == (True, False, {})

    reader.types("smedic sweep --apply", exits=2)
    assert [*slurm.holds()] == ["gpu03"]
    assert "Fabric Manager" in reader.types("smedic status")
    admin.break_hosts("fabric-manager-down", "gpu02")
    reader.types("smedic sweep --apply --quiet", exits=2)

    assert "needs-approval" in reader.types("smedic remediate", exits=1)
    reader.types("smedic approve")
    reader.types("smedic remediate --apply", exits=1)
    assert [*slurm.holds()] == ["gpu02"]
    admin.settings(admin.sh("cat /etc/smedic/config.yaml") + blocks(reader.text, "yaml")[0])
    reader.types("smedic remediate --apply --quiet")
    assert slurm.holds() == {}


@follows("oncall.md", "My job is slower")
def test_the_slow_gpu_of_a_job_is_found_once_the_job_has_ended(reader, admin, slurm):
    admin.settings("nettest: {dir: /opt/nettests, mpi: pmi2}")
    admin.break_hosts("gpu-slow", "gpu02", gpu=3)
    reader.job = slurm.start_job("gpu[01-04]")
    finish = f"until scontrol show res | grep -q smedic; do sleep 0.2; done; touch /shared/finish-{reader.job}"
    admin.sh(f"setsid -f sh -c '{finish}' >/dev/null 2>&1")

    assert "GPU 3 copies" in reader.types("smedic nettest --job", exits=2)
    assert (slurm.job_state(reader.job), [*slurm.holds()]) == ("COMPLETED", ["gpu02"])
    admin.sh("mocks repair", "gpu02")
    assert "resumed" in reader.types("smedic nettest gpu")


@follows("oncall.md", "On call", HANG, "A job has died", "A job does not start", "A node is drained")
def test_a_gpu_that_fails_under_a_job_is_found_freed_and_reset(reader, admin, slurm):
    reader.job = slurm.start_job("gpu03")
    admin.break_hosts("ecc-dbe", "gpu03", gpu=2)
    admin.smedic("sweep --apply -w gpu03")
    assert f"scontrol requeue {reader.job}" in reader.types("smedic status", user="researcher")
    assert "double-bit" in reader.types("smedic node", user="researcher")

    assert "GPU 2 has failed ecc/uncorrectable" in reader.types("smedic triage")
    assert "GPU 2 of gpu03" in reader.types("smedic postmortem")
    assert "lemon" in reader.types("smedic lemons")
    reader.types("smedic drain")
    slurm.wait_for_job(reader.job, "PENDING")
    admin.sh(f"scontrol update job={reader.job} starttime=now")
    assert "gpu03" in reader.types("smedic why")
    assert "24 of 32" in reader.types("smedic capacity")
    admin.sh(f"scancel {reader.job}")

    assert "<ecc_errors>" in reader.types("smedic node")
    reader.types("smedic approve")
    reader.types("smedic remediate --apply")
    assert slurm.holds() == {}


@follows("oncall.md", "A node needs a part")
def test_a_node_returns_with_its_new_gpu(reader, admin, slurm):
    admin.break_hosts("remap-failed", "gpu03")
    admin.smedic("sweep --apply -w gpu03")
    assert "(replace)" in slurm.holds()["gpu03"]
    reader.types("smedic bundle")
    assert "summary.txt" in admin.sh("tar -tf ~/gpu03-*.tar.gz")
    assert "acknowledged" in reader.types("smedic note")
    admin.bed.swap("gpu03", 0)
    admin.bed.wait_for("ssh gpu03 echo up", ["up"])
    reader.types("smedic playbook run")
    assert slurm.holds() == {}


@follows("oncall.md", "A failing node is still in service", "A node does not come back")
def test_an_admin_can_pass_a_limit_and_resume_early(reader, admin, slurm):
    admin.break_hosts("fm-never-started", "gpu01", "gpu02", "gpu03")
    assert "NOT DRAINED" in admin.smedic("sweep --apply --check fabric").stdout
    assert "24 GPUs" in reader.types("smedic impact")
    reader.types("smedic sweep", exits=2)
    assert [*slurm.holds()] == ["gpu01", "gpu02", "gpu03"]
    admin.bed.repair("gpu02")
    assert "drain" in reader.types("smedic history")
    reader.types("smedic resume")
    assert [*slurm.holds()] == ["gpu01", "gpu03"]


@follows("oncall.md", "I resumed a node, and smedic drained it again")
def test_a_node_stays_in_service_on_an_admins_word(reader, admin, slurm):
    admin.break_hosts("xid-119", "gpu03")
    admin.smedic("sweep --apply -w gpu03")
    slurm.update("gpu03", "state=resume")
    assert "smedic resume gpu03 --force" in admin.smedic("sweep --apply -w gpu03").stdout
    reader.types("smedic resume")
    assert (admin.smedic("sweep --apply -w gpu03").code, slurm.holds()) == (0, {})


@follows("oncall.md", "A node is UNKNOWN")
def test_doctor_names_the_login_that_fails(reader, admin):
    admin.break_hosts("sshd-down", "gpu02")
    assert "gpu02: connection refused" in reader.types("smedic doctor", exits=2)


@follows("oncall.md", "A check is wrong or noisy", "I want smedic to keep its hands off")
def test_a_silence_spares_one_node_and_a_pause_all(reader, admin, slurm):
    admin.break_hosts("clock-skew", "gpu01", "gpu02")
    reader.types("smedic silence")
    reader.types("smedic pause --for")
    assert (admin.smedic("sweep --apply --check clock").code, slurm.holds()) == (2, {})
    reader.types("smedic pause --end")
    assert (admin.smedic("sweep --apply --check clock").code, [*slurm.holds()]) == (2, ["gpu01"])


@follows("migrating.md", "NHC", "Cutting over from NHC")
def test_the_checks_and_the_holds_of_nhc_are_taken_over(reader, admin, slurm):
    admin.write("/etc/nhc/nhc.conf", admin.sh("cat /opt/smedic/docs/nhc.conf"))
    slurm.update("gpu02", "state=drain reason='NHC: check_fs_mount: /home not mounted'")
    reader.types("smedic import-nhc", exits=1)
    assert "/home" in reader.types("smedic sweep", exits=2)
    assert slurm.holds() == {"gpu02": "NHC: check_fs_mount: /home not mounted"}
    assert "smedic adopt gpu02" in reader.types("smedic doctor", exits=1)
    reader.types("smedic adopt")
    assert slurm.holds()["gpu02"].startswith("smedic: adopted/hold (fix)")


@follows("migrating.md", "pdsh")
def test_the_groups_and_the_output_of_pdsh_are_understood(reader, admin):
    admin.break_hosts("ecc-dbe", "gpu03")
    assert os.uname().release in reader.types("smedic exec -g")
    assert "gpu[01-04]" in reader.types("smedic exec -p")
    assert re.search("FAIL +gpu03 +ecc", reader.types("pdsh", exits=2))


@follows("migrating.md", "Cutting over from BCM")
def test_an_adopted_hold_of_bcm_waits_for_its_remedy(reader, slurm):
    slurm.update("gpu[03-04]", "state=drain reason='Drained by CMDaemon'")
    assert "Drained by CMDaemon" in reader.types("sinfo")
    reader.types("smedic adopt")
    reader.types("smedic sweep --apply")
    assert slurm.holds()["gpu03"] == "Drained by CMDaemon"
    assert slurm.holds()["gpu04"].startswith("smedic: adopted/hold (reboot)")


@follows("kubernetes.md", "Cordon and drain")
def test_a_drain_evicts_only_with_requeue(reader, slurm):
    job = slurm.start_job("gpu02")
    reader.types("smedic drain")
    assert slurm.state("gpu02") == "MIXED+DRAIN"
    reader.types("smedic drain gpu02 --requeue")
    slurm.wait_for_job(job, "PENDING")
    reader.types("smedic resume")
    assert slurm.holds() == {}


@follows("kubernetes.md", "Taint", "Label", "Pod group", "Priority class")
def test_reservations_and_features_steer_a_gang(reader, admin, slurm):
    job = slurm.start_job("gpu04", gpus=0)
    reader.types("scontrol create reservation")
    slurm.wait_for_job(job, "RUNNING")
    assert "on gpu04" in reader.types("smedic place")
    assert admin.run("srun --immediate=1 -w gpu04 true").code == 1
    reader.types("scontrol delete")
    reader.types("scontrol update")
    assert "on gpu[03-04]" in reader.types("smedic place")
    assert "1 leaf switch" in reader.types("smedic place")
    assert "4 x 8" in reader.types("smedic capacity")
    reader.types("sacctmgr")
    assert admin.sh("sacctmgr -nP show qos urgent format=priority,preempt") == "1000|normal\n"
