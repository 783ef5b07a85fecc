# For `promtool test rules`: thresholds, and cases that take days. tests/tests/outside/alerts fires
# every alert but a follower's from the series of real servers.
rule_files: [../files/alerts.yaml, ../files/backup-alerts.yaml]
tests:
  - name: each series is healthy, or just short of its threshold, for 20 minutes
    interval: 1m
    input_series:
      - {series: 'bloomsmith_has_majority{job="bloomsmith", instance="a"}', values: 1x20 0x20}
      - {series: 'bloomsmith_has_majority{job="bloomsmith", instance="b"}', values: 0x41}
      - {series: 'bloomsmith_replica_up{job="bloomsmith", replica="c"}', values: 1x10 0x4 1x4 0x20}
      - {series: 'bloomsmith_replica_lag_seconds{job="bloomsmith", replica="c"}', values: 60x20 90x20}
      - {series: 'bloomsmith_disk_errors_total{job="bloomsmith", instance="a"}', values: 3x20 3+1x20}
      - {series: 'bloomsmith_writable{job="bloomsmith", instance="b"}', values: 1x20 0x20}
      - {series: 'bloomsmith_filters_damaged{job="bloomsmith", instance="a"}', values: 0x20 1x20}
      - {series: 'bloomsmith_memory_used_bytes{job="bloomsmith"}', values: 44x41}
      - {series: 'bloomsmith_memory_reserved_bytes{job="bloomsmith"}', values: 40x20 46x20}
      - {series: 'bloomsmith_template_fill_ratio{job="bloomsmith", prefix="t:"}', values: 0.84x20 0.9x20}
      - {series: 'bloomsmith_memory_limit_bytes{job="bloomsmith"}', values: 100x41}
      - {series: 'bloomsmith_filter_fp_rate{job="bloomsmith", filter="f"}', values: 0.011x20 0.04x20}
      - {series: 'bloomsmith_filter_target_fp_rate{job="bloomsmith", filter="f"}', values: 0.01x41}
    promql_expr_test:
      - eval_time: 20m
        expr: count_over_time(ALERTS{alertstate="firing"}[20m])
        exp_samples: []
      - eval_time: 40m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="BloomsmithNoMajority"}', value: 1}
          - {labels: '{alertname="BloomsmithReplicaDown"}', value: 1}
          - {labels: '{alertname="BloomsmithReplicaBehind"}', value: 1}
          - {labels: '{alertname="BloomsmithDiskErrors"}', value: 2}
          - {labels: '{alertname="BloomsmithFilterDamaged"}', value: 1}
          - {labels: '{alertname="BloomsmithNearMemoryBudget"}', value: 1}
          - {labels: '{alertname="BloomsmithTemplateNearBound"}', value: 1}
          - {labels: '{alertname="BloomsmithFilterOverCapacity"}', value: 1}

  - name: no replica can be scraped
    interval: 1m
    alert_rule_test:
      - eval_time: 2m
        alertname: BloomsmithNoMajority
        exp_alerts:
          - exp_labels: {severity: critical, job: bloomsmith}
            exp_annotations:
              summary: No replica of bloomsmith reaches a majority, so adds and queries fail.
              runbook_url: "docs/operations.md#bloomsmithnomajority"

  - name: a backup at hour 10 counts until hour 36, though its replica restarts at hour 11
    interval: 1m
    input_series:
      - {series: 'bloomsmith_last_backup_timestamp_seconds{job="bloomsmith", instance="a"}', values: 0x599 36000x59 0x1600}
      - {series: 'bloomsmith_last_backup_timestamp_seconds{job="bloomsmith", instance="b"}', values: 0x2260}
    promql_expr_test:
      - eval_time: 36h
        expr: count_over_time(ALERTS{alertname="BloomsmithBackupOld"}[36h])
        exp_samples: []
      - eval_time: 37h
        expr: count(ALERTS{alertname="BloomsmithBackupOld", alertstate="firing"})
        exp_samples: [{labels: "{}", value: 1}]

  - name: a release that is installed at hour 30 is spared until hour 56
    interval: 1m
    input_series:
      - {series: 'bloomsmith_last_backup_timestamp_seconds{job="bloomsmith"}', values: _x1800 0x1700}
    promql_expr_test:
      - eval_time: 55h
        expr: count_over_time(ALERTS{alertname="BloomsmithBackupOld"}[55h])
        exp_samples: []
      - eval_time: 57h
        expr: count(ALERTS{alertname="BloomsmithBackupOld", alertstate="firing"})
        exp_samples: [{labels: "{}", value: 1}]

  - name: a certificate of one day is near its expiry only in its last fifth
    interval: 1m
    input_series:
      - {series: 'bloomsmith_certificate_expiry_timestamp_seconds{job="bloomsmith"}', values: 18600x40}
      - {series: 'bloomsmith_certificate_lifetime_seconds{job="bloomsmith"}', values: 86400x40}
    promql_expr_test:
      - eval_time: 20m
        expr: ALERTS{alertname=~"BloomsmithCertificate.*"}
        exp_samples: []
      - eval_time: 40m
        expr: count by (alertname) (ALERTS{alertname=~"BloomsmithCertificate.*", alertstate="firing"})
        exp_samples: [{labels: '{alertname="BloomsmithCertificateExpiring"}', value: 1}]
