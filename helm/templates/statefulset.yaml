{{- /* That of one shard. Takes (list $ shard). */ -}}
{{- define "bloomsmith.statefulSet" -}}
{{- $shard := last . -}}
{{- with $ := first . -}}
{{- $roles := list "read" "write" "admin" "replica" -}}
{{- if (.Values.auth.existingSecrets).scoped -}}
  {{- $roles = append $roles "scoped" -}}
{{- end -}}
{{- $selector := include "bloomsmith.shardSelector" (list . $shard) | fromYaml -}}
{{- $labels := deepCopy $selector -}}
{{- if include "bloomsmith.isSharded" . -}}
  {{- $_ := set $labels "bloomsmith/shard-count" (include "bloomsmith.shardCount" .) -}}
{{- end -}}

{{- $zone := "topology.kubernetes.io/zone" -}}
{{- $spread := dict "kubernetes.io/hostname" .Values.spread.nodes -}}
{{- $affinity := deepCopy (.Values.affinity | default dict) -}}
{{- if eq .Values.spread.zones "DoNotSchedule" -}}
  {{- $_ := set $spread $zone "DoNotSchedule" -}}
{{- else -}}
  {{- /* As a constraint, this would also turn off the spread by host on nodes that have no zone. */ -}}
  {{- $term := dict "weight" 100 "podAffinityTerm" (dict "topologyKey" $zone "labelSelector" (dict "matchLabels" $selector)) -}}
  {{- $apart := $affinity.podAntiAffinity | default dict -}}
  {{- $field := "preferredDuringSchedulingIgnoredDuringExecution" -}}
  {{- $_ := set $affinity "podAntiAffinity" (set $apart $field (append (get $apart $field | default list) $term)) -}}
{{- end -}}

{{- /* A certificate of the user's own need not cover the loopback address. */ -}}
{{- $self := empty .Values.tls.existingSecret | ternary "127.0.0.1:50051" (print "$(POD_NAME)" (include "bloomsmith.podSuffix" .)) -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "bloomsmith.metadata" (list . (include "bloomsmith.shardName" (list . $shard))) | nindent 2 }}
  # What the next upgrade is checked against.
  annotations:
    bloomsmith/settings: {{ include "bloomsmith.settings" . | quote }}
    {{- if (.Values.restore).from }}
    bloomsmith/restore-job: {{ include "bloomsmith.initJob" . | quote }}
    {{- end }}
spec:
  replicas: {{ int .Values.replicas }}
  serviceName: {{ include "bloomsmith.headless" . | quote }}
  # No replica is ready alone, so none may wait for another to be.
  podManagementPolicy: Parallel
  {{- with .Values.updateStrategy }}
  updateStrategy: {{ toJson . }}
  {{- end }}
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ merge $labels .Values.podLabels | toJson }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "bloomsmith.pod" . | nindent 6 }}
      # The drain: 5 s of preStop, up to 10 s for calls to end, and up to 3 s to hand over the lead
      # and close the files. The rest is for a slow disk. SIGKILL loses no acknowledged key.
      terminationGracePeriodSeconds: 30
      affinity: {{ toJson $affinity }}
      topologySpreadConstraints:
        {{- range $key, $strictness := $spread }}
        - topologyKey: {{ $key }}
          maxSkew: 1
          whenUnsatisfiable: {{ $strictness }}
          labelSelector:
            matchLabels: {{ toJson $selector }}
        {{- end }}
      {{- with .Values.extraInitContainers }}
      initContainers: {{ toJson . }}
      {{- end }}
      containers:
        - name: bloomsmith
          {{- include "bloomsmith.container" . | nindent 10 }}
          args:
            - serve
            - {{ printf "--listen=%s:50051" .Values.server.listenHost | quote }}
            - {{ printf "--admin-listen=%s:9090" .Values.server.listenHost | quote }}
            - --data-dir=/var/lib/bloomsmith/data
            - --{{ empty (include "bloomsmith.isSharded" .) | ternary "replicas" "shards" }}={{ include "bloomsmith.shardList" . }}
            {{- if include "bloomsmith.isSharded" . }}
            {{- /* Old pods restart only once new ones are ready, so a lone pod must let them join. */}}
            - --always-replica
            {{- end }}
            - --log-format={{ .Values.server.logFormat }}
            {{- with .Values.server.maxMemory }}
            - {{ print "--max-memory=" (include "bloomsmith.literal" .) | quote }}
            {{- end }}
            {{- $peers := .Values.server.allowPeers }}
            {{- range .Values.followers }}
            {{- $peers = append $peers .peer | compact | uniq }}
            {{- end }}
            {{- range $peers }}
            - {{ print "--allow-peer=" (include "bloomsmith.literal" .) | quote }}
            {{- end }}
            {{- if .Values.tls.enabled }}
            - --tls-cert=/etc/bloomsmith/tls.crt
            - --tls-key=/etc/bloomsmith/tls.key
            - --tls-ca=/etc/bloomsmith/ca.crt
            {{- else }}
            - --allow-plaintext
            {{- end }}
            {{- if .Values.auth.enabled }}
            {{- range $roles }}
            - --{{ . }}-token-file=/etc/bloomsmith/{{ . }}-token
            {{- end }}
            {{- else }}
            - --allow-anonymous
            {{- end }}
          env:
            # With these, `kubectl exec POD -- bloomsmith COMMAND` calls that pod.
            {{- include "bloomsmith.clientEnv" (list . $self "admin") | nindent 12 }}
            {{- range .Values.server.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: admin, containerPort: 9090}
          # Has it loaded its filters?
          startupProbe:
            grpc: {port: 9090, service: started}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: {{ div .Values.server.startupSeconds 2 }}
          # Is it a member that reaches a majority?
          readinessProbe:
            grpc: {port: 9090}
            # Lets DNS learn of a restarted replica before a rollout stops the next one. Before
            # Kubernetes 1.34, minReadySeconds would not hold back a Parallel StatefulSet.
            initialDelaySeconds: 10
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          # Is it stuck? A restart would not bring back a majority, so that is not asked.
          livenessProbe:
            grpc: {port: 9090, service: alive}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # It serves on until every node has stopped sending it new connections.
            preStop:
              sleep: {seconds: 5}
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/bloomsmith}
            - {name: credentials, mountPath: /etc/bloomsmith, readOnly: true}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
        {{- range .Values.extraContainers }}
        - {{ toJson . }}
        {{- end }}
      volumes:
        - {{ include "bloomsmith.credentials" (dict "root" . "tls" (list "tls.crt" "tls.key" "ca.crt") "roles" $roles "optional" false) | indent 10 | trim }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
  # This can never change, so it names no version.
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
        {{- range $field, $value := pick .Values.storage "labels" "annotations" }}
        {{- with $value }}
        {{ $field }}: {{ toJson . }}
        {{- end }}
        {{- end }}
      spec:
        {{- include "bloomsmith.claimSpec" .Values.storage | nindent 8 }}
{{- end }}
{{- end }}

{{- range $shard := until (include "bloomsmith.shardCount" . | int) }}
---
{{ include "bloomsmith.statefulSet" (list $ $shard) }}
{{- end }}
