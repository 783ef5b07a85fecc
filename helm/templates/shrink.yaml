{{- /*
Takes replicas out of the membership before a scale-down deletes their pods.

A rollback replays hooks that were rendered long ago, and `helm template` cannot see the cluster, so
the job learns only as it starts whether any replica is to go. The release keeps a ConfigMap with a
key for each of its pods, and a pre-upgrade hook still sees the old one. If the first pod past the
new size has a key, the job runs `remove-replicas`. Otherwise it runs `--version`, which calls
nobody, so that a cluster that is down can still be upgraded or rolled back.
*/ -}}
{{- $name := include "bloomsmith.name" . -}}
{{- $replicas := int .Values.replicas -}}
{{- /* As in values.schema.json. The server ignores the addresses that are not members. */ -}}
{{- $mostReplicas := 9 -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "bloomsmith.metadata" (list . (print $name "-pods")) | nindent 2 }}
data:
  {{- range until $replicas }}
  pod-{{ . }}: remove-replicas
  {{- end }}
{{- if lt $replicas $mostReplicas }}
{{- $hook := dict "helm.sh/hook" "pre-upgrade,pre-rollback" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "bloomsmith.metadata" (list . (print $name "-shrink")) | nindent 2 }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "-1") $hook | toJson }}
data:
  COMMAND: --version
---
{{- $leaving := include "bloomsmith.addresses" (list . (untilStep $replicas $mostReplicas 1)) | splitList "," }}
{{- $firstToLeave := dict "name" (print $name "-pods") "key" (print "pod-" $replicas) "optional" true }}
{{- $step := dict "name" "shrink" "server" (include "bloomsmith.replicas" .) "args" (prepend $leaving "$(COMMAND)") }}
{{- $_ := set $step "envFrom" (list (dict "configMapRef" (dict "name" (print $name "-shrink")))) }}
{{- $_ := set $step "env" (list (dict "name" "COMMAND" "valueFrom" (dict "configMapKeyRef" $firstToLeave))) }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "bloomsmith.metadata" (list . (print $name "-shrink")) | nindent 2 }}
  annotations: {{ toJson $hook }}
spec:
  # Retries would go on after Helm has given up, and could shrink a cluster that is to stay as it is.
  backoffLimit: 0
  template:
    metadata:
      labels: {{ include "bloomsmith.jobLabels" . }}
      annotations: {{ toJson .Values.jobs.podAnnotations }}
    spec:
      {{- include "bloomsmith.jobPod" (dict "root" . "steps" (list $step)) | nindent 6 }}
{{- end }}
