{{- if .Values.disruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "bloomsmith.metadata" (list . (include "bloomsmith.name" .)) | nindent 2 }}
spec:
  maxUnavailable: 1
  # A replica that is not ready must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "bloomsmith.replicaSelector" . | nindent 6 }}
{{- end }}
