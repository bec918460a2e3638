"""One job of researcher's trains on two nodes. The tests add faults, so their order matters."""

import pytest

from admin import Admin
from bed.layout import Layout

LAYOUT = Layout(2, accounting=False)
OUTPUT, SECRET = "/shared/logs/train-1.out", "the-users-own-words"
SCRIPT = f"""#!/bin/sh
echo 'gpu02:1:2 [3] NCCL INFO comm 0x5 rank 0 nranks 16 cudaDev 3 nvmlDev 3 busId 1b000 - Init COMPLETE'
head -c 9000000 /dev/zero | tr '\\0' x
printf '\\n[rank0]: RuntimeError: {SECRET}\\n'
echo "gpu01:1:2 [0] x.cc:1 NCCL WARN Connection closed by remote peer $(getent hosts gpu02 | cut -d' ' -f1)<1>" >&2
exec sleep 3000
"""


@pytest.fixture(scope="module")
def admin(bed):
    admin = Admin(bed)
    admin.sh("install -d -m 700 -o researcher /shared/logs")
    admin.write("/shared/train", SCRIPT)
    options = "-w gpu[01-02] --gres=gpu:8 -J train -o /shared/logs/%x-%j.out -e /tmp/%j.err"
    assert admin.run(f"sbatch --parsable {options} /shared/train", user="researcher").stdout == "1\n"
    admin.break_hosts("training", "gpu01", "gpu02")
    admin.sh("until [ -s /tmp/1.err ]; do sleep 0.1; done", "gpu01")
    return admin


def triage(admin):
    run = admin.smedic("triage 1 --for 1s --json")
    assert (run.code, run.stderr, run.json["job"], run.json["missing"]) == (0, "", "1", [])
    return run.json


def suspects(found):
    return [(one["node"], one["gpu"], one["codes"]) for one in found["suspects"]]


def test_a_healthy_job_has_no_suspect_and_nothing_is_recorded(admin):
    found = triage(admin)
    assert (found["progress"], found["suspects"], found["remarks"]) == ("working", [], [])
    assert all(port["bytes_per_second"] > 1e9 for node in found["nodes"] for port in node["ports"])
    assert admin.sh("ls -A /var/lib/smedic 2>/dev/null; sinfo -hR") == ""


def test_the_output_is_for_its_owner_and_for_admins(admin):
    found = admin.smedic("postmortem 1 --json", "admin").json
    errors = [(one["kind"], one["node"], one["peer"]) for one in found["output"]["errors"]]
    assert errors == [("exception", "gpu02", None), ("peer-closed", "gpu01", "gpu02")]
    assert (found["output"]["node"], found["verdict"]) == ("gpu02", "none")

    owners, strangers = admin.smedic("triage 1", "researcher"), admin.run("runuser -u nobody -- smedic triage 1")
    assert (owners.code, SECRET in owners.stdout, SECRET in strangers.stdout) == (3, True, False)
    assert "only the job's owner and admins may read it" in strangers.stdout


@pytest.mark.parametrize(
    ("make", "why"),
    [("ln -s /root/secret", "cannot reach it"), ("ln -s /etc/shadow", "may not read it"), ("mkfifo", "no plain file")],
)
def test_root_opens_the_output_only_as_its_owner_could(admin, make, why):
    admin.sh(f"echo '[rank0]: KeyError: x' >/root/secret; rm {OUTPUT}; runuser -u researcher -- {make} {OUTPUT}")
    found = admin.smedic("postmortem 1 --json --transport local").json
    assert found["output"] is None
    assert any(OUTPUT in line and why in line for line in found["missing"])
    admin.sh(f"rm {OUTPUT}; runuser -u researcher -- touch {OUTPUT}")


def test_a_throttled_gpu_is_named(admin):
    admin.break_hosts("throttled", "gpu01", gpu=5)
    found = triage(admin)
    assert (found["progress"], suspects(found)) == ("working", [("gpu01", 5, ["power-limit", "clock"])])
    assert "350.00 W, 350.00 W" in admin.smedic(found["next"].removeprefix("smedic ")).stdout


def hung_jobs(admin):
    admin.smedic("sweep -w gpu01 --check ecc --quiet")
    return [(job["id"], job["likely"], job["progress"]) for job in admin.smedic("status --json").json["hung_jobs"]]


def test_a_job_that_works_on_beside_a_fault_has_not_hung(admin):
    admin.break_hosts("ecc-dbe", "gpu01", gpu=1)
    assert hung_jobs(admin) == []


def test_a_stopped_rank_is_named_before_all_else_and_the_job_has_hung(admin):
    admin.break_hosts("rank-stopped", "gpu02", gpu=2)
    for node in ("gpu01", "gpu02"):
        admin.sh("until nvidia-smi -q -x | grep -q '>128.40 W<'; do sleep 0.2; done", node)
    found = triage(admin)
    assert (found["progress"], suspects(found)[0]) == ("hung", ("gpu02", 2, ["stopped", "ras-silent", "awaited"]))
    assert " T " in admin.smedic(found["next"].removeprefix("smedic ")).stdout
    assert hung_jobs(admin) == [("1", True, "hung")]
    assert admin.sh(f"grep -rla {SECRET} /var/lib/smedic; sinfo -hR") == ""


@pytest.mark.parametrize("arguments", ["2", "x", "1 --for 0s", "1 --for soon"])
def test_bad_input_is_refused_in_one_line(admin, arguments):
    run = admin.smedic(f"triage {arguments}")
    assert (run.code, run.stdout, run.stderr.count("\n")) == (3, "", 1)
