import pytest

from bed.layout import Layout

LAYOUT = Layout(7, accounting=True)


@pytest.fixture
def failing_job(admin, slurm):
    """Starts a job that exits with 1 when it is told to finish."""

    def start(nodes, gpus=8):
        script = "until [ -e /shared/finish-$SLURM_JOB_ID ]; do sleep 0.1; done; exit 1"
        name = "'a|b\nc'"
        job = admin.sh(f"sbatch --parsable -w {nodes} --gres=gpu:{gpus} -J {name} -o /dev/null --wrap '{script}'")
        slurm.wait_for_job(job.strip(), "RUNNING")
        return job.strip()

    return start


def end(slurm, job):
    slurm.finish(job)
    slurm.wait_for_job(job, "FAILED")


def verdict(admin, job, user="root"):
    found = admin.smedic(f"postmortem {job} --json", user).json
    return found["verdict"], found["confidence"], found["node"], found["gpu"]


def test_postmortem_names_the_node_of_a_two_node_job_that_an_xid_79_ended(admin, slurm, failing_job):
    admin.smedic("sweep -w gpu[01-02]")
    job = failing_job("gpu[01-02]")
    admin.break_hosts("xid-79", "gpu02", gpu=3)
    end(slurm, job)

    before_any_sweep = admin.smedic(f"postmortem {job}")
    assert (before_any_sweep.code, slurm.holds()) == (0, {})
    assert "Probably GPU 3 of gpu02, serial " in before_any_sweep.stdout

    admin.smedic("sweep -w gpu[01-02] --apply")
    assert verdict(admin, job, "researcher") == ("node", "likely", "gpu02", 3)


def test_on_a_shared_node_an_error_is_that_of_the_job_that_has_the_gpu(admin, slurm, failing_job):
    first, second = failing_job("gpu03", gpus=4), failing_job("gpu03", gpus=4)
    indices = admin.sh(f"scontrol -d show job {first} | sed -n 's/.*IDX:\\([0-9]\\).*/\\1/p'")
    admin.break_hosts("xid-13", "gpu03", gpu=int(indices))
    end(slurm, first)
    assert verdict(admin, first) == ("application", "likely", None, None)
    assert verdict(admin, second) == ("none", None, None, None)


def test_accounting_has_the_run_that_a_node_failure_requeued(bed, admin, slurm):
    job = slurm.start_job("gpu[04-05]")
    slurm.update("gpu05", "state=down reason=PSU")
    bed.wait_for(f"sacct -nPXD -j {job} -o State | grep NODE_FAIL", ["NODE_FAIL"])
    found = admin.smedic(f"postmortem {job} --json").json
    assert (found["node"], [run["state"] for run in found["runs"]]) == ("gpu05", ["NODE_FAIL", "PENDING"])


def test_when_sacct_fails_postmortem_uses_the_controller_and_says_so(admin, slurm, failing_job):
    job = failing_job("gpu06")
    admin.break_hosts("xid-94", "gpu06", gpu=1)
    end(slurm, job)
    admin.write("/usr/local/bin/sacct", "#!/bin/sh\necho 'sacct: error: Problem talking to the database' >&2; exit 1")
    admin.sh("chmod +x /usr/local/bin/sacct")
    found = admin.smedic(f"postmortem {job} --json").json
    assert (found["node"], found["gpu"], found["exit_code"]) == ("gpu06", 1, 1)
    assert "sacct failed: sacct: error: Problem talking to the database" in found["missing"]


def test_accounting_finds_the_output_of_a_job_that_the_controller_has_forgotten(bed, admin, slurm):
    script = "echo srun: error: Node failure on gpu01; exit 1"
    job = admin.sh(f"sbatch --parsable -w gpu01 -D /shared --wrap '{script}'").strip()
    bed.wait_for(f"sacct -nPX -j {job} -o State,WorkDir", ["FAILED|/shared"])
    admin.write("/usr/local/bin/squeue", '#!/bin/sh\ncase $* in *BatchHost*) exit 1 ;; esac; exec /usr/bin/squeue "$@"')
    admin.sh("chmod +x /usr/local/bin/squeue")
    found = admin.smedic(f"postmortem {job} --json").json
    assert found["output"], found["missing"]
    assert (found["output"]["paths"], found["output"]["node"]) == ([f"/shared/slurm-{job}.out"], "gpu01")
    assert found["verdict"] != "node"  # A job can print anything.


@pytest.mark.parametrize("job", ["99999999", "0", "'1 --help'"])
def test_a_job_that_is_none_is_refused_in_one_line(admin, job):
    run = admin.smedic(f"postmortem {job}")
    assert (run.code, run.stdout, run.stderr.count("\n")) == (3, "", 1)


def test_lemons_names_a_node_that_broke_twice(admin, slurm):
    # Accounting remembers the other tests.
    since = admin.sh("sleep 1; date +%FT%T").strip()
    for fault in ("xid-119", "xid-79"):
        admin.break_hosts(fault, "gpu07", gpu=5)
        admin.smedic("sweep -w gpu07 --check gpu,xid --apply")
        admin.sh("mocks repair", "gpu07")
        assert admin.smedic("resume gpu07 --force").code == 0
    [lemon] = admin.smedic(f"lemons --since {since} --json", "researcher").json["nodes"]
    assert [lemon[key] for key in ("name", "drains", "xids", "repairs")] == ["gpu07", 2, ["79", "119"], 2]
    assert lemon["gpus"][0]["index"] == 5
