"""Real Slurm holds a job for each cause. `researcher` asks why, and the advice is then followed to the letter."""

import shlex
import time

import pytest

from bed.layout import SLURM_DAEMON, Layout

LAYOUT = Layout(8, ("pcie",), accounting=True)
SITE = "AccountingStorageEnforce=limits\nAccountingStorageTRES=gres/gpu\nProlog=/shared/prolog\nPrologFlags=Alloc"
PROLOG = "#!/bin/sh\nwhile [ -e /shared/gate ]; do /bin/sleep 0.1; done"


@pytest.fixture(scope="module")
def bed(bed):
    for host in bed.layout.hosts:
        bed.run(f"echo '{SITE}' >>/etc/slurm/slurm.conf", host)
    bed.run(f"echo '{PROLOG}' >/shared/prolog && chmod +x /shared/prolog")
    bed.wait_for("sacctmgr --noheader --parsable2 show cluster format=cluster", ["testbed"])
    bed.run("sacctmgr -i add account lab && sacctmgr -i add user researcher account=lab")
    bed.run("sacctmgr -i add qos spot && sacctmgr -i modify user root set qos+=spot")
    bed.run(f"scontrol shutdown slurmctld; while pgrep -x {SLURM_DAEMON}; do sleep 0.05; done; slurmctld")
    bed.wait_until_idle()
    bed.run("scontrol reconfigure")
    bed.wait_until_idle()
    return bed


class Queue:
    def __init__(self, admin):
        self.admin, self.bed = admin, admin.bed

    def do(self, command, user="researcher"):
        """For a moment after a job's submission, 24.11 may refuse to change it."""
        for _ in range(300):
            if "temporarily unavailable" not in (run := self.admin.run(command, user=user)).stderr:
                break
            time.sleep(0.2)
        assert run.code == 0, run.stderr
        return run.stdout.strip()

    def submit(self, options, user="researcher"):
        return self.do(f"sbatch --parsable -o /dev/null -t 60 {options} --wrap 'sleep 9999'", user)

    def fill(self, options):
        job = self.submit(options, "root")
        self.starts(job)
        return job

    def waiting(self, options, reason="Resources"):
        job = self.submit(options)
        self.shows(job, "Reason", reason)
        return job

    def planned(self, options, user="researcher"):
        job = self.submit(options, user)
        self.bed.wait_for(f"squeue --noheader --job={job} --Format=SchedNodes: | cut -c 1-3 | sort -u", ["gpu"])
        return job

    def shows(self, job, columns, *lines):
        """Slurm 26.05 often has the topology's reason in place of `Resources`."""
        listing = f"squeue --noheader --states=all --job={job} --Format={columns}:"
        as_before = "sed 's/Insufficient resources in topology unit/Resources/'"
        self.bed.wait_for(f"{listing} | {as_before} | sort -u", list(lines))

    def starts(self, job):
        self.shows(job, "State:/,Reason", "RUNNING/None")

    def why(self, job, cause):
        answer = self.admin.smedic(f"why {job} --json", "researcher").json
        assert (answer["job"], answer["cause"]) == (job, cause), answer
        return answer

    def follow(self, answer, words):
        """As the one to whom the advice with these words is addressed."""
        (advice,) = (advice for advice in answer["advice"] if words in advice["text"])
        for command in advice["commands"]:
            self.do(command, "researcher" if advice["who"] == "user" else "root")
        return advice

    def configure(self, lines):
        self.admin.undo.append(("scontrol reconfigure", "head"))
        self.admin.write("/etc/slurm/slurm.conf", f"{self.admin.sh('cat /etc/slurm/slurm.conf')}{lines}\n")
        self.admin.sh("scontrol reconfigure")
        self.bed.wait_until_idle()

    def change(self, command, undo):
        self.admin.sh(command, undo=undo)


