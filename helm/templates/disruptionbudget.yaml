{{- if .Values.disruptionBudget.enabled }}
{{- range $shard := until (include "bloomsmith.shardCount" . | int) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "bloomsmith.metadata" (list $ (include "bloomsmith.shardName" (list $ $shard))) | nindent 2 }}
spec:
  maxUnavailable: 1
  # A replica that is not ready must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "bloomsmith.shardSelector" (list $ $shard) | nindent 6 }}
{{- end }}
{{- end }}
