# For `promtool test rules`. It is apart from alerts.yaml, since it fires wherever its series is missing.
rule_files: [../files/follower-alerts.yaml]
tests:
  - name: a follower that is behind, or that does not run, is told of
    interval: 1m
    input_series:
      - series: 'bloomsmith_follow_lag_seconds{job="bloomsmith", filter="TARGET", source="SOURCE", peer="PEER"}'
        values: 0.2x20 60x20 0.2x20 stale
    promql_expr_test:
      - {eval_time: 15m, expr: 'ALERTS{alertname="BloomsmithFollowerBehind"}', exp_samples: []}
      - eval_time: 35m
        expr: count(ALERTS{alertname="BloomsmithFollowerBehind", alertstate="firing"})
        exp_samples: [{labels: "{}", value: 1}]
      - {eval_time: 55m, expr: 'ALERTS{alertname="BloomsmithFollowerBehind"}', exp_samples: []}
      - eval_time: 75m
        expr: count(ALERTS{alertname="BloomsmithFollowerBehind", alertstate="firing"})
        exp_samples: [{labels: "{}", value: 1}]