@pytest.fixture
def queue(bed, admin):
    yield Queue(admin)
    admin.sh("rm -f /shared/gate; scancel --state=pending; scancel --user=root; scancel --user=researcher")
    bed.wait_for("squeue --noheader", [])
    admin.clean_up()
    bed.wait_until_idle()


def test_fragmentation_is_explained_to_a_researcher_and_another_shape_starts(queue):
    queue.fill("-N 8 --gres=gpu:6")
    job = queue.planned("-N 1 --gpus-per-node=8")
    lines = queue.do(f"smedic why {job}").splitlines()
    assert lines[:2] == [
        f"Job {job}, fragmentation: 16 GPUs are free, 2 on each of 8 nodes; it needs 1 node with 8 GPUs.",
        "It is number 1 of 1 in the queue of partition gpu.",
    ]
    assert lines[2].startswith("Slurm plans to start it on gpu0")
    assert lines[5] == "  To start now, ask for 4 nodes with 2 GPUs each, if the script can use that:"
    queue.do(lines[6])
    queue.starts(job)
    assert queue.why(job, "running")["message"].startswith("it has run on gpu[")


def test_tasks_for_each_node_are_changed_by_an_admin_or_in_a_new_job(queue):
    queue.fill("-N 8 --gres=gpu:6")
    job = queue.waiting("-N 1 --gpus-per-node=8 --ntasks-per-node=8 -c 2")
    answer = queue.why(job, "fragmentation")
    queue.follow(answer, "wants 4 nodes with 2 GPUs each")
    anew = queue.submit(queue.follow(answer, "ask for 4 nodes with 2 GPUs each")["sbatch"])
    queue.shows(f"{job},{anew}", "State:/,NumNodes:/,NumTasks:/,NumCPUs", "RUNNING/4/8/16")


@pytest.mark.parametrize(
    ("options", "smaller"),
    [("-N 4 --gpus-per-node=8 --ntasks-per-node=8 -c 4", "2 nodes with 8 GPUs each"), ("--gpus=32", "16 GPUs")],
)
def test_with_too_few_gpus_a_smaller_job_starts(queue, options, smaller):
    queue.fill("-N 6 --gres=gpu:8")
    job = queue.waiting(options)
    answer = queue.why(job, "capacity")
    assert answer["message"].endswith("only 16 GPUs are free in partition gpu")
    assert answer["start"]["at"]
    queue.follow(answer, smaller)
    queue.starts(job)


def test_the_drained_node_that_is_easiest_to_repair_is_named(queue):
    queue.change("scontrol update node=gpu01 state=drain reason=PSU", "scontrol update node=gpu[01-02] state=undrain")
    queue.admin.sh("scontrol update node=gpu02 state=drain reason='smedic: fabric/not-running (fix): it is down'")
    job = queue.submit("-N 7 --gres=gpu:8")
    queue.bed.wait_for(f"squeue --noheader --job={job} --format=%r | grep -cv None", ["1"])
    answer = queue.why(job, "drained")
    queue.admin.sh("scontrol update node=gpu02 state=resume")
    assert (answer["advice"][0]["text"], answer["start"]) == ("Bring back gpu02", None)
    assert answer["advice"][0]["commands"] == ["smedic node gpu02"]
    queue.starts(job)


def test_idle_gpus_of_another_type_partition_or_feature_are_offered(queue, debian):
    set_to = "scontrol update node=gpu01 {}Features={}".format
    queue.change(set_to("Available", "fast"), set_to("Available", ""))
    queue.change(set_to("Active", "fast"), set_to("Active", ""))
    queue.fill("-N 8 --gres=gpu:8")
    job = queue.waiting("--gres=gpu:2 -C fast")
    answer = queue.why(job, "gpu-type")
    assert answer["message"].endswith("the idle ones on pcie01 differ in partition and features")
    queue.follow(answer, "partition pcie and no constraint")
    queue.starts(job)

    job = queue.waiting("--gres=gpu:h100:2")
    advice = queue.follow(queue.why(job, "gpu-type"), "l40s GPUs and partition pcie")
    assert bool(advice["commands"]) == (debian > 12)
    queue.starts(job if advice["commands"] else queue.submit(advice["sbatch"]))


