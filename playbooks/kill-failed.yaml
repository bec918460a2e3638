version: 1
summary: After Slurm could not kill a job, resume the node if nothing of the job is left.
answers: [slurm-hold/kill-failed]
steps:
  - drain
  - wait
  - run:
      title: look for what is left of the job
      beside_jobs: true
      deadline: 2m
      retries: 4
      escalate: reboot
      # The node has no job by now, so any process in a job's cgroup or with a job's variables is a leftover.
      # In 24.11, a slurmstepd that has given up closes its socket but stays, and would forbid the reboot. It is ended.
      command: |
        for step in $(pgrep -U 0 -f '^slurmstepd: \['); do
            listening=$(awk '$4 == "00010000" { print "socket:[" $7 "]" }' /proc/net/unix "/proc/$step/net/unix") ||
                continue
            [ -z "$listening" ] || readlink /proc/"$step"/fd/* | grep -qxF "$listening" || kill -KILL "$step" || true
        done
        left=$({
            pgrep -U 0 -f '^slurmstepd: \[' || true
            grep -lsE '/job_[0-9]+(/|$)' /proc/[0-9]*/cgroup || true
            grep -lsz '^SLURM_JOB_ID=' /proc/[0-9]*/environ || true
        } | tr -dc '0-9\n' | sort -nu | paste -sd, -)
        [ -z "$left" ] || { echo "still there: $(ps -o pid=,state=,comm= -p "$left" | paste -sd, -)"; exit 1; }
  - resume: {escalate: reboot}
