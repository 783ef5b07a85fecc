{{- /* Tells a mesh whether it may read the traffic. */ -}}
{{- $protocol := .Values.tls.enabled | ternary "tls" "grpc" -}}
# For clients: the replicas that are ready.
apiVersion: v1
kind: Service
metadata:
  {{- include "bloomsmith.metadata" (list . (include "bloomsmith.name" .)) | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "bloomsmith.serviceSelector" . | nindent 4 }}
  ports:
    - {name: grpc, port: {{ int .Values.service.port }}, targetPort: grpc, appProtocol: {{ $protocol }}}
---
# For the replicas and for Prometheus, which must also find those that are not ready.
apiVersion: v1
kind: Service
metadata:
  {{- include "bloomsmith.metadata" (list . (include "bloomsmith.headless" .) (dict "app.kubernetes.io/component" "replica")) | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "bloomsmith.serviceSelector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc, appProtocol: {{ $protocol }}}
    - {name: admin, port: 9090, targetPort: admin}
