version: 1
summary: Update firmware, driver or image node by node, with one canary first.
canary: true
parameters:
  update: {default: "", help: A line of shell that each node runs before its reboot.}
  update_time: {type: duration, default: 2h, help: Its deadline.}
  driver: {default: "", help: The driver version that the nodes must have afterwards.}
  level: {type: integer, default: 3, help: Of the diagnostic.}
  nettest: {type: boolean, default: true, help: Test the network with idle partners.}
  boot_time: {type: duration, default: 30m, help: After this long a node counts as dead.}
steps:
  - drain
  - wait
  - run:
      title: update
      if: $update
      command: set +eu; eval $update
      deadline: $update_time
  - reboot: {deadline: $boot_time}
  # A firmware update can reset the clock, and a node with a wrong one breaks munge.
  - check: {must_pass: clock, retries: 20}
  - run:
      title: verify the driver version
      if: $driver
      retries: 4
      command: |
        found=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader | sort -u)
        [ "$found" = $driver ] || { echo "the driver is $found, and should be $driver"; exit 1; }
  - diagnose: $level
  - nettest: {if: $nettest}
  - resume: {must_pass: clock}
