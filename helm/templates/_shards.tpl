{{/* Their number. An upgrade with --reuse-values from an older chart has no such value. */}}
{{- define "bloomsmith.shardCount" -}}
{{ .Values.shards | default 1 | int }}
{{- end }}

{{/* Empty with one shard, whose replicas run without --shards. */}}
{{- define "bloomsmith.isSharded" -}}
{{ if ne (include "bloomsmith.shardCount" .) "1" }}yes{{ end }}
{{- end }}

{{/* Takes (list name shard). Shard 0 keeps the name, so that any release can become the first shard. */}}
{{- define "bloomsmith.ofShard" -}}
{{ first . }}{{ with last . }}-shard-{{ . }}{{ end }}
{{- end }}

{{/* Of a shard's StatefulSet and disruption budget. Takes (list $ shard). */}}
{{- define "bloomsmith.shardName" -}}
{{ include "bloomsmith.shortened" (include "bloomsmith.ofShard" (list (include "bloomsmith.name" (first .)) (last .))) }}
{{- end }}

{{/*
The replicas of one shard. Takes (list $ shard). Shard 0's selector cannot change and would match
pods that only had a label more, so the others differ from it in their name.
*/}}
{{- define "bloomsmith.shardSelector" -}}
{{- $selector := include "bloomsmith.replicaSelector" (first .) | fromYaml -}}
{{ set $selector "app.kubernetes.io/name" (include "bloomsmith.ofShard" (list "bloomsmith" (last .))) | toYaml }}
{{- end }}

{{/* A label selector that is widened from shard 0 to all shards. Takes (list $ labels). */}}
{{- define "bloomsmith.inAnyShard" -}}
{{- $ := first . -}}
{{- $labels := last . | fromYaml -}}
{{- if include "bloomsmith.isSharded" $ -}}
  {{- $names := list -}}
  {{- range until (include "bloomsmith.shardCount" $ | int) -}}
    {{- $names = append $names (include "bloomsmith.ofShard" (list "bloomsmith" .)) -}}
  {{- end -}}
matchLabels: {{ omit $labels "app.kubernetes.io/name" | toJson }}
matchExpressions:
  - {key: app.kubernetes.io/name, operator: In, values: {{ toJson $names }}}
{{- else -}}
matchLabels: {{ toJson $labels }}
{{- end -}}
{{- end }}

{{/*
A Service takes no expressions. Nor can it ask for a new label, which the pods of a release that is
getting its second shard lack until they restart.
*/}}
{{- define "bloomsmith.serviceSelector" -}}
{{ (include "bloomsmith.inAnyShard" (list . (include "bloomsmith.replicaSelector" .)) | fromYaml).matchLabels | toYaml }}
{{- end }}

{{/* The addresses of all replicas, as --shards takes them. */}}
{{- define "bloomsmith.shardList" -}}
{{- range $shard := until (include "bloomsmith.shardCount" . | int) -}}
{{ if $shard }};{{ end }}{{ include "bloomsmith.replicas" (list $ $shard) }}
{{- end -}}
{{- end }}

{{/*
The affinity of a pod that creates filters. A new filter gets only the shards that every replica lists,
so the pod is not scheduled while any has a shorter list. All nodes that matter have the same OS, which
makes them one domain.
*/}}
{{- define "bloomsmith.afterShorterLists" -}}
{{- /* As in values.schema.json. */ -}}
{{- $mostShards := 64 -}}
{{- $longEnough := untilStep (include "bloomsmith.shardCount" . | int) (add1 $mostShards | int) 1 | toStrings -}}
{{- $shorter := dict "key" "bloomsmith/shard-count" "operator" "NotIn" "values" $longEnough -}}
{{- $selector := include "bloomsmith.inAnyShard" (list . (include "bloomsmith.replicaSelector" .)) | fromYaml -}}
podAntiAffinity:
  requiredDuringSchedulingIgnoredDuringExecution:
    {{- /* Only one term. With two, the scheduler does not try again when the last such replica goes. */}}
    - topologyKey: kubernetes.io/os
      labelSelector: {{ set $selector "matchExpressions" (append $selector.matchExpressions $shorter) | toJson }}
{{- end }}
