{{- /* `helm test`: a key that is added through one replica is found on every other. */ -}}
{{- $filter := "bloomsmith:helm-test" }}
{{- $replicas := include "bloomsmith.replicas" . | splitList "," }}
{{- /* The key is new each time, so a filter that a failed run left behind proves nothing. */}}
{{- $env := list (dict "name" "KEY" "valueFrom" (dict "fieldRef" (dict "fieldPath" "metadata.uid"))) }}
{{- $find := list "contains" "--expect=maybe" $filter "$(KEY)" }}
{{- $steps := list
  (dict "name" "create" "server" (first $replicas) "args" (list "create" "--capacity=100" "--fp-rate=1e-9" $filter))
  (dict "name" "add" "server" (first $replicas) "args" (list "add" $filter "$(KEY)") "env" $env)
}}
{{- range $index, $replica := rest $replicas }}
  {{- $steps = append $steps (dict "name" (print "find-on-" (add1 $index)) "server" $replica "args" $find "env" $env) }}
{{- end }}
{{- $service := include "bloomsmith.serviceAddress" . }}
{{- $steps = append $steps (dict "name" "find-on-service" "server" $service "args" $find "env" $env) }}
{{- $steps = append $steps (dict "name" "delete" "server" $service "args" (list "delete" $filter)) }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ print (include "bloomsmith.name" .) "-test" | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ include "bloomsmith.jobLabels" . }}
  annotations: {{ merge (dict "helm.sh/hook" "test") .Values.jobs.podAnnotations | toJson }}
spec:
  {{- include "bloomsmith.jobPod" (dict "root" . "steps" $steps) | nindent 2 }}
