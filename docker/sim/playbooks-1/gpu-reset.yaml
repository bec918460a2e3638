version: 1
summary: Reset the GPUs after a double-bit error, a pending remap or an Xid that calls for it.
answers: [reset]
parameters:
  level: {type: integer, default: 2, help: Of the diagnostic.}
  requeue: {type: boolean, default: false, help: Requeue the jobs instead of letting them finish.}
steps:
  - drain
  - requeue: {if: $requeue}
  - wait
  - bundle: {optional: true}
  - end-strays: {escalate: reboot}
  - reset: {escalate: reboot}
  - check: {escalate: reboot}
  - diagnose: {level: $level, escalate: reboot}
  - resume: {escalate: reboot}