def test_a_job_that_would_delay_one_ahead_backfills_with_the_limit_given(queue):
    queue.fill("-w gpu01 --gres=gpu:8")
    ahead = queue.planned("-N 8 --gres=gpu:8", "root")
    job = queue.planned("--gres=gpu:8 -t 600")
    answer = queue.why(job, "priority")
    assert f"gpu[02-08] are planned for job {ahead} from" in answer["message"]
    assert answer["queue"] == {"place": 2, "of": 2}
    queue.follow(answer, "a time limit of 0:5")
    queue.starts(job)


def test_a_job_fits_before_a_reservation_with_the_limit_given_or_leaves_its_own(queue):
    works = "ReservationName=works StartTime=now+2hours Duration=60 Nodes=ALL Users=researcher Flags=MAINT"
    queue.change(f"scontrol create reservation {works}", "scontrol delete ReservationName=works")
    job = queue.waiting("--gres=gpu:8 -t 600", "ReqNodeNotAvail, Reserved for maintenance")
    answer = queue.why(job, "reservation")
    assert "gpu[01-08] are in reservation works from" in answer["message"]
    queue.follow(answer, "a time limit of 1:5")
    inside = queue.waiting("--gres=gpu:8 --reservation=works", "Reservation")
    queue.follow(queue.why(inside, "reservation"), "Run it without")
    queue.starts(f"{job},{inside}")


@pytest.mark.parametrize(
    ("holder", "limit", "reason", "message"),
    [
        ("qos normal", "MaxTRESPerUser", "QOSMaxGRESPerUser", "QOS normal has a limit on GPUs for each user"),
        ("account lab", "GrpTRES", "AssocGrpGRES", "account lab has a limit on GPUs in all"),
    ],
)
def test_a_quota_is_given_with_its_value_and_the_jobs_that_use_it(queue, holder, limit, reason, message):
    modify = f"sacctmgr -i modify {holder} set {limit}=gres/gpu="
    queue.change(f"{modify}8", f"{modify}-1")
    queue.starts(first := queue.submit("--gres=gpu:8"))
    queue.bed.wait_for("scontrol show assoc_mgr | grep -cm 1 'gres/gpu=8(8)'", ["1"])
    answer = queue.why(queue.waiting("--gres=gpu:1", reason), "limit")
    assert answer["message"] == f"{message}, {limit} gres/gpu=8 ({reason})"
    assert answer["advice"][0]["text"].endswith(f"to end: {first}")


def test_a_job_over_its_partitions_time_limit_runs_with_the_longest(queue):
    queue.change("scontrol update Partition=gpu MaxTime=30", "scontrol update Partition=gpu MaxTime=UNLIMITED")
    job = queue.waiting("--gres=gpu:8", "PartitionTimeLimit")
    answer = queue.why(job, "limit")
    assert answer["message"] == "it asks for 1:00:00, and partition gpu allows 0:30:00"
    queue.follow(answer, "a time limit of 0:30:00")
    queue.starts(job)


def test_a_hold_is_released_by_whoever_may(queue):
    own, admins = queue.submit("--hold"), queue.submit("--hold")
    queue.do(f"scontrol hold {admins}", "root")
    assert [queue.follow(queue.why(job, "held"), "Release")["who"] for job in (own, admins)] == ["user", "admin"]
    queue.starts(f"{own},{admins}")


def test_a_dependency_names_the_other_job_and_can_be_dropped(queue):
    first = queue.submit("--hold")
    job = queue.waiting(f"--dependency=afterok:{first}", "Dependency")
    assert queue.why(job, "dependency")["message"] == f"it waits for job {first} (pending) to succeed"
    queue.do(f"scancel {first}")
    queue.shows(job, "Reason", "DependencyNeverSatisfied")
    answer = queue.why(job, "dependency")
    assert answer["message"].endswith("(cancelled) to succeed, which can no longer happen")
    queue.follow(answer, "without")
    queue.starts(job)


