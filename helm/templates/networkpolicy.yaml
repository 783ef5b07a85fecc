{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "bloomsmith.metadata" (list . (include "bloomsmith.name" .)) | nindent 2 }}
spec:
  podSelector:
    {{- include "bloomsmith.inAnyShard" (list . (include "bloomsmith.replicaSelector" .)) | nindent 4 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 50051}]
      from:
        - podSelector:
            {{- include "bloomsmith.inAnyShard" (list . (include "bloomsmith.releaseSelector" .)) | nindent 12 }}
        {{- range .Values.networkPolicy.clients }}
        - {{ toJson . }}
        {{- end }}
    {{- /* An empty `from` would admit everyone. */}}
    {{- with .Values.networkPolicy.scrapers }}
    - ports: [{port: 9090}]
      from: {{ toJson . }}
    {{- end }}
{{- end }}
