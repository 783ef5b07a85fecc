{{/* What the specs of all pods share. */}}
{{- define "bloomsmith.pod" -}}
automountServiceAccountToken: false
{{- /* A Service called bloomsmith would set BLOOMSMITH_* variables. */}}
enableServiceLinks: false
securityContext: {{ toJson .Values.podSecurityContext }}
{{- range $field, $value := pick .Values "nodeSelector" "tolerations" "priorityClassName" "serviceAccountName" }}
{{- with $value }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{/* What all containers share. */}}
{{- define "bloomsmith.container" -}}
{{- $image := .Values.image -}}
{{- $repository := required "set image.repository to where you pushed the image that the Dockerfile builds" $image.repository -}}
{{- if $image.digest -}}
image: {{ printf "%s@%s" $repository $image.digest | quote }}
{{- else -}}
image: {{ printf "%s:%s" $repository (toString $image.tag | default .Chart.AppVersion) | quote }}
{{- end }}
imagePullPolicy: {{ $image.pullPolicy }}
securityContext: {{ toJson .Values.securityContext }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/* The variables that make a client command an administrator. */}}
{{- define "bloomsmith.clientEnv" -}}
- name: POD_NAME
  valueFrom: {fieldRef: {fieldPath: metadata.name}}
{{- if .Values.tls.enabled }}
- {name: BLOOMSMITH_TLS_CA, value: /etc/bloomsmith/ca.crt}
{{- else }}
- {name: BLOOMSMITH_ALLOW_PLAINTEXT, value: "true"}
{{- end }}
{{- if .Values.auth.enabled }}
- {name: BLOOMSMITH_TOKEN_FILE, value: /etc/bloomsmith/admin-token}
{{- end }}
{{- end }}

{{/*
The volume for /etc/bloomsmith. It is mounted whole, so that its files follow the Secrets.
Takes (dict "root" $ "tls" keys "roles" roles "optional" bool).
*/}}
{{- define "bloomsmith.credentials" -}}
name: credentials
{{- if or .root.Values.tls.enabled .root.Values.auth.enabled }}
projected:
  defaultMode: 288 # 0440
  sources:
    {{- if .root.Values.tls.enabled }}
    - secret:
        name: {{ include "bloomsmith.tlsSecret" .root | quote }}
        optional: {{ .optional }}
        items:
          {{- range .tls }}
          - {key: {{ . }}, path: {{ . }}}
          {{- end }}
    {{- end }}
    {{- range .root.Values.auth.enabled | ternary .roles list }}
    - secret:
        name: {{ include "bloomsmith.tokenSecret" (list $.root .) | quote }}
        optional: {{ $.optional }}
        items:
          - {key: token, path: {{ . }}-token}
    {{- end }}
{{- else }}
emptyDir: {}
{{- end }}
{{- end }}

{{- define "bloomsmith.jobLabels" -}}
{{- $own := set (include "bloomsmith.releaseSelector" . | fromYaml) "app.kubernetes.io/component" "job" -}}
{{ merge $own .Values.jobs.podLabels | toJson }}
{{- end }}

{{/*
The spec of a pod that runs client commands in turn, a container each, since the image has no shell.
Takes (dict "root" $ "steps" steps). A step has a name, args and a server, and may have more `env`
and `envFrom`.
*/}}
{{- define "bloomsmith.jobPod" -}}
{{- $ := .root -}}
{{ include "bloomsmith.pod" $ }}
restartPolicy: Never
volumes:
  {{- /* Argo CD runs a pre-upgrade hook at the first install too, before there are Secrets. */}}
  - {{ include "bloomsmith.credentials" (dict "root" $ "tls" (list "ca.crt") "roles" (list "admin") "optional" true) | indent 4 | trim }}
{{- range $field, $steps := dict "initContainers" (initial .steps) "containers" (list (last .steps)) }}
{{- with $steps }}
{{ $field }}:
  {{- range . }}
  - name: {{ .name }}
    {{- include "bloomsmith.container" $ | nindent 4 }}
    args: {{ toJson .args }}
    env:
      - {name: BLOOMSMITH_SERVER, value: {{ quote .server }}}
      {{- include "bloomsmith.clientEnv" $ | nindent 6 }}
      {{- range .env }}
      - {{ toJson . }}
      {{- end }}
    {{- with .envFrom }}
    envFrom: {{ toJson . }}
    {{- end }}
    resources: {{ toJson $.Values.jobs.resources }}
    volumeMounts:
      - {name: credentials, mountPath: /etc/bloomsmith, readOnly: true}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* A user's value as an argument or a variable, in which Kubernetes would expand $(NAME) and $$. */}}
{{- define "bloomsmith.literal" -}}
{{- /* Helm reads every number as a float, and would print a million as 1e+06. */ -}}
{{- if and (kindIs "float64" .) (eq (floor .) .) -}}
{{ int64 . }}
{{- else -}}
{{ toString . | replace "$" "$$" }}
{{- end -}}
{{- end }}