def test_an_impossible_job_runs_in_a_shape_that_exists(queue):
    job = queue.submit("--hold -N 1 --gres=gpu:8")  # sbatch would refuse 16.
    queue.do(f"scontrol update JobId={job} Gres=gpu:16")
    queue.do(f"scontrol release {job}")
    queue.shows(job, "Reason", "BadConstraints")
    answer = queue.why(job, "impossible")
    assert answer["message"] == "it asks for 16 GPUs on a node, and the most that a node in gpu gives is 8 GPUs"
    queue.follow(answer, "2 nodes with 8 GPUs each")
    queue.starts(job)


def test_a_job_in_its_prolog_is_starting(queue):
    queue.admin.sh("touch /shared/gate")
    job = queue.waiting("-w gpu03", "Prolog")
    assert queue.why(job, "starting")["message"] == "it has its nodes, gpu03, and starts once the prolog has run"
    queue.admin.sh("rm /shared/gate")
    queue.starts(job)


def test_a_reason_that_is_not_modelled_is_passed_on(queue):
    job = queue.waiting("--begin=now+1hour", "BeginTime")
    answer = queue.why(job, "other")
    assert (answer["reason"], answer["start"]["planned"]) == ("BeginTime", True)
    queue.follow(answer, "sooner")
    queue.starts(job)


def test_an_unknown_job_is_one_line_with_those_that_wait(queue):
    job = queue.submit("--hold")
    run = queue.admin.smedic("why 999999", "researcher")
    assert (run.code, run.stdout, run.stderr.count("\n")) == (3, "", 1)
    assert f"Slurm has no job 999999; pending: {job}." in run.stderr


def test_an_array_is_explained_as_a_whole_and_by_task_and_its_running_tasks_are_left_alone(queue):
    queue.fill("-w gpu[03-08] --gres=gpu:8")
    array = queue.submit("--array=1-99:2%1 --gres=gpu:5")
    queue.shows(array, "Reason", "JobArrayTaskLimit", "None")
    answer = queue.why(array, "limit")
    assert answer["remarks"] == ["The tasks of an array start one by one: 1 running, 49 waiting."]
    queue.why(f"{array}_1", "running")
    queue.follow(answer, "throttle")
    queue.shows(array, "ArrayTaskID:/,Reason", "1/None", "3/None", "5-99:2/Resources")
    queue.follow(queue.why(f"{array}_77", "fragmentation"), "1 node with 3 GPUs")
    queue.starts(f"{array}_5,{array}_7")


def test_an_array_of_which_no_task_has_started_changes_its_shape_in_the_queue(queue):
    queue.fill("-N 8 --gres=gpu:6")
    array = queue.waiting("--array=1-2 -N 1 --gres=gpu:8")
    queue.follow(queue.why(array, "fragmentation"), "4 nodes with 2 GPUs each")
    queue.starts(array)


def test_a_heterogeneous_job_is_explained_by_the_component_that_finds_no_room(queue):
    queue.fill("-N 8 --gres=gpu:6")
    job = queue.submit("--hold -N 1 --gres=gpu:1 : --hold -t 60 -N 1 --gres=gpu:8")
    queue.follow(queue.why(job, "held"), "Release")
    queue.shows(job, "Reason", "Resources")
    answer = queue.why(job, "fragmentation")
    assert (answer["explained"], answer["queue"]) == (f"{job}+1", {"place": 1, "of": 1})
    queue.follow(answer, "4 nodes with 2 GPUs each")
    queue.starts(job)


