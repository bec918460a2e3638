version: 1
summary: Restart munge and slurmd on a node that answers SSH, where they are down or the controller gets no answer.
answers: [slurm-hold/not-responding, system/slurmd-down, system/munge-down]
steps:
  - drain
  - run:
      title: restart munge and slurmd
      beside_jobs: true
      command: |
        if systemctl is-enabled munge >/dev/null 2>&1 && ! munge -n >/dev/null 2>&1; then
            systemctl restart munge
        fi
        systemctl restart slurmd
  # A wrong clock breaks munge too. The playbook for that is next.
  - resume
