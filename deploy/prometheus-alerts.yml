# Add this file to `rule_files` in prometheus.yml. docs/operators/metrics.md says how to scrape the server.
groups:
  - name: inspan
    rules:
      - alert: InspanServerDown
        expr: absent(inspan_server_start_time_seconds)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The server does not answer. Jobs run on, but nothing starts and no rented machine is given back.

      - alert: InspanCannotRecord
        expr: increase(inspan_server_failed_steps_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: The server could not commit a change. Its disk may be full.

      - alert: InspanLogsStalled
        expr: inspan_server_logs_stalled > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Logs wait on their nodes for room on the server's disk, and so do the ends of their runs.

      - alert: InspanServerBehind
        expr: rate(inspan_server_busy_seconds_total[5m]) > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The server spends over 80% of its time deciding, and may fall behind.

      - alert: InspanNodeSilent
        expr: max by (node) (inspan_node_status{status=~"unknown|lost"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} is silent."

      - alert: InspanFleetSuspended
        expr: inspan_fleet_suspended > 0
        labels: {severity: warning}
        annotations:
          summary: "Fleet {{ $labels.fleet }} has stopped renting, since its machines did no work; `inspan status` says why."

      - alert: InspanMachineStranded
        expr: inspan_fleet_stranded_machines > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Fleet {{ $labels.fleet }} pays for a machine that shows no sign of work; `inspan status` names it."

      - alert: InspanGpuSetAside
        expr: inspan_gpu_in_service < 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.device_index }} of {{ $labels.node }} is set aside; `inspan status` says why."

      # A hot GPU goes in and out of throttling, so the rule counts scrapes and does not ask for an unbroken stretch.
      - alert: InspanGpuThermalThrottling
        expr: >-
          sum by (node, device_index) (count_over_time(inspan_gpu_throttle{cause=~"thermal|hardware"}[10m]))
          / sum by (node, device_index) (count_over_time(inspan_gpu_throttle[10m])) > 0.3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Heat or a hardware slowdown keeps throttling GPU {{ $labels.device_index }} of {{ $labels.node }}."

      - alert: InspanGpuIdle
        expr: max by (namespace, pod, device_uuid) (hami_container_device_utilization_ratio) < 5
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "A GPU of {{ $labels.namespace }}/{{ $labels.pod }} has been under 5% busy for an hour."

      - alert: InspanLongWait
        expr: inspan_queue_wait_seconds > 21600
        labels: {severity: info}
        annotations:
          summary: "A run of {{ $labels.project }} has waited over 6 hours; `inspan why` says what for."
