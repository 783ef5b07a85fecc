{{- if and .Values.tls.enabled .Values.tls.certManager.issuerRef }}
{{- if .Values.tls.existingSecret }}
{{- fail "set only one of tls.existingSecret and tls.certManager.issuerRef" }}
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "bloomsmith.metadata" (list . (include "bloomsmith.name" .)) | nindent 2 }}
spec:
  secretName: {{ include "bloomsmith.tlsSecret" . | quote }}
  issuerRef: {{ toJson .Values.tls.certManager.issuerRef }}
  dnsNames: {{ include "bloomsmith.dnsNames" . }}
  ipAddresses: [127.0.0.1, "::1"]
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
{{- end }}
