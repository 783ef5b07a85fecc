# For `promtool test rules`: one shard's trouble must not hide behind another's health.
rule_files: [../files/alerts.yaml]
tests:
  - name: members are counted within each shard, of which the second loses one after 20 minutes
    interval: 1m
    input_series:
      - {series: 'bloomsmith_members{job="bloomsmith", instance="a", shard="0"}', values: 2x41}
      - {series: 'bloomsmith_members{job="bloomsmith", instance="b", shard="0"}', values: 2x41}
      - {series: 'bloomsmith_members{job="bloomsmith", instance="c", shard="1"}', values: 2x20 1x20}
      - {series: 'bloomsmith_listed_replicas{job="bloomsmith", instance="a", shard="0"}', values: 2x41}
      - {series: 'bloomsmith_listed_replicas{job="bloomsmith", instance="c", shard="1"}', values: 2x41}
    alert_rule_test:
      - {eval_time: 20m, alertname: BloomsmithFewerMembersThanPods, exp_alerts: []}
      - eval_time: 40m
        alertname: BloomsmithFewerMembersThanPods
        exp_alerts:
          - exp_labels: {severity: warning, job: bloomsmith, shard: "1"}
            exp_annotations:
              summary: Only 1 of the replicas of shard 1 of bloomsmith are members, so it survives fewer failures.
              runbook_url: "docs/operations.md#bloomsmithfewermembersthanpods"

  - name: the alerts name the shard that is in trouble
    interval: 1m
    input_series:
      - {series: 'bloomsmith_has_majority{job="bloomsmith", shard="0"}', values: 1x10}
      - {series: 'bloomsmith_has_majority{job="bloomsmith", shard="1"}', values: 0x10}
      - {series: 'bloomsmith_memory_used_bytes{job="bloomsmith", shard="0"}', values: 90x10}
      - {series: 'bloomsmith_memory_used_bytes{job="bloomsmith", shard="1"}', values: 10x10}
      - {series: 'bloomsmith_memory_reserved_bytes{job="bloomsmith", shard="0"}', values: 0x10}
      - {series: 'bloomsmith_memory_reserved_bytes{job="bloomsmith", shard="1"}', values: 0x10}
      - {series: 'bloomsmith_memory_limit_bytes{job="bloomsmith", shard="0"}', values: 100x10}
      - {series: 'bloomsmith_memory_limit_bytes{job="bloomsmith", shard="1"}', values: 100x10}
      - {series: 'bloomsmith_filters_unable_to_grow{job="bloomsmith", shard="0"}', values: 1x10}
      - {series: 'bloomsmith_replica_clock_skew_seconds{job="bloomsmith", shard="1"}', values: 3x10}
    promql_expr_test:
      - eval_time: 10m
        expr: count by (alertname, shard) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="BloomsmithNoMajority", shard="1"}', value: 1}
          - {labels: '{alertname="BloomsmithNearMemoryBudget", shard="0"}', value: 1}
          - {labels: '{alertname="BloomsmithGrowthWillNotFit", shard="0"}', value: 1}
          - {labels: '{alertname="BloomsmithClockSkew", shard="1"}', value: 1}

  - name: a shard is down once a ready replica has not reached it for a minute, whatever an unready one says
    interval: 1m
    input_series:
      - {series: 'bloomsmith_ready{job="bloomsmith", instance="a", shard="0"}', values: 1x20}
      - {series: 'bloomsmith_ready{job="bloomsmith", instance="b", shard="1"}', values: 1x20}
      - {series: 'bloomsmith_ready{job="bloomsmith", instance="new", shard="2"}', values: 0x20}
      - {series: 'bloomsmith_shard_up{job="bloomsmith", instance="a", shard="1"}', values: 1x4 0 1x4 0x9}
      - {series: 'bloomsmith_shard_up{job="bloomsmith", instance="b", shard="1"}', values: 1x20}
      - {series: 'bloomsmith_shard_up{job="bloomsmith", instance="new", shard="0"}', values: 0x20}
      - {series: 'bloomsmith_shard_up{job="bloomsmith", instance="new", shard="2"}', values: 0x20}
    promql_expr_test:
      - eval_time: 11m
        expr: count_over_time(ALERTS{alertname="BloomsmithShardDown", alertstate="firing"}[11m])
        exp_samples: []
    alert_rule_test:
      - eval_time: 12m
        alertname: BloomsmithShardDown
        exp_alerts:
          - exp_labels: {severity: critical, job: bloomsmith, shard: "1"}
            exp_annotations:
              summary: Shard 1 of bloomsmith is down or cut off, so calls that need it fail.
              runbook_url: "docs/operations.md#bloomsmithsharddown"

  - name: a change that is finished within five minutes is not told of
    interval: 1m
    input_series:
      - {series: 'bloomsmith_unfinished_changes{job="bloomsmith", instance="a"}', values: 1x4 0x4 2x10}
      - {series: 'bloomsmith_unfinished_changes{job="bloomsmith", instance="b"}', values: 0x20}
    promql_expr_test:
      - eval_time: 14m
        expr: count_over_time(ALERTS{alertname="BloomsmithChangeUnfinished", alertstate="firing"}[14m])
        exp_samples: []
      - eval_time: 15m
        expr: count(ALERTS{alertname="BloomsmithChangeUnfinished", alertstate="firing"})
        exp_samples: [{labels: "{}", value: 1}]
