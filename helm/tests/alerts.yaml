# For `promtool test rules`. Each series is healthy, or just short of its threshold, for 20 minutes.
rule_files: [../files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'bloomsmith_has_majority{job="bloomsmith", instance="a"}', values: 1x20 0x20}
      - {series: 'bloomsmith_has_majority{job="bloomsmith", instance="b"}', values: 0x41}
      - {series: 'bloomsmith_replica_up{job="bloomsmith", replica="c"}', values: 1x10 0x4 1x4 0x20}
      - {series: 'bloomsmith_replica_lag_seconds{job="bloomsmith", replica="c"}', values: 60x20 90x20}
      - {series: 'bloomsmith_disk_errors_total{job="bloomsmith", instance="a"}', values: 3x20 3+1x20}
      - {series: 'bloomsmith_writable{job="bloomsmith", instance="b"}', values: 1x20 0x20}
      - {series: 'bloomsmith_filters_damaged{job="bloomsmith", instance="a"}', values: 0x20 1x20}
      - {series: 'bloomsmith_memory_used_bytes{job="bloomsmith"}', values: 84x20 90x20}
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
