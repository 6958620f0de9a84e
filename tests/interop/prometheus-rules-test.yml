# For `promtool test rules`. Each case has a series that must raise its alert, and one that must not.
rule_files: [../../packaging/prometheus-rules.yml]
evaluation_interval: 1m

tests:
  - name: one lost message fires, and clears after five minutes
    interval: 1m
    input_series:
      - {series: 'culvert_lost_messages_total{upstream="logs", reason="server_reset"}', values: 0 0 0 1x10}
      - {series: 'culvert_lost_messages_total{upstream="logs", reason="mirror"}', values: 7 7 0x11} # a restart
    alert_rule_test:
      - {alertname: CulvertMessagesLost, eval_time: 2m}
      - alertname: CulvertMessagesLost
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, upstream: logs, reason: server_reset}
            exp_annotations:
              summary: "Messages for logs were lost: server_reset"
              description: delivery.md in the manual says what causes each kind of loss, and what prevents it.
      - {alertname: CulvertMessagesLost, eval_time: 9m}

  - name: an upstream with no server fires, even if another instance reaches it
    interval: 1m
    input_series:
      - {series: 'culvert_upstream_dns_failing{instance="a", upstream="unresolved"}', values: 1x5}
      - {series: 'culvert_upstream_dns_failing{instance="a", upstream="pool"}', values: 0x5}
      - {series: 'culvert_server_up{instance="a", upstream="pool", server="1"}', values: 0x5}
      - {series: 'culvert_upstream_dns_failing{instance="b", upstream="pool"}', values: 1x5}
      - {series: 'culvert_server_up{instance="b", upstream="pool", server="1"}', values: 0x5}
      - {series: 'culvert_server_up{instance="b", upstream="pool", server="2"}', values: 1x5}
    promql_expr_test:
      - expr: count by (instance, upstream) (ALERTS{alertname="CulvertNoServer", alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - {labels: '{instance="a", upstream="unresolved"}', value: 1}
          - {labels: '{instance="a", upstream="pool"}', value: 1}

  - name: a server that is down fires, and one that is draining does not
    interval: 1m
    input_series:
      - {series: 'culvert_server_up{server="down"}', values: 0x10}
      - {series: 'culvert_server_draining{server="down"}', values: 0x10}
      - {series: 'culvert_server_up{server="draining"}', values: 0x10}
      - {series: 'culvert_server_draining{server="draining"}', values: 1x10}
    promql_expr_test:
      - expr: count by (alertname, server) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="CulvertServerDown", server="down"}', value: 1}]

  - name: a queue fires only if it has not emptied
    interval: 1m
    input_series:
      - {series: 'culvert_queued_messages{upstream="stuck"}', values: 5x20}
      - {series: 'culvert_queued_messages{upstream="emptied"}', values: 5x8 0 5x10}
    promql_expr_test:
      - expr: count by (alertname, upstream) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples: [{labels: '{alertname="CulvertMessagesQueued", upstream="stuck"}', value: 1}]

  - name: waiting fires only if it goes on
    interval: 1m
    input_series:
      - {series: 'culvert_waiting_messages{upstream="slow"}', values: 3x10}
      - {series: 'culvert_waiting_messages{upstream="full"}', values: 0x10}
      - {series: 'culvert_waiting_clients{upstream="full"}', values: 1x10}
      - {series: 'culvert_waiting_messages{upstream="busy"}', values: 3 0 3 3 0 3 3}
    promql_expr_test:
      - expr: count by (alertname, upstream) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="CulvertWaitingForServer", upstream="slow"}', value: 1}
          - {labels: '{alertname="CulvertWaitingForServer", upstream="full"}', value: 1}

  - name: stale connections fire after an hour
    interval: 1m
    input_series:
      - {series: 'culvert_stale_connections{instance="left"}', values: 2x70}
      - {series: 'culvert_stale_connections{instance="ended"}', values: 2x50 0x20}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 61m
        exp_samples: [{labels: '{alertname="CulvertStaleConnections", instance="left"}', value: 1}]

  - name: a refused reload fires unless it is soon corrected
    interval: 1m
    input_series:
      - {series: 'culvert_last_reload_successful{instance="left"}', values: 0x10}
      - {series: 'culvert_last_reload_successful{instance="corrected"}', values: 0 0 1x8}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="CulvertReloadRefused", instance="left"}', value: 1}]

  - name: a certificate fires two weeks before it expires
    interval: 1m
    input_series:
      - {series: 'culvert_certificate_expiry_timestamp_seconds{file="13-days"}', values: 1123200x2}
      - {series: 'culvert_certificate_expiry_timestamp_seconds{file="15-days"}', values: 1296000x2}
    promql_expr_test:
      - expr: count by (alertname, file) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples: [{labels: '{alertname="CulvertCertificateExpiring", file="13-days"}', value: 1}]

  - name: connections fire if they keep failing
    interval: 1m
    input_series:
      - {series: 'culvert_connections_closed_total{reason="connect_failed"}', values: 0+1x20}
      - {series: 'culvert_connections_closed_total{reason="tls_error"}', values: 0 1x19}
      - {series: 'culvert_connections_closed_total{reason="closed"}', values: 0+100x20}
      - {series: 'culvert_connections_closed_total{reason="close_step"}', values: 0+100x20}
    promql_expr_test:
      - expr: count by (alertname, reason) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: [{labels: '{alertname="CulvertConnectionsFailing", reason="connect_failed"}', value: 1}]

  - name: one error of a script fires, even if it begins its series
    interval: 1m
    input_series:
      - {series: culvert_ready, values: 1x10}
      - {series: 'culvert_connections_closed_total{listener="again", reason="script_error"}', values: 1x7 2 2}
      - {series: 'culvert_connections_closed_total{listener="first", reason="script_error"}', values: _x8 1 1}
      - {series: 'culvert_connections_closed_total{listener="long ago", reason="script_error"}', values: 1x9}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 2m}
      - expr: count by (alertname, listener) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples:
          - {labels: '{alertname="CulvertScriptFailing", listener="again"}', value: 1}
          - {labels: '{alertname="CulvertScriptFailing", listener="first"}', value: 1}

  - name: a worker fires above 80% of a CPU
    interval: 1m
    input_series:
      - {series: 'culvert_worker_cpu_seconds_total{worker="0"}', values: 0+54x20}
      - {series: 'culvert_worker_cpu_seconds_total{worker="1"}', values: 0+42x20}
    promql_expr_test:
      - expr: count by (alertname, worker) (ALERTS{alertstate="firing"})
        eval_time: 18m
        exp_samples: [{labels: '{alertname="CulvertWorkerSaturated", worker="0"}', value: 1}]

  - name: buffers fire above 80% of their limit
    interval: 1m
    input_series:
      - {series: 'culvert_buffered_bytes{instance="full"}', values: 90x5}
      - {series: 'culvert_memory_limit_bytes{instance="full"}', values: 100x5}
      - {series: 'culvert_buffered_bytes{instance="roomy"}', values: 90x5}
      - {series: 'culvert_memory_limit_bytes{instance="roomy"}', values: 200x5}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: [{labels: '{alertname="CulvertBuffersNearLimit", instance="full"}', value: 1}]
