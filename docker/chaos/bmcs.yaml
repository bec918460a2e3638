# Added to settings.yaml on the head node. The check is off, since the sensors would double the time of a sweep.
checks: {bmc: {enabled: false}}
bmc:
  protocol: redfish
  address: "{node}-bmc"
  user: admin
  password_file: /etc/smedic/bmc
  ca_file: /shared/bmcs/certificate.pem
  off_time: 2s
  power_timeout: 15s
  dead_after: 0s
  most_silent: 3
  exceptions:
    - {nodes: "gpu[02,04,06,08]", protocol: ipmi, cipher_suite: 3}
