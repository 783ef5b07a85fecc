{{/* At most 52 characters, which is all that the name of a StatefulSet or a CronJob may have. */}}
{{- define "bloomsmith.shortened" -}}
{{ gt (len .) 52 | ternary (printf "%s-%s" (trunc 43 .) (sha256sum . | trunc 8)) . }}
{{- end }}

{{- define "bloomsmith.name" -}}
{{- $name := contains "bloomsmith" .Release.Name | ternary .Release.Name (print .Release.Name "-bloomsmith") -}}
{{- .Values.fullnameOverride | default (include "bloomsmith.shortened" $name) -}}
{{- end }}

{{- define "bloomsmith.headless" -}}
{{ include "bloomsmith.name" . }}-headless
{{- end }}

{{/*
What follows a Service's name, in a container's arguments and variables. Kubernetes fills in the
namespace, so a copy of the pod in another namespace never calls the original's replicas.
*/}}
{{- define "bloomsmith.podDomain" -}}
$(POD_NAMESPACE).svc.{{ .Values.clusterDomain }}
{{- end }}

{{/* What follows a pod's name in its address. */}}
{{- define "bloomsmith.podSuffix" -}}
.{{ include "bloomsmith.headless" . }}.{{ include "bloomsmith.podDomain" . }}:50051
{{- end }}

{{/* Takes (list $ shard ordinals), and gives those replicas' addresses with commas between. */}}
{{- define "bloomsmith.addresses" -}}
{{- $ := first . -}}
{{- $name := include "bloomsmith.shardName" (initial .) -}}
{{- range $index, $ordinal := last . -}}
{{ if $index }},{{ end }}{{ $name }}-{{ $ordinal }}{{ include "bloomsmith.podSuffix" $ }}
{{- end -}}
{{- end }}

{{/* Those of one shard. Takes (list $ shard). */}}
{{- define "bloomsmith.replicas" -}}
{{ include "bloomsmith.addresses" (append . (until (int (first .).Values.replicas))) }}
{{- end }}

{{/* The certificate's names, as a JSON list. The wildcard covers every pod of every shard, at any scale. */}}
{{- define "bloomsmith.dnsNames" -}}
{{- $domain := printf "%s.svc.%s" .Release.Namespace .Values.clusterDomain -}}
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

{{/* In base64, the authority of a certificate that the chart does not generate. Empty if unknown. */}}
{{- define "bloomsmith.suppliedAuthority" -}}
{{- $secret := lookup "v1" "Secret" .Release.Namespace (include "bloomsmith.tlsSecret" .) -}}
{{- $issuer := (.Values.tls.certManager.issuerRef).name -}}
{{- /* cert-manager is about to replace a certificate from anyone else, and its authority with it. */ -}}
{{- if and $issuer (ne $issuer (dig "metadata" "annotations" "cert-manager.io/issuer-name" "" $secret)) -}}
  {{- $secret = dict -}}
{{- end -}}
{{ .Values.tls.ca | default "" | b64enc | default (dig "data" "ca.crt" "" $secret) }}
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

{{/* Leaves out the pods of jobs, and of all shards but the first. */}}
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

{{/* Of a follower. Not its place in the list, so that the others keep running when one is taken out. */}}
{{- define "bloomsmith.followerId" -}}
{{ list .name (.from | default .name) .peer | toJson | sha256sum | trunc 8 }}
{{- end }}
