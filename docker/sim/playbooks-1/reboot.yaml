version: 1
summary: Reboot for a GPU that is off the bus, or a driver that does not match its library.
answers: [reboot]
parameters:
  level: {type: integer, default: 2, help: Of the diagnostic.}
  requeue: {type: boolean, default: false, help: Requeue the jobs instead of letting them finish.}
  boot_time: {type: duration, default: 30m, help: After this long a node counts as dead.}
steps:
  - drain
  - requeue: {if: $requeue}
  - wait
  - bundle: {optional: true}
  - reboot: {deadline: $boot_time, escalate: replace}
  # Fabric Manager, the links and the clock can take minutes to settle.
  - check: {retries: 20, escalate: replace}
  - diagnose: {level: $level, escalate: replace}
  - resume: {escalate: replace}
