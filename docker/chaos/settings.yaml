# Minutes are seconds here, so that a repair and a return fit into a few rounds. All limits differ, so each can bind.
# The checks are those that the faults concern, since the others' mocks would double the time of a round.
default_checks: [gpu, ecc, fabric, clock, dcgm, xid, thermal]
resume_after: 0s
settle_time: 0s
reread_after: 1s
probe_timeout: 10s
ssh: {connect_timeout: 8s}
slurm: {timeout: 4s}
flapping: {resumes: 20}
diag: {lease: 20s}
limits:
  drains_per_hour: {nodes: 5, percent: 0}
  holds_per_partition: {nodes: 4, percent: 0}
  incident: {nodes: 4, percent: 0}
  fix_percent: 60
  keep_in_service: 1
playbooks:
  unattended: [gpu-reset, reboot, replace, fabric-manager, clock, power-cycle]
  parameters: {power-cycle: {boot_time: 90s}, reboot: {boot_time: 90s}}
  max_failures: 99
  pause: 1s
  postpone: 2s
  lease: 20s
# Nothing listens there. It makes every run work out its alerts and queue them.
notify: {urls: "info pagerduty+http://key@127.0.0.1:1"}
