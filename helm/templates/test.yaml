{{- /*
`helm test`: a key that is added through one replica is found on every other. Each step is a pod,
since `helm test --logs` shows only one container of each.
*/ -}}
{{- $filter := "bloomsmith:helm-test" }}
{{- $replicas := include "bloomsmith.shardList" . | replace ";" "," | splitList "," }}
{{- $keys := list "key" }}
{{- /* So many that each shard gets some. */}}
{{- range until (include "bloomsmith.shardCount" . | int | add -1 | mul 32 | int) }}
  {{- $keys = append $keys (print "key-" .) }}
{{- end }}
{{- $service := printf "%s.%s:%d" (include "bloomsmith.name" .) (include "bloomsmith.podDomain" .) (int .Values.service.port) }}
{{- $find := concat (list "contains" "--expect=maybe" $filter) $keys }}
{{- /* A failed run may have left the filter behind, with the key. */}}
{{- $steps := list
  (dict "name" "create" "server" (first $replicas) "args" (list "create" "--capacity=100" "--fp-rate=1e-9" $filter))
  (dict "name" "clear" "server" (first $replicas) "args" (list "clear" $filter))
  (dict "name" "add" "server" (first $replicas) "args" (concat (list "add" $filter) $keys))
}}
{{- range $index, $replica := rest $replicas }}
  {{- $steps = append $steps (dict "name" (print "find-on-" (add1 $index)) "server" $replica "args" $find) }}
{{- end }}
{{- $steps = append $steps (dict "name" "find-on-service" "server" $service "args" $find) }}
{{- $steps = append $steps (dict "name" "delete" "server" $service "args" (list "delete" $filter)) }}
{{- range $index, $step := $steps }}
{{- $pod := include "bloomsmith.jobPod" (dict "root" $ "commands" (list $step)) | fromYaml }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ printf "%s-test-%s" (include "bloomsmith.name" $) $step.name | quote }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{ toJson $pod.metadata.labels }}
  annotations: {{ merge (dict "helm.sh/hook" "test" "helm.sh/hook-weight" (toString $index)) $pod.metadata.annotations | toJson }}
spec:
  {{- toYaml $pod.spec | nindent 2 }}
{{- end }}
