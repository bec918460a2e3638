version: 1
summary: Restart a slurmd that has reported too few GPUs or CPUs or too little memory, if all is there by now.
answers: [slurm-hold/too-little]
steps:
  - drain
  - wait
  - register: {escalate: reboot}
  - resume: {escalate: reboot}
