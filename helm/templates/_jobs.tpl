{{/*
The metadata and spec of a pod that runs client commands, a container each, since the image has no
shell. Takes a dict of:
  root            $
  commands        Run side by side. Each has a name and args, and may have server, env, envFrom and resources.
  before          Commands that must succeed first.
  createsFilters  Holds the pod back until all replicas list all shards.
  role            admin, by default.
  restartPolicy   Never, by default.
  claim           A claim to mount at /backups.
  labels          More of them.
  peerFiles       The sources of a projected volume to mount at /etc/bloomsmith-peer.
*/}}
{{- define "bloomsmith.jobPod" -}}
{{- $ := .root -}}
{{- $pod := . -}}
{{- $role := .role | default "admin" -}}
{{- /* Any replica takes any call, and these are there before and after every upgrade. */ -}}
{{- $firstShard := include "bloomsmith.replicas" (list $ 0) -}}
{{- $labels := set (include "bloomsmith.releaseSelector" $ | fromYaml) "app.kubernetes.io/component" "job" -}}
metadata:
  labels: {{ merge $labels (.labels | default dict) $.Values.jobs.podLabels | toJson }}
  annotations: {{ toJson $.Values.jobs.podAnnotations }}
spec:
  {{- include "bloomsmith.pod" $ | nindent 2 }}
  restartPolicy: {{ .restartPolicy | default "Never" }}
  {{- if and .createsFilters (include "bloomsmith.isSharded" $) }}
  affinity:
    {{- include "bloomsmith.afterShorterLists" $ | nindent 4 }}
  {{- end }}
  volumes:
    {{- /* Argo CD runs a pre-upgrade hook at the first install too, before there are Secrets. */}}
    - {{ include "bloomsmith.credentials" (dict "root" $ "tls" (list "ca.crt") "roles" (list $role) "optional" true) | indent 6 | trim }}
    {{- with .claim }}
    - {name: backups, persistentVolumeClaim: {claimName: {{ quote . }}}}
    {{- end }}
    {{- with .peerFiles }}
    - {name: peer, projected: {sources: {{ toJson . }}}}
    {{- end }}
  {{- range $field, $commands := dict "initContainers" .before "containers" .commands }}
  {{- with $commands }}
  {{ $field }}:
    {{- range . }}
    - name: {{ .name }}
      {{- include "bloomsmith.container" $ | nindent 6 }}
      args: {{ toJson .args }}
      env:
        {{- include "bloomsmith.clientEnv" (list $ (.server | default $firstShard) $role) | nindent 8 }}
        {{- range .env }}
        - {{ toJson . }}
        {{- end }}
      {{- with .envFrom }}
      envFrom: {{ toJson . }}
      {{- end }}
      resources: {{ .resources | default $.Values.jobs.resources | toJson }}
      volumeMounts:
        - {name: credentials, mountPath: /etc/bloomsmith, readOnly: true}
        {{- if $pod.claim }}
        - {name: backups, mountPath: /backups}
        {{- end }}
        {{- if $pod.peerFiles }}
        - {name: peer, mountPath: /etc/bloomsmith-peer, readOnly: true}
        {{- end }}
    {{- end }}
  {{- end }}
  {{- end }}
{{- end }}

{{/* A Job's pod cannot change, so its name has the pod's hash. Takes (list $ purpose pod). */}}
{{- define "bloomsmith.jobName" -}}
{{ include "bloomsmith.name" (first .) }}-{{ index . 1 }}-{{ last . | sha256sum | trunc 5 }}
{{- end }}

{{/* The annotations of a hook that runs at the given events. Takes (list events weight). */}}
{{- define "bloomsmith.hook" -}}
helm.sh/hook: {{ first . }}
helm.sh/hook-weight: {{ last . | quote }}
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
helm.sh/hook-output-log-policy: hook-failed
{{- end }}

{{/* Declared fields as flags, in a JSON list. `none` and `false` are the defaults, and give none. */}}
{{- define "bloomsmith.flags" -}}
{{- $flags := list -}}
{{- range $field, $value := . -}}
  {{- $text := include "bloomsmith.literal" $value -}}
  {{- if kindIs "bool" $value -}}
    {{- $flags = concat $flags ($value | ternary (list (print "--" (kebabcase $field))) list) -}}
  {{- else if ne $text "none" -}}
    {{- $flags = append $flags (printf "--%s=%s" (kebabcase $field) $text) -}}
  {{- end -}}
{{- end -}}
{{- toJson $flags -}}
{{- end }}

