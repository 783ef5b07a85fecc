{{/* At most 52 characters, which is all that a StatefulSet's name may have. */}}
{{- define "bloomsmith.name" -}}
{{- $name := contains "bloomsmith" .Release.Name | ternary .Release.Name (print .Release.Name "-bloomsmith") -}}
{{- if gt (len $name) 52 -}}
{{- $name = printf "%s-%s" (trunc 43 $name) (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- .Values.fullnameOverride | default $name -}}
{{- end }}

{{- define "bloomsmith.headless" -}}
{{ include "bloomsmith.name" . }}-headless
{{- end }}

{{/* What follows a Service's name in DNS. */}}
{{- define "bloomsmith.domain" -}}
{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end }}

{{- define "bloomsmith.serviceAddress" -}}
{{ include "bloomsmith.name" . }}.{{ include "bloomsmith.domain" . }}:{{ int .Values.service.port }}
{{- end }}

{{/* What follows a pod's name in its address. */}}
{{- define "bloomsmith.podSuffix" -}}
.{{ include "bloomsmith.headless" . }}.{{ include "bloomsmith.domain" . }}:50051
{{- end }}

{{/* Takes (list $ ordinals), and gives those replicas' addresses with commas between. */}}
{{- define "bloomsmith.addresses" -}}
{{- $ := first . -}}
{{- range $index, $ordinal := last . -}}
{{ if $index }},{{ end }}{{ include "bloomsmith.name" $ }}-{{ $ordinal }}{{ include "bloomsmith.podSuffix" $ }}
{{- end -}}
{{- end }}

{{- define "bloomsmith.replicas" -}}
{{ include "bloomsmith.addresses" (list . (until (int .Values.replicas))) }}
{{- end }}

{{/* The certificate's names, as a JSON list. The wildcard covers every pod at any scale. */}}
{{- define "bloomsmith.dnsNames" -}}
{{- $domain := include "bloomsmith.domain" . -}}
{{- $names := list "localhost" (printf "*.%s.%s" (include "bloomsmith.headless" .) $domain) -}}
{{- range list (include "bloomsmith.name" .) (include "bloomsmith.headless" .) -}}
{{- $short := printf "%s.%s" . $.Release.Namespace -}}
{{- $names = concat $names (list . $short (print $short ".svc") (printf "%s.%s" . $domain)) -}}
{{- end -}}
{{- concat $names .Values.tls.extraNames | toJson -}}
{{- end }}

{{- define "bloomsmith.tlsSecret" -}}
{{ .Values.tls.existingSecret | default (print (include "bloomsmith.name" .) "-tls") }}
{{- end }}

{{/* Takes (list $ role). */}}
{{- define "bloomsmith.tokenSecret" -}}
{{- $ := first . -}}
{{ get $.Values.auth.existingSecrets (last .) | default (printf "%s-%s" (include "bloomsmith.name" $) (last .)) }}
{{- end }}

{{- define "bloomsmith.releaseSelector" -}}
app.kubernetes.io/name: bloomsmith
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{/* Leaves out the pods of jobs. */}}
{{- define "bloomsmith.replicaSelector" -}}
{{ include "bloomsmith.releaseSelector" . }}
app.kubernetes.io/component: replica
{{- end }}

{{- define "bloomsmith.labels" -}}
{{ include "bloomsmith.releaseSelector" . }}
app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | quote }}
{{- end }}

{{/* Takes (list $ name) or (list $ name moreLabels). */}}
{{- define "bloomsmith.metadata" -}}
{{- $ := first . -}}
name: {{ index . 1 | quote }}
namespace: {{ quote $.Release.Namespace }}
labels:
  {{- merge (include "bloomsmith.labels" $ | fromYaml) (slice . 2 | first | default dict) | toYaml | nindent 2 }}
{{- end }}
