version: 1
summary: After a reboot that nobody asked Slurm for, save the logs, test the node and resume it.
answers: [slurm-hold/rebooted]
tries: 1
parameters:
  level: {type: integer, default: 2, help: Of the diagnostic.}
steps:
  - drain
  - wait
  - bundle: {optional: true}
  - run:
      title: rule out a fatal event before the reboot
      beside_jobs: true
      # The firmware keeps a fatal error for the next boot, which reports it as BERT.
      command: |
        fatal='Kernel panic|Machine Check Exception|event severity: fatal|critical temperature reached|hard LOCKUP'
        {
            journalctl --no-pager -q -k -b -1 -n 500 2>/dev/null | grep -E "$fatal" || true
            dmesg | grep 'BERT: Error records from previous boot' || true
        } | head -n 1 | { ! grep .; }
  # It warns of a fatal error that the kernel has found left over from the last boot.
  - check: {must_pass: system, retries: 20}
  - diagnose: $level
  - resume
