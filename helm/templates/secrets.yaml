{{- /* All in one file, since they must agree on a newly generated authority and tokens. */ -}}

{{- /* Takes (dict "root" $ "name" name "type" type "data" data), and "namespace" for a copy. */ -}}
{{- define "bloomsmith.secret" }}
{{- $ := .root }}
{{- $metadata := include "bloomsmith.metadata" (list $ .name ($.Values.secrets).labels) | fromYaml }}
{{- $annotations := deepCopy (($.Values.secrets).annotations | default dict) }}
{{- if .namespace }}
  {{- $_ := set $metadata "namespace" .namespace }}
{{- else }}
  {{- /* Like the volumes, it outlives the release, so clients still work after a reinstall. */}}
  {{- $_ := set $annotations "helm.sh/resource-policy" "keep" }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- set $metadata "annotations" $annotations | toYaml | nindent 2 }}
{{- /* Even an empty list shows that Helm can see the cluster. */}}
{{- if lookup "v1" "Service" $.Release.Namespace "" }}
type: {{ .type }}
{{- else }}
# Each `helm template` makes NEW credentials, which would lock out every client. With these two
# fields, Kubernetes refuses to apply them over any that exist. To apply more than once, set
# auth.existingSecrets, and tls.existingSecret or tls.certManager.issuerRef.
type: bloomsmith/apply-only-once
immutable: true
{{- end }}
data:
  {{- toYaml .data | nindent 2 }}
{{- end }}

{{- $name := include "bloomsmith.name" . }}
{{- $tlsSecret := include "bloomsmith.tlsSecret" . }}
{{- /* What every client's Secret has besides its token. */}}
{{- $trust := dict }}
{{- if not .Values.tls.enabled }}
{{- else if or .Values.tls.existingSecret .Values.tls.certManager.issuerRef }}
  {{- with include "bloomsmith.suppliedAuthority" . }}
    {{- $trust = dict "ca.crt" . }}
  {{- else }}
    {{- $own := .Values.auth.existingSecrets }}
    {{- if or (.Values.secrets).copies (and .Values.auth.enabled (not (and $own.read $own.write $own.admin))) }}
      {{- $why := empty .Values.tls.existingSecret | ternary "cert-manager's issuer has not filled in, or Helm cannot read," "Helm cannot read" }}
      {{- fail (printf "the clients' Secrets need ca.crt, and %s that key of the Secret %s. Set tls.ca to the authority's certificate, as with --set-file tls.ca=ca.crt" $why $tlsSecret) }}
    {{- end }}
  {{- end }}
{{- else }}
  {{- $days := 3650 }}
  {{- $authority := (lookup "v1" "Secret" .Release.Namespace (print $name "-ca")).data }}
  {{- if not $authority }}
    {{- $new := genCA (print $name "-ca") $days }}
    {{- $authority = dict "tls.crt" (b64enc $new.Cert) "tls.key" (b64enc $new.Key) }}
  {{- end }}
  {{- $root := get $authority "tls.crt" }}
  {{- $trust = dict "ca.crt" $root }}
  {{- include "bloomsmith.secret" (dict "root" . "name" (print $name "-ca") "type" "kubernetes.io/tls" "data" $authority) }}

  {{- /* New names get a new certificate from the same authority, which clients already trust. */}}
  {{- $names := include "bloomsmith.dnsNames" . }}
  {{- $tls := (lookup "v1" "Secret" .Release.Namespace $tlsSecret).data | default dict }}
  {{- if or (ne (get $tls "names") (b64enc $names)) (ne (get $tls "ca.crt") $root) }}
    {{- $new := genSignedCert $name (list "127.0.0.1" "::1") (fromJsonArray $names) $days (buildCustomCert $root (get $authority "tls.key")) }}
    {{- $tls = dict "tls.crt" (b64enc $new.Cert) "tls.key" (b64enc $new.Key) "ca.crt" $root "names" (b64enc $names) }}
  {{- end }}
  {{- include "bloomsmith.secret" (dict "root" . "name" $tlsSecret "type" "kubernetes.io/tls" "data" $tls) }}
{{- end }}

{{- /* One for each role, so that a client's Secret has all that it needs and nothing more. */}}
{{- $tokens := dict }}
{{- range $role := .Values.auth.enabled | ternary (list "read" "write" "admin" "replica") list }}
  {{- $secret := include "bloomsmith.tokenSecret" (list $ $role) }}
  {{- $token := lookup "v1" "Secret" $.Release.Namespace $secret | dig "data" "token" "" }}
  {{- if not (get $.Values.auth.existingSecrets $role) }}
    {{- $token = $token | default (randAlphaNum 40 | b64enc) }}
    {{- include "bloomsmith.secret" (dict "root" $ "name" $secret "type" "Opaque" "data" (merge (dict "token" $token) $trust)) }}
  {{- end }}
  {{- $_ := set $tokens $role $token }}
{{- end }}

{{- range (.Values.secrets).copies }}
  {{- $data := deepCopy $trust }}
  {{- if $.Values.auth.enabled }}
    {{- $missing := printf "secrets.copies: Helm cannot read the token of the Secret %s" (include "bloomsmith.tokenSecret" (list $ .role)) }}
    {{- $_ := set $data "token" (get $tokens .role | required $missing) }}
  {{- end }}
  {{- include "bloomsmith.secret" (dict "root" $ "namespace" .namespace "name" (.name | default (print $name "-" .role)) "type" "Opaque" "data" $data) }}
{{- end }}
