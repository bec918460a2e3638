"""Where a job should run, why it waits, and what a drain costs. Nothing here changes Slurm or goes to a node."""
