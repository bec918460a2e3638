version: 1
summary: Restart time sync on an idle node, step the clock, and verify it.
answers: [clock]
steps:
  - drain
  - wait
  - restart: [chrony, chronyd, ntpsec, ntp, ntpd, systemd-timesyncd]
  - run:
      title: step the clock
      # chronyd slews unless it is told to step. The others step by themselves when they start.
      command: |
        if command -v chronyc >/dev/null; then
            chronyc waitsync 12 0 0 5 >/dev/null && exec chronyc makestep
        else
            for _ in $(seq 60); do
                [ "$(timedatectl show -p NTPSynchronized --value)" != yes ] || exit 0
                sleep 5
            done
        fi
        echo "the time source does not answer"
        exit 75
  - resume: {must_pass: clock}
