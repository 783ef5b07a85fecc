{{- range $follower := .Values.followers }}
{{- $source := .from | default .name }}
{{- $id := include "bloomsmith.followerId" . }}
{{- $labels := dict "bloomsmith/follower" $id }}
{{- $args := list "merge" "--follow" (print "--from=" (include "bloomsmith.literal" $source)) }}
{{- $args = concat $args (include "bloomsmith.flags" (pick . "peer" "stack" "force" "peerTls" "peerTlsServerName") | fromJsonArray) }}
{{- $files := list }}
{{- with .peerTokenSecret }}
  {{- $args = append $args "--peer-token-file=/etc/bloomsmith-peer/token" }}
  {{- $files = append $files (dict "secret" (dict "name" . "items" (list (dict "key" "token" "path" "token")))) }}
{{- end }}
{{- with .peerCaSecret }}
  {{- $args = append $args "--peer-tls-ca=/etc/bloomsmith-peer/ca.crt" }}
  {{- $files = append $files (dict "secret" (dict "name" . "items" (list (dict "key" "ca.crt" "path" "ca.crt")))) }}
{{- end }}
{{- $command := dict "name" "follow" "args" (concat $args (list "--" (include "bloomsmith.literal" .name))) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "bloomsmith.metadata" (list $ (include "bloomsmith.shortened" (print (include "bloomsmith.name" $) "-follow-" $id))) | nindent 2 }}
spec:
  selector:
    matchLabels: {{ merge (include "bloomsmith.releaseSelector" $ | fromYaml) $labels | toJson }}
  template:
    {{- include "bloomsmith.jobPod" (dict "root" $ "commands" (list $command) "restartPolicy" "Always" "labels" $labels "peerFiles" $files) | nindent 4 }}
{{- end }}
