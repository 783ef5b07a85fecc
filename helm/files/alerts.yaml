# Prometheus rules for a scrape job called "bloomsmith". The chart puts in the job of its release.
# It also puts `monitoring.rules.runbookUrl` in place of the page in each `runbook_url`.
# Without shards no series has the label `shard`, so what is grouped by it forms one group.
groups:
  - name: bloomsmith
    rules:
      - alert: BloomsmithNoMajority
        # Also when no replica can be scraped, since then none reports a zero.
        expr: |
          max by (namespace, job, shard) (bloomsmith_has_majority{job="bloomsmith"}) == 0
          or absent(bloomsmith_has_majority{job="bloomsmith"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ with $labels.shard }}shard {{ . }} of {{ end }}{{ $labels.job }} reaches a majority, so adds and queries fail.
          runbook_url: "docs/operations.md#bloomsmithnomajority"

      - alert: BloomsmithShardDown
        # One ready replica is enough, since its clients' calls fail. One that is not ready may reach none.
        expr: |
          min by (namespace, job, shard) (
            bloomsmith_shard_up{job="bloomsmith"} and ignoring (shard) bloomsmith_ready{job="bloomsmith"} == 1
          ) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Shard {{ $labels.shard }} of {{ $labels.job }} is down or cut off, so calls that need it fail.
          runbook_url: "docs/operations.md#bloomsmithsharddown"

      - alert: BloomsmithChangeUnfinished
        expr: max by (namespace, job) (bloomsmith_unfinished_changes{job="bloomsmith"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A change to a filter of {{ $labels.job }} has not reached every shard, so calls on that filter may fail.
          runbook_url: "docs/operations.md#bloomsmithchangeunfinished"

      - alert: BloomsmithReplicaDown
        expr: max by (namespace, job, replica) (bloomsmith_replica_up{job="bloomsmith"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.replica }} is not a ready member, so there is one fewer to spare."
          runbook_url: "docs/operations.md#bloomsmithreplicadown"

      - alert: BloomsmithReplicaBehind
        expr: max by (namespace, job, replica) (bloomsmith_replica_lag_seconds{job="bloomsmith"}) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.replica }} has lacked keys for {{ $value | humanizeDuration }}."
          runbook_url: "docs/operations.md#bloomsmithreplicabehind"

      - alert: BloomsmithDiskErrors
        expr: |
          increase(bloomsmith_disk_errors_total{job="bloomsmith"}[10m]) > 0
          or bloomsmith_writable{job="bloomsmith"} == 0
        labels: {severity: critical}
        annotations:
          summary: The disk of {{ or $labels.pod $labels.instance }} is full or failing.
          runbook_url: "docs/operations.md#bloomsmithdiskerrors"

      - alert: BloomsmithFilterDamaged
        expr: bloomsmith_filters_damaged{job="bloomsmith"} > 0
        labels: {severity: critical}
        annotations:
          summary: Filters on {{ or $labels.pod $labels.instance }} may have lost keys, and refuse calls.
          runbook_url: "docs/operations.md#bloomsmithfilterdamaged"

      - alert: BloomsmithNearMemoryBudget
        expr: |
          max by (namespace, job, shard) (
            (bloomsmith_memory_used_bytes{job="bloomsmith"} + bloomsmith_memory_reserved_bytes{job="bloomsmith"})
            / bloomsmith_memory_limit_bytes{job="bloomsmith"}
          ) > 0.85
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Filters of {{ with $labels.shard }}shard {{ . }} of {{ end }}{{ $labels.job }} take or reserve {{ $value | humanizePercentage }} of the memory budget.
          runbook_url: "docs/operations.md#bloomsmithnearmemorybudget"

      - alert: BloomsmithTemplateNearBound
        expr: max by (namespace, job, prefix) (bloomsmith_template_fill_ratio{job="bloomsmith"}) > 0.85
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The template "{{ $labels.prefix }}" is at {{ $value | humanizePercentage }} of a bound on its filters.
          runbook_url: "docs/operations.md#bloomsmithtemplatenearbound"

      - alert: BloomsmithFilterOverCapacity
        # The threshold at which the server flags a filter that has no bases.
        expr: |
          max by (namespace, job, filter) (
            bloomsmith_filter_fp_rate{job="bloomsmith"} / bloomsmith_filter_target_fp_rate{job="bloomsmith"}
          ) > 1.2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The filter {{ $labels.filter }} has {{ $value | humanize }} times the false-positive rate of its spec.
          runbook_url: "docs/operations.md#bloomsmithfilterovercapacity"

      - alert: BloomsmithGrowthWillNotFit
        expr: max by (namespace, job, shard) (bloomsmith_filters_unable_to_grow{job="bloomsmith"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A filter of {{ with $labels.shard }}shard {{ . }} of {{ end }}{{ $labels.job }} is nearly full, and its next layer does not fit the memory budget.
          runbook_url: "docs/operations.md#bloomsmithgrowthwillnotfit"

      - alert: BloomsmithAddsRefused
        expr: sum by (namespace, job, cause) (increase(bloomsmith_refused_adds_total{job="bloomsmith"}[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} refuses adds, and the cause is {{ $labels.cause }}."
          runbook_url: "docs/operations.md#bloomsmithaddsrefused"

      - alert: BloomsmithErrorRate
        # Batches count too, since a stream that works is one call, and may not end for days.
        expr: |
          sum by (namespace, job) (rate(bloomsmith_server_errors_total{job="bloomsmith"}[5m])) / (
            sum by (namespace, job) (rate(bloomsmith_calls_total{job="bloomsmith"}[5m]))
            + sum by (namespace, job) (rate(bloomsmith_batch_duration_seconds_count{job="bloomsmith"}[5m]))
          ) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls and batches of {{ $labels.job }} fail."
          runbook_url: "docs/operations.md#bloomsmitherrorrate"

      - alert: BloomsmithLowDisk
        # The threshold at which the server warns.
        expr: |
          bloomsmith_disk_free_bytes{job="bloomsmith"}
          < 1.25 * bloomsmith_disk_reserve_bytes{job="bloomsmith"} + 64 * 1024 * 1024
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The disk of {{ or $labels.pod $labels.instance }} has only {{ $value | humanize1024 }}B free.
          runbook_url: "docs/operations.md#bloomsmithlowdisk"

      - alert: BloomsmithReplicaNotReady
        expr: bloomsmith_ready{job="bloomsmith"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.pod $labels.instance }} runs, but is not ready."
          runbook_url: "docs/operations.md#bloomsmithreplicanotready"

      - alert: BloomsmithFewerMembersThanPods
        # The count finds a pod that no replica lists.
        expr: |
          max by (namespace, job, shard) (bloomsmith_members{job="bloomsmith"})
            < max by (namespace, job, shard) (bloomsmith_listed_replicas{job="bloomsmith"})
          or max by (namespace, job, shard) (bloomsmith_members{job="bloomsmith"})
            < count by (namespace, job, shard) (bloomsmith_members{job="bloomsmith"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Only {{ $value }} of the replicas of {{ with $labels.shard }}shard {{ . }} of {{ end }}{{ $labels.job }} are members, so it survives fewer failures.
          runbook_url: "docs/operations.md#bloomsmithfewermembersthanpods"

      - alert: BloomsmithClockSkew
        # The threshold at which the server warns.
        expr: max by (namespace, job, shard) (abs(bloomsmith_replica_clock_skew_seconds{job="bloomsmith"})) > 2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The clocks of {{ with $labels.shard }}shard {{ . }} of {{ end }}{{ $labels.job }} differ by {{ $value | humanizeDuration }}.
          runbook_url: "docs/operations.md#bloomsmithclockskew"

      - alert: BloomsmithCertificateExpiring
        # The threshold at which the server warns. Short-lived ones are renewed before their last fifth.
        expr: |
          (bloomsmith_certificate_expiry_timestamp_seconds{job="bloomsmith"} - time() > 0)
          < clamp_max(bloomsmith_certificate_lifetime_seconds{job="bloomsmith"} / 5, 14 * 86400)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The --{{ $labels.file }} of {{ or $labels.pod $labels.instance }} expires in {{ $value | humanizeDuration }}.
          runbook_url: "docs/operations.md#bloomsmithcertificateexpiring"

      - alert: BloomsmithCertificateExpired
        expr: bloomsmith_certificate_expiry_timestamp_seconds{job="bloomsmith"} <= time()
        labels: {severity: critical}
        annotations:
          summary: The --{{ $labels.file }} of {{ or $labels.pod $labels.instance }} has expired, so new connections may fail.
          runbook_url: "docs/operations.md#bloomsmithcertificateexpired"
