# The kinds of host. `docker/testbed up` extends `node` and `bmc` once for each that was asked for.
services:
  head: &host
    image: smedic-testbed:${TESTBED_DEBIAN:-12}
    hostname: head
    environment:
      TESTBED_NODES: ${TESTBED_NODES:-8}
      TESTBED_EXTRAS: ${TESTBED_EXTRAS:-}
      TESTBED_ACCOUNTING: ${TESTBED_ACCOUNTING:-}
      TESTBED_BMCS: ${TESTBED_BMCS:-}
    volumes:
      - ..:/opt/smedic:ro
      - shared:/shared
    tmpfs:
      # The mocks list their devices here.
      - /sys/bus:size=16m
      - /sys/class:size=16m
    shm_size: 64m
    stop_grace_period: 1s

  node:
    <<: *host
    hostname: node
    # To take its own link down, when it is off, frozen or cut off.
    cap_add: [NET_ADMIN]

  bmc:
    <<: *host
    hostname: bmc
