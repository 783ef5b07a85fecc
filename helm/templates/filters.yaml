{{- $restore := (.Values.restore).from }}
{{- $declared := or .Values.templates .Values.filters }}
{{- if or $declared $restore }}
# Not a hook, so it runs with --no-hooks too, and a long restore outlasts Helm's timeout.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "bloomsmith.metadata" (list . (include "bloomsmith.initJob" .)) | nindent 2 }}
spec:
  # Each command is tried until it succeeds.
  backoffLimit: 2147483647
  template:
    {{- include "bloomsmith.initPod" . | nindent 4 }}
{{- end }}

{{- /*
Hooks tell Helm how that went: one waits for a majority of each shard, and the others repeat each
command once. They are apart because Helm prints no log of an init container. During a restore they
would make the filters too early, with no keys.
*/}}
{{- if and $declared (not $restore) }}
{{- $name := include "bloomsmith.name" . }}
{{- $waits := list }}
{{- range $shard := until (include "bloomsmith.shardCount" . | int) }}
  {{- /* The prefix only keeps the listing short. */}}
  {{- $wait := dict "name" (include "bloomsmith.ofShard" (list "wait" $shard)) "args" (list "list" "--prefix=bloomsmith:") }}
  {{- $waits = append $waits (set $wait "server" (include "bloomsmith.replicas" (list $ $shard))) }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "bloomsmith.metadata" (list . (print $name "-wait")) | nindent 2 }}
  annotations:
    {{- include "bloomsmith.hook" (list "post-install,post-upgrade" 0) | nindent 4 }}
spec:
  backoffLimit: 8
  template:
    {{- include "bloomsmith.jobPod" (dict "root" . "commands" $waits "createsFilters" true) | nindent 4 }}
{{- $steps := list (list "templates" "bloomsmith.templateCommands") (list "filters" "bloomsmith.createCommands") (list "policies" "bloomsmith.updateCommands") }}
{{- range $index, $step := $steps }}
{{- with include (last $step) $ | fromJsonArray }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "bloomsmith.metadata" (list $ (print $name "-" (first $step))) | nindent 2 }}
  annotations:
    {{- include "bloomsmith.hook" (list "post-install,post-upgrade" (add1 $index)) | nindent 4 }}
spec:
  backoffLimit: 0
  podFailurePolicy:
    rules:
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
  template:
    {{- include "bloomsmith.jobPod" (dict "root" $ "commands" .) | nindent 4 }}
{{- end }}
{{- end }}
{{- end }}
