rule_files: [../rules/monitors.yml]
evaluation_interval: 5m

tests:
  - name: a feed that stops or never starts is stalled, unless it is allowed a longer silence
    external_url: http://prometheus
    interval: 1m
    input_series:
      - {series: 'driftwatch_up{monitor="stopped"}', values: 1x90}
      - {series: 'driftwatch_last_row_timestamp_seconds{monitor="stopped"}', values: 0+60x10 600x80}
      - {series: 'driftwatch_up{monitor="empty"}', values: 1x90}
      - {series: 'driftwatch_ready{monitor="empty"}', values: 1x90}
      - {series: 'driftwatch_start_timestamp_seconds{monitor="empty"}', values: 0x90}
      - {series: 'driftwatch_up{monitor="flowing"}', values: 1x90}
      - {series: 'driftwatch_ready{monitor="flowing"}', values: 1x90}
      - {series: 'driftwatch_start_timestamp_seconds{monitor="flowing"}', values: 0x90}
      - {series: 'driftwatch_last_row_timestamp_seconds{monitor="flowing"}', values: 0+60x90}
      - {series: 'driftwatch_up{monitor="nightly"}', values: 1x90}
      - {series: 'driftwatch_last_row_timestamp_seconds{monitor="nightly"}', values: 0x90}
      - {series: 'driftwatch:stall_after:seconds{monitor="nightly"}', values: 93600x90}
      - {series: 'driftwatch_up{monitor="weekly"}', values: 1x90}
      - {series: 'driftwatch_last_row_timestamp_seconds{monitor="weekly"}', values: 0x90}
      - {series: 'driftwatch_stall_after_seconds{monitor="weekly"}', values: 700000x90}
    alert_rule_test:
      - {alertname: DriftwatchDataStalled, eval_time: 60m}
      - alertname: DriftwatchDataStalled
        eval_time: 90m
        exp_alerts:
          - exp_labels: {monitor: stopped, severity: critical}
            exp_annotations:
              summary: No data reaches stopped
              description: Nothing has arrived for 1h 20m 0s.
              console_url: http:///monitor-stopped
              runbook_url: http://prometheus/user/runbook.md#driftwatchdatastalled
          - exp_labels: {monitor: empty, severity: critical}
            exp_annotations:
              summary: No data reaches empty
              description: Nothing has arrived for 1h 30m 0s.
              console_url: http:///monitor-empty
              runbook_url: http://prometheus/user/runbook.md#driftwatchdatastalled

  - name: windows that shrink to a twentieth are a collapse, unless that is expected, and to a half are not
    external_url: http://prometheus
    interval: 1m
    input_series:
      - {series: 'driftwatch_reference_window_rows{monitor="orders"}', values: 1000x60}
      - {series: 'driftwatch_window_rows{monitor="orders"}', values: 500x29 50x30}
      - {series: 'driftwatch_expected_rows{monitor="orders", bound="low"}', values: 400x60}
      - {series: 'driftwatch_reference_window_rows{monitor="shut"}', values: 1000x60}
      - {series: 'driftwatch_window_rows{monitor="shut"}', values: 0x60}
      - {series: 'driftwatch_expected_rows{monitor="shut", bound="low"}', values: 0x60}
    alert_rule_test:
      - {alertname: DriftwatchVolumeCollapsed, eval_time: 40m}
      - alertname: DriftwatchVolumeCollapsed
        eval_time: 50m
        exp_alerts: &collapsed
          - exp_labels: {monitor: orders, severity: warning}
            exp_annotations:
              summary: The volume of orders has collapsed
              description: It is at 5% of the usual.
              console_url: http:///monitor-orders
              runbook_url: http://prometheus/user/runbook.md#driftwatchvolumecollapsed

  - name: windows of rows collapse against the week before
    external_url: http://prometheus
    interval: 30m
    input_series:
      - {series: 'driftwatch_rows_total{monitor="orders"}', values: 0+1000x344 344050+50x10}
    alert_rule_test:
      - {alertname: DriftwatchVolumeCollapsed, eval_time: 172h}
      - {alertname: DriftwatchVolumeCollapsed, eval_time: 177h, exp_alerts: *collapsed}

  - name: a trickle of rejected rows is quiet, while a flood or one whole file is not
    external_url: http://prometheus
    interval: 1m
    input_series:
      - {series: 'driftwatch_rows_total{monitor="orders"}', values: 0+1000x90}
      - {series: 'driftwatch_rejected_rows_total{monitor="orders", reason="late"}', values: 0+1x90}
      - {series: 'driftwatch_rejected_rows_total{monitor="orders", reason="malformed"}', values: 0+100x45 4500x45}
      - {series: 'driftwatch_rejected_rows_total{monitor="orders", reason="unreadable_file"}', values: 0x30 1x60}
    alert_rule_test:
      - alertname: DriftwatchRowsRejected
        eval_time: 45m
        exp_alerts:
          - exp_labels: {monitor: orders, reason: malformed, severity: warning}
            exp_annotations:
              summary: orders is rejecting input (malformed)
              description: About 3000 set aside in 30 minutes. The monitor's log says where.
              console_url: http:///monitor-orders
              runbook_url: http://prometheus/user/runbook.md#driftwatchrowsrejected
          - exp_labels: {monitor: orders, reason: unreadable_file, severity: warning}
            exp_annotations:
              summary: orders is rejecting input (unreadable_file)
              description: About 1 set aside in 30 minutes. The monitor's log says where.
              console_url: http:///monitor-orders
              runbook_url: http://prometheus/user/runbook.md#driftwatchrowsrejected
      - {alertname: DriftwatchRowsRejected, eval_time: 90m}