{{/* A `template set` command for each declared template, as a JSON list. */}}
{{- define "bloomsmith.templateCommands" -}}
{{- $commands := list -}}
{{- range $index, $template := .Values.templates -}}
  {{- $flags := include "bloomsmith.flags" (omit $template "prefix") | fromJsonArray -}}
  {{- $args := concat (list "template" "set") $flags (list "--" (include "bloomsmith.literal" $template.prefix)) -}}
  {{- $commands = append $commands (dict "name" (print "template-" $index) "args" $args) -}}
{{- end -}}
{{- toJson $commands -}}
{{- end }}

{{/* A `create` command for each declared filter, as a JSON list. */}}
{{- define "bloomsmith.createCommands" -}}
{{- $commands := list -}}
{{- range $index, $filter := .Values.filters -}}
  {{- $flags := include "bloomsmith.flags" (omit $filter "name") | fromJsonArray -}}
  {{- $args := concat (list "create") $flags (list "--" (include "bloomsmith.literal" $filter.name)) -}}
  {{- $commands = append $commands (dict "name" (print "create-" $index) "args" $args) -}}
{{- end -}}
{{- toJson $commands -}}
{{- end }}

{{/*
An `update` command for each declared filter with a policy, as a JSON list, since `create` leaves that
of a filter that exists. It has no ttl, which every upgrade would start again.
*/}}
{{- define "bloomsmith.updateCommands" -}}
{{- $commands := list -}}
{{- range $index, $filter := .Values.filters -}}
  {{- $flags := list -}}
  {{- range $field, $value := pick $filter "idleTtl" "maxBytes" "whenFull" -}}
    {{- $flags = append $flags (printf "--%s=%s" (kebabcase $field) (include "bloomsmith.literal" $value)) -}}
  {{- end -}}
  {{- if hasKey $filter "protect" -}}
    {{- $flags = append $flags ($filter.protect | ternary "--protect" "--unprotect") -}}
  {{- end -}}
  {{- if $flags -}}
    {{- $args := concat (list "update") $flags (list "--" (include "bloomsmith.literal" $filter.name)) -}}
    {{- $commands = append $commands (dict "name" (print "update-" $index) "args" $args) -}}
  {{- end -}}
{{- end -}}
{{- toJson $commands -}}
{{- end }}

{{/*
The pod that restores a backup, if asked to, then sets the declared templates, and then creates the
declared filters. An update that comes before its create fails, and is tried again.
*/}}
{{- define "bloomsmith.initPod" -}}
{{- $pod := dict "root" . "restartPolicy" "OnFailure" "createsFilters" true -}}
{{- $restores := list -}}
{{- with (.Values.restore).from -}}
  {{- $restores = list (include "bloomsmith.storeCommand" (list $ "restore" (include "bloomsmith.literal" .) "--skip-existing") | fromYaml) -}}
  {{- $_ := set $pod "claim" (include "bloomsmith.backupClaim" $) -}}
{{- end -}}
{{- $templates := include "bloomsmith.templateCommands" . | fromJsonArray -}}
{{- $filters := concat (include "bloomsmith.createCommands" . | fromJsonArray) (include "bloomsmith.updateCommands" . | fromJsonArray) -}}
{{- range list $restores $templates $filters | compact -}}
  {{- $_ := set $pod "before" (concat ($pod.before | default list) ($pod.commands | default list)) -}}
  {{- $_ := set $pod "commands" . -}}
{{- end -}}
{{- include "bloomsmith.jobPod" $pod -}}
{{- end }}

{{- define "bloomsmith.initJob" -}}
{{ include "bloomsmith.jobName" (list . "init" (include "bloomsmith.initPod" .)) }}
{{- end }}

{{/* The claim that holds the backups. Empty if S3 does. */}}
{{- define "bloomsmith.backupClaim" -}}
{{- if not .Values.backup.s3.url -}}
{{ .Values.backup.volume.existingClaim | default (print (include "bloomsmith.name" .) "-backups") }}
{{- end -}}
{{- end }}

{{/* A command on a path in the store of backups. Takes (list $ verb path flag). */}}
{{- define "bloomsmith.storeCommand" -}}
{{- $backup := (first .).Values.backup -}}
{{- $store := include "bloomsmith.literal" ($backup.s3.url | default "/backups") | trimSuffix "/" -}}
name: {{ index . 1 }}
args: {{ list (index . 1) (print $store "/" (index . 2)) (last .) | toJson }}
resources: {{ toJson $backup.resources }}
env:
  {{- range $name, $value := dict "AWS_ENDPOINT_URL" $backup.s3.endpoint "AWS_REGION" $backup.s3.region }}
  {{- with $value }}
  - {name: {{ $name }}, value: {{ include "bloomsmith.literal" . | quote }}}
  {{- end }}
  {{- end }}
  {{- range $backup.extraEnv }}
  - {{ toJson . }}
  {{- end }}
{{- with $backup.s3.existingSecret }}
envFrom: [{secretRef: {name: {{ quote . }}}}]
{{- end }}
{{- end }}
