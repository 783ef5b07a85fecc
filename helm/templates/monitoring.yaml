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
  {{- $runbook := dig "runbookUrl" "" . | default "docs/operations.md" }}
  {{- $files := list ($.Files.Get "files/alerts.yaml") }}
  {{- $backup := $.Values.backup | default dict }}
  {{- if dig "enabled" false $backup }}
    {{- $hours := dig "maxAgeHours" 26 $backup | ceil | int }}
    {{- $file := $.Files.Get "files/backup-alerts.yaml" | replace "26h" (printf "%dh" $hours) }}
    {{- $files = append $files (replace "26 * 3600" (printf "%d * 3600" $hours) $file) }}
  {{- end }}
  {{- $groups := list }}
  {{- range $files }}
    {{- $file := . | replace `job="bloomsmith"` $release | replace "docs/operations.md#" (print $runbook "#") }}
    {{- $groups = concat $groups (fromYaml $file).groups }}
  {{- end }}
  {{- $file := $.Files.Get "files/follower-alerts.yaml" | replace `job="bloomsmith"` $release | replace "docs/operations.md#" (print $runbook "#") }}
  {{- range $index, $follower := $.Values.followers }}
    {{- $group := first (fromYaml $file).groups }}
    {{- $rule := first $group.rules }}
    {{- $labels := printf "filter=%q, source=%q, peer=%q" .name (.from | default .name) (.peer | default "") }}
    {{- $expression := $rule.expr | replace "> 10" (print "> " (.maxLagSeconds | default 10)) }}
    {{- $_ := set $rule "expr" (replace `filter="TARGET", source="SOURCE", peer="PEER"` $labels $expression) }}
    {{- $groups = append $groups (set $group "name" (print $group.name "-" $index)) }}
  {{- end }}
  groups: {{ toYaml $groups | nindent 4 }}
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
