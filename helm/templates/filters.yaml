{{- if .Values.filters }}
{{- $server := include "bloomsmith.replicas" . }}
{{- /* A listing needs a majority. The prefix only keeps it short. */}}
{{- $steps := list (dict "name" "wait" "server" $server "args" (list "list" "--prefix=bloomsmith:")) }}
{{- range $index, $filter := .Values.filters }}
  {{- $args := list "create" }}
  {{- range $field, $value := omit $filter "name" }}
    {{- $args = append $args (printf "--%s=%s" (kebabcase $field) (include "bloomsmith.literal" $value)) }}
  {{- end }}
  {{- $args = concat $args (list "--" (include "bloomsmith.literal" $filter.name)) }}
  {{- $steps = append $steps (dict "name" (print "create-" $index) "server" $server "args" $args) }}
{{- end }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "bloomsmith.metadata" (list . (print (include "bloomsmith.name" .) "-filters")) | nindent 2 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  # It tries again while the cluster forms, but a filter that is refused fails it at once.
  backoffLimit: 8
  podFailurePolicy:
    rules:
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
      - {action: Count, onExitCodes: {containerName: wait, operator: NotIn, values: [0]}}
      - {action: FailJob, onExitCodes: {operator: In, values: [1, 2]}}
  template:
    metadata:
      labels: {{ include "bloomsmith.jobLabels" . }}
      annotations: {{ toJson .Values.jobs.podAnnotations }}
    spec:
      {{- include "bloomsmith.jobPod" (dict "root" . "steps" $steps) | nindent 6 }}
{{- end }}
