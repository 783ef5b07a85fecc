# Prometheus rules for a scrape job called "bloomsmith". The chart puts in the job of its release.
# docs/operations.md says what to do about each.
groups:
  - name: bloomsmith
    rules:
      - alert: BloomsmithNoMajority
        # Also when no replica can be scraped, since then none reports a zero.
        expr: |
          max by (namespace, job) (bloomsmith_has_majority{job="bloomsmith"}) == 0
          or absent(bloomsmith_has_majority{job="bloomsmith"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.job }} reaches a majority, so adds and queries fail.

      - alert: BloomsmithReplicaDown
        expr: max by (namespace, job, replica) (bloomsmith_replica_up{job="bloomsmith"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.replica }} is not a ready member, so there is one fewer to spare."

      - alert: BloomsmithReplicaBehind
        expr: max by (namespace, job, replica) (bloomsmith_replica_lag_seconds{job="bloomsmith"}) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.replica }} has lacked keys for {{ $value | humanizeDuration }}."

      - alert: BloomsmithDiskErrors
        expr: |
          increase(bloomsmith_disk_errors_total{job="bloomsmith"}[10m]) > 0
          or bloomsmith_writable{job="bloomsmith"} == 0
        labels: {severity: critical}
        annotations:
          summary: The disk of {{ or $labels.pod $labels.instance }} is full or failing.

      - alert: BloomsmithFilterDamaged
        expr: bloomsmith_filters_damaged{job="bloomsmith"} > 0
        labels: {severity: critical}
        annotations:
          summary: Filters on {{ or $labels.pod $labels.instance }} may have lost keys, and refuse calls.

      - alert: BloomsmithNearMemoryBudget
        expr: |
          max by (namespace, job) (
            bloomsmith_memory_used_bytes{job="bloomsmith"} / bloomsmith_memory_limit_bytes{job="bloomsmith"}
          ) > 0.85
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Filters of {{ $labels.job }} take {{ $value | humanizePercentage }} of the memory budget.

      - alert: BloomsmithFilterOverCapacity
        # The threshold at which the server flags a filter.
        expr: |
          max by (namespace, job, filter) (
            bloomsmith_filter_fp_rate{job="bloomsmith"} / bloomsmith_filter_target_fp_rate{job="bloomsmith"}
          ) > 1.2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The filter {{ $labels.filter }} has {{ $value | humanize }} times the false-positive rate of its spec.
