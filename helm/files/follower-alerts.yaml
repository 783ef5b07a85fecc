# Beside alerts.yaml, once for each follower, with its own three labels and limit. The chart puts them in.
groups:
  - name: bloomsmith-follower
    rules:
      - alert: BloomsmithFollowerBehind
        # Only the replica that the follower calls has the metric, and only once it has caught up.
        expr: |
          min by (namespace, job, filter, source, peer) (
            bloomsmith_follow_lag_seconds{job="bloomsmith", filter="TARGET", source="SOURCE", peer="PEER"}
          ) > 10
          or absent(bloomsmith_follow_lag_seconds{job="bloomsmith", filter="TARGET", source="SOURCE", peer="PEER"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The filter {{ $labels.filter }} is not keeping up with {{ $labels.source }}.
          runbook_url: "docs/operations.md#bloomsmithfollowerbehind"