def test_jobs_that_backfill_fits_into_a_gap_starve_nobody_and_those_that_overtake_do(queue):
    first = queue.fill("-w gpu01 --gres=gpu:8")
    job = queue.planned("-N 8 --gres=gpu:8 --nice=100")
    queue.do(f"scontrol update JobId={job} Priority=1000", "root")
    small = [queue.submit("--gres=gpu:1 -t 30", "root") for _ in range(3)]
    queue.starts(",".join(small))
    assert queue.why(job, "capacity")["overtaken_by"] == []

    queue.do(f"scontrol update JobId={','.join(small)} TimeLimit=600", "root")
    answer = queue.why(job, "capacity")
    assert sorted(answer["overtaken_by"]) == sorted(small)
    queue.admin.undo.append((f"scontrol delete ReservationName=job{job}", "head"))
    queue.follow(answer, "Keep gpu[01-08] for it")
    late = queue.submit("--gres=gpu:1 -t 1 --priority=TOP", "root")
    queue.do(f"scancel {first} {' '.join(small)}", "root")
    queue.starts(job)
    queue.shows(late, "State", "PENDING")


@pytest.mark.parametrize("kind", ["partition_prio", "qos"])
def test_requeuing_the_jobs_named_for_preemption_makes_room(queue, kind):
    """Slurm would preempt none of them by itself: they are in the job's own partition, or not its QOS's prey."""
    queue.configure(f"PreemptType=preempt/{kind}\nPreemptMode=REQUEUE")
    queue.change("sacctmgr -i add qos urgent preempt=spot", "sacctmgr -i delete qos urgent")
    queue.fill("-w gpu[02-08] --gres=gpu:8 --no-requeue")
    victims = [queue.submit(f"-w gpu01 --qos=spot --gres=gpu:{gpus}", "root") for gpus in (4, 4, 0)]
    queue.starts(",".join(victims))
    job = queue.waiting("--gres=gpu:8")
    queue.do(f"scontrol update JobId={job} Priority=4294967000", "root")
    answer = queue.why(job, "capacity")
    assert sorted(answer["preemptable"]) == sorted(victims[:2])
    queue.follow(answer, "Preempting 2 jobs")
    queue.starts(job)


def test_with_private_data_it_says_what_it_cannot_see(queue):
    queue.configure("PrivateData=jobs")
    hidden = queue.fill("-N 8 --gres=gpu:6")
    answer = queue.why(queue.waiting("--gres=gpu:8"), "fragmentation")
    assert (answer["queue"], "PrivateData" in answer["missing"][0]) == (None, True)
    assert "or PrivateData hides it" in queue.admin.smedic(f"why {hidden}", "researcher").stderr


def test_free_text_that_imitates_keys_records_and_escapes_changes_nothing(queue):
    def imitating(job):
        text = (
            f"x\x1b[2J\n\nJobId={job} JobName=x\n   JobState=RUNNING Reason=None\n   SubmitTime=1\n"
            "   NumNodes=3-3 NumTasks=3\n     Nodes=gpu08 CPU_IDs=0-31 Mem=0 GRES=gpu:h100:1(IDX:7)\n"
            "   Reservation=r\n   OverSubscribe=NO Network=(null)\n"
        )
        options = ("job-name", "comment", "mcs-label", "network", "cluster-constraint", "wckey")
        return " ".join(f"--{option}={shlex.quote(text)}" for option in options)

    queue.submit(f"--hold {imitating(int(queue.submit('--hold')) + 2)}")
    filler = queue.fill("-N 8 --gres=gpu:6")
    job = queue.waiting(f"-N 1 --gres=gpu:8 {imitating(filler)}")
    queue.submit(f"--hold {imitating(job)}")
    assert queue.why(job, "fragmentation")["message"].endswith("2 on each of 8 nodes; it needs 1 node with 8 GPUs")
    assert "\x1b" not in queue.do(f"smedic why {job}; smedic impact gpu08")
    assert [one["gpus"] for one in queue.admin.smedic("impact gpu08 --json").json["running"]] == [48]
