"""A simulated cluster, against which smedic's real commands run with no process or socket. A seed replays exactly.

`controller`, `slurm_commands`, `machine` and `outputs` are the cluster, and know nothing of what smedic expects.
`access`, `network`, `cleaner`, `hooks` and `head` connect smedic to it. `faults`, `upgrade` and `rounds` drive it, and
`observer` judges the `trace` of it all.
"""
