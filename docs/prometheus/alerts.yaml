groups:
  - name: smedic
    rules:
      - alert: SmedicSweepsHaveStopped
        expr: time() - smedic_last_sweep_timestamp_seconds > 1800 or absent(smedic_last_sweep_timestamp_seconds)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No sweep has ended for 30 minutes. Run smedic doctor.
      - alert: SmedicFailingNodeInService
        expr: smedic_node_withheld == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node }} fails and takes jobs ({{ $labels.why }}). Run smedic node {{ $labels.node }}."
      - alert: SmedicNodeDown
        expr: >-
          smedic_node_down == 1
          unless on (instance, node) smedic_case_opened_timestamp_seconds{acknowledged="true"}
          unless on (instance, node) smedic_case_opened_timestamp_seconds{owner="person"}
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Slurm has lost {{ $labels.node }}. Run smedic node {{ $labels.node }}."
      - alert: SmedicNodeUnreachable
        expr: >-
          smedic_node_unreachable == 1
          unless on (instance, node) smedic_node_down
          unless on (instance, node) smedic_case_opened_timestamp_seconds{acknowledged="true"}
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Sweeps cannot log in to {{ $labels.node }}. Run smedic doctor -w {{ $labels.node }}."
      - alert: SmedicManyGpusOutOfService
        expr: smedic_gpus_out_of_service / smedic_gpus > 0.1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Over 10% of the GPUs are out of service. Run smedic status.
      - alert: SmedicNodeHeldForDays
        expr: time() - smedic_node_held_since_timestamp_seconds{by="smedic"} > 3 * 86400
        labels: {severity: warning}
        annotations:
          summary: smedic has held {{ $labels.node }} for three days.
      - alert: SmedicCannotRememberOrNotify
        expr: smedic_history_ok == 0 or smedic_notifications_waiting > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The history is in trouble, or messages cannot be sent. Run smedic doctor.
