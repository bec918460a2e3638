version: 1
summary: After Slurm could not kill a job, resume the node if nothing of the job is left.
answers: [slurm-hold/kill-failed]
steps:
  - drain
  - run:
      title: end a slurmstepd that waits for an unkillable task
      beside_jobs: true
      deadline: 15m
      optional: true
      # In 26.05, a slurmstepd waits for its task for ever, and keeps the job completing. It shows no sign of having
      # given up, so it is ended only after this step has seen the same task fail to die for as long as Slurm allows.
      # A task is dying if it has released its memory or has SIGKILL pending. Any other job may yet end that way, so the
      # step runs again until the node has none.
      command: |
        version=$(squeue --version)
        case $version in *' '2[0-4].*) exit 0 ;; esac
        queue() { squeue --all --noheader --nodelist=$node --format=%A "$@"; }
        is_dying() { ! grep -qs '^VmSize:' "/proc/$1/status" || grep -qs '^S..Pnd:.*[13579bdf]..$' "/proc/$1/status"; }
        dying_tasks() {
            for job in $(queue --states=COMPLETING); do
                for step in $(pgrep -U 0 '^slurmstepd'); do
                    grep -qs "^slurmstepd: \[$job\." "/proc/$step/cmdline" || continue
                    for task in $(pgrep -P "$step"); do
                        if is_dying "$task"; then echo "$job $step $task"; fi
                    done
                done
            done
        }
        before=$(dying_tasks)
        if [ -n "$before" ]; then
            config=$(scontrol show config) || exit 75
            for setting in KillWait UnkillableStepTimeout; do
                sleep "$(echo "$config" | awk -v name="$setting" '$1 == name { print $3 }')"
            done
            dying_tasks | grep -xF "$before" | while read -r job step task; do
                if kill -KILL "$step"; then echo "ended the slurmstepd of job $job, whose task $task does not die"; fi
            done
            for _ in $(seq 30); do
                [ -n "$(queue --states=COMPLETING)" ] || break
                sleep 2
            done
        fi
        left=$(queue) || exit 75
        [ -z "$left" ] || { echo "waiting for job $(echo "$left" | paste -sd, -)"; exit 75; }
  - wait
  - run:
      title: look for what is left of the job
      beside_jobs: true
      deadline: 2m
      retries: 4
      escalate: reboot
      # The node has no job by now, so any process in a job's cgroup or with a job's variables is a leftover.
      # In 26.05, that cgroup's path need not have the job's number.
      # In 24.11, a slurmstepd that has given up closes its socket but stays, and would forbid the reboot. It is ended.
      command: |
        for step in $(pgrep -U 0 -f '^slurmstepd: \['); do
            listening=$(awk '$4 == "00010000" { print "socket:[" $7 "]" }' /proc/net/unix "/proc/$step/net/unix") ||
                continue
            [ -z "$listening" ] || readlink /proc/"$step"/fd/* | grep -qxF "$listening" || kill -KILL "$step" || true
        done
        left=$({
            pgrep -U 0 -f '^slurmstepd: \[' || true
            grep -lsE '/(job_[0-9]+|step_[^/]+/user)(/|$)' /proc/[0-9]*/cgroup || true
            grep -lsz '^SLURM_JOB_ID=' /proc/[0-9]*/environ || true
        } | tr -dc '0-9\n' | sort -nu | paste -sd, -)
        [ -z "$left" ] || { echo "still there: $(ps -o pid=,state=,comm= -p "$left" | paste -sd, -)"; exit 1; }
  - resume: {escalate: reboot}
