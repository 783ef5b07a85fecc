{{- /* All in one file, since they must agree on a newly generated authority. */ -}}

{{- /* Takes (list $ name type data). */ -}}
{{- define "bloomsmith.secret" }}
---
# Generated. `helm upgrade` keeps it, but each `helm template` makes a NEW one. To apply rendered
# manifests, set auth.existingSecrets, and tls.existingSecret or tls.certManager.issuerRef.
apiVersion: v1
kind: Secret
metadata:
  {{- include "bloomsmith.metadata" (slice . 0 2) | nindent 2 }}
  annotations:
    # Like the volumes, it outlives the release, so clients still work after a reinstall.
    helm.sh/resource-policy: keep
type: {{ index . 2 }}
data:
  {{- index . 3 | toYaml | nindent 2 }}
{{- end }}

{{- $forClients := dict }}
{{- if and .Values.tls.enabled (not .Values.tls.existingSecret) (not .Values.tls.certManager.issuerRef) }}
  {{- $name := include "bloomsmith.name" . }}
  {{- $days := 3650 }}

  {{- $authority := (lookup "v1" "Secret" .Release.Namespace (print $name "-ca")).data }}
  {{- if not $authority }}
    {{- $new := genCA (print $name "-ca") $days }}
    {{- $authority = dict "tls.crt" (b64enc $new.Cert) "tls.key" (b64enc $new.Key) }}
  {{- end }}
  {{- $root := get $authority "tls.crt" }}
  {{- $forClients = dict "ca.crt" $root }}
  {{- include "bloomsmith.secret" (list . (print $name "-ca") "kubernetes.io/tls" $authority) }}

  {{- /* New names get a new certificate from the same authority, which clients already trust. */}}
  {{- $names := include "bloomsmith.dnsNames" . }}
  {{- $tls := (lookup "v1" "Secret" .Release.Namespace (include "bloomsmith.tlsSecret" .)).data | default dict }}
  {{- if or (ne (get $tls "names") (b64enc $names)) (ne (get $tls "ca.crt") $root) }}
    {{- $new := genSignedCert $name (list "127.0.0.1" "::1") (fromJsonArray $names) $days (buildCustomCert $root (get $authority "tls.key")) }}
    {{- $tls = dict "tls.crt" (b64enc $new.Cert) "tls.key" (b64enc $new.Key) "ca.crt" $root "names" (b64enc $names) }}
  {{- end }}
  {{- include "bloomsmith.secret" (list . (include "bloomsmith.tlsSecret" .) "kubernetes.io/tls" $tls) }}
{{- end }}

{{- /* One for each role, so that a client's Secret has all that it needs and nothing more. */}}
{{- range $role := list "read" "write" "admin" "replica" }}
  {{- if and $.Values.auth.enabled (not (get $.Values.auth.existingSecrets $role)) }}
    {{- $name := include "bloomsmith.tokenSecret" (list $ $role) }}
    {{- $stored := (lookup "v1" "Secret" $.Release.Namespace $name).data | default dict }}
    {{- $data := merge (dict) $forClients }}
    {{- $_ := set $data "token" (get $stored "token" | default (randAlphaNum 40 | b64enc)) }}
    {{- include "bloomsmith.secret" (list $ $name "Opaque" $data) }}
  {{- end }}
{{- end }}
