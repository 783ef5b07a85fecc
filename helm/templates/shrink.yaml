{{- /*
Takes replicas out of the membership before a scale-down deletes their pods.

A rollback replays hooks that were rendered long ago, and `helm template` cannot see the cluster, so
the job learns only as it starts whether any replica is to go. The release keeps a ConfigMap with a
key for each pod of a shard, and a pre-upgrade hook still sees the old one. If the first pod past the
new size has a key, the job runs `remove-replicas`. Otherwise it runs `--version`, which calls
nobody, so that a cluster that is down can still be upgraded or rolled back.
*/ -}}
{{- $name := include "bloomsmith.name" . -}}
{{- $replicas := int .Values.replicas -}}
{{- /* As in values.schema.json. The server ignores the addresses that are not members. */ -}}
{{- $mostReplicas := 9 -}}
{{- $leaving := list -}}
{{- $isShrinking := false -}}
{{- range $shard := until (include "bloomsmith.shardCount" . | int) -}}
  {{- $leaving = concat $leaving (include "bloomsmith.addresses" (list $ $shard (untilStep $replicas $mostReplicas 1)) | splitList ",") -}}
  {{- $running := lookup "apps/v1" "StatefulSet" $.Release.Namespace (include "bloomsmith.shardName" (list $ $shard)) -}}
  {{- $isShrinking = or $isShrinking (lt $replicas (dig "spec" "replicas" 0 $running | int)) -}}
{{- end -}}
{{- $events := "pre-upgrade,pre-rollback" -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "bloomsmith.metadata" (list . (print $name "-pods")) | nindent 2 }}
data:
  {{- range until $replicas }}
  pod-{{ . }}: remove-replicas
  {{- end }}
{{- if lt $replicas $mostReplicas }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "bloomsmith.metadata" (list . (print $name "-shrink")) | nindent 2 }}
  annotations:
    {{- include "bloomsmith.hook" (list $events -1) | nindent 4 }}
data:
  COMMAND: --version
{{- if $isShrinking }}
---
# An upgrade that failed halfway may have changed the list of pods and left the pods.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "bloomsmith.metadata" (list . (print $name "-shrinking")) | nindent 2 }}
  annotations:
    {{- include "bloomsmith.hook" (list "pre-upgrade" -1) | nindent 4 }}
data:
  COMMAND: remove-replicas
{{- end }}
---
{{- $firstToLeave := dict "name" (print $name "-pods") "key" (print "pod-" $replicas) "optional" true }}
{{- /* Of the three sources of COMMAND, the last that exists wins. */}}
{{- $command := dict
  "name" "shrink"
  "args" (prepend $leaving "$(COMMAND)")
  "envFrom" (list
    (dict "configMapRef" (dict "name" (print $name "-shrink")))
    (dict "configMapRef" (dict "name" (print $name "-shrinking") "optional" true)))
  "env" (list (dict "name" "COMMAND" "valueFrom" (dict "configMapKeyRef" $firstToLeave)))
}}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "bloomsmith.metadata" (list . (print $name "-shrink")) | nindent 2 }}
  annotations:
    {{- include "bloomsmith.hook" (list $events 0) | nindent 4 }}
spec:
  # Retries would go on after Helm has given up, and could shrink a cluster that is to stay as it is.
  backoffLimit: 0
  template:
    {{- include "bloomsmith.jobPod" (dict "root" . "commands" (list $command)) | nindent 4 }}
{{- end }}
