version: 1
summary: Cut the power of a node that Slurm has given up and that answers nothing, turn it on again, and test it.
answers: [slurm-hold/silent]
tries: 1
parameters:
  level: {type: integer, default: 2, help: Of the diagnostic.}
  boot_time: {type: duration, default: 30m, help: After this long a node counts as dead.}
steps:
  - drain
  - wait
  - bundle: {optional: true}
  - power-cycle: {deadline: $boot_time, escalate: replace}
  # It warns of a fatal error that the kernel has found left over from the last boot.
  - check: {must_pass: system, retries: 20, escalate: replace}
  - diagnose: {level: $level, escalate: replace}
  - resume: {escalate: replace}
