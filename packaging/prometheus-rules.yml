# Alerts for culvert. Name this file under rule_files in prometheus.yml. They work with any job name.
groups:
  - name: culvert
    rules:
      - alert: CulvertMessagesLost
        expr: increase(culvert_lost_messages_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Messages for {{ $labels.upstream }} were lost: {{ $labels.reason }}"
          description: delivery.md in the manual says what causes each kind of loss, and what prevents it.

      # Every upstream has culvert_upstream_dns_failing, even one whose name never gave it a server to count.
      - alert: CulvertNoServer
        expr: culvert_upstream_dns_failing unless on (job, instance, upstream) culvert_server_up == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.upstream }} has no server"
          description: Its servers are all down or draining, or its names have not resolved. Run `culvert status`.

      - alert: CulvertServerDown
        expr: culvert_server_up == 0 unless culvert_server_draining == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.server }} of {{ $labels.upstream }} is down"
          description: "`culvert status` shows its last error."

      - alert: CulvertMessagesQueued
        expr: culvert_queued_messages > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Messages for {{ $labels.upstream }} have waited on disk for a quarter of an hour"
          description: Its servers are down, or slower than the senders.

      - alert: CulvertWaitingForServer
        expr: culvert_waiting_messages > 0 or culvert_waiting_clients > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Messages or clients keep waiting for a server of {{ $labels.upstream }}"
          description: Its servers are down, too slow, or at max_connections.

      - alert: CulvertStaleConnections
        expr: culvert_stale_connections > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Connections still follow the rules from before a reload
          description: "`culvert connections --stale` lists them, and can close them."

      - alert: CulvertReloadRefused
        expr: culvert_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The configuration on disk is not the one that runs
          description: "`culvert status` shows why the reload was refused. A restart may fail for the same cause."

      - alert: CulvertCertificateExpiring
        expr: culvert_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.file }} has expired, or will within two weeks"
          description: Replace the file, and run `culvert reload`.

      # These reasons are routine, are what the operator asked for, or have an alert of their own.
      - alert: CulvertConnectionsFailing
        expr: >-
          rate(culvert_connections_closed_total{
            reason!~"closed|reset|truncated|idle_timeout|denied|drained|admin|close_step|shutdown|script_error"
          }[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Connections of {{ $labels.listener }} keep failing: {{ $labels.reason }}"
          description: "`culvert connections --closed` has the details, and troubleshooting.md explains each reason."

      # With over 100 listeners, the first error begins the series, and increase() cannot see that.
      - alert: CulvertScriptFailing
        expr: >-
          increase(culvert_connections_closed_total{reason="script_error"}[5m]) > 0
          or (
            (culvert_connections_closed_total{reason="script_error"} > 0
              unless culvert_connections_closed_total offset 5m)
            and on (job, instance) culvert_ready offset 5m
          )
        labels: {severity: warning}
        annotations:
          summary: "A script of {{ $labels.listener }} has failed"
          description: "`culvert connections --closed` gives the file, the line and the cause."

      - alert: CulvertWorkerSaturated
        expr: rate(culvert_worker_cpu_seconds_total[5m]) > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Worker {{ $labels.worker }} uses over 80% of its CPU"
          description: If all workers do, add CPUs. If one does, `culvert top --clients` may show a single busy client.

      - alert: CulvertBuffersNearLimit
        expr: culvert_buffered_bytes / culvert_memory_limit_bytes > 0.8
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Buffers hold over 80% of memory_limit
          description: At the limit, the connections that hold most are closed. `culvert connections` shows them.
