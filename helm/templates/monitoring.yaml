{{- $name := include "bloomsmith.name" . }}
{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "bloomsmith.metadata" (list $ $name .labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "bloomsmith.replicaSelector" $ | nindent 6 }}
  endpoints:
    - {port: admin, interval: {{ quote .interval }}}
{{- end }}
{{- end }}

{{- with .Values.monitoring.rules }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "bloomsmith.metadata" (list $ $name .labels) | nindent 2 }}
spec:
  {{- /* The operator names a job after the Service that it scrapes. */}}
  {{- $release := printf "job=%q, namespace=%q" (include "bloomsmith.headless" $) $.Release.Namespace }}
  {{- $.Files.Get "files/alerts.yaml" | replace `job="bloomsmith"` $release | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- end }}

{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "bloomsmith.metadata" (list $ (print $name "-dashboard") .labels) | nindent 2 }}
data:
  bloomsmith.json: {{ $.Files.Get "files/dashboard.json" | toJson }}
{{- end }}
{{- end }}
