{{- /* Renders nothing. What is refused here is refused before any hook runs or any object changes. */ -}}
{{- $name := include "bloomsmith.name" . }}
{{- $restore := (.Values.restore).from }}

{{- range $kind, $key := dict "filter" "name" "template" "prefix" }}
  {{- $declared := dict }}
  {{- range $fields := get $.Values (print $kind "s") | default list }}
    {{- $id := get $fields $key }}
    {{- with include "bloomsmith.specMistake" $fields | default (include "bloomsmith.policyMistake" $fields) }}
      {{- fail (printf "%s %q: %s" $kind $id .) }}
    {{- end }}
    {{- if ne (get $declared $id | default $fields | toJson) (toJson $fields) }}
      {{- fail (printf "%s %q is declared twice, with different fields" $kind $id) }}
    {{- end }}
    {{- $_ := set $declared $id $fields }}
  {{- end }}
{{- end }}

{{- range .Values.templates }}
  {{- if hasSuffix "*" .prefix }}
    {{- fail (printf "template %q: a prefix is not a pattern, so leave out the * at its end" .prefix) }}
  {{- end }}
{{- end }}

{{- if and (.Values.auth.existingSecrets).scoped (not .Values.auth.enabled) }}
  {{- fail "auth.existingSecrets.scoped needs auth.enabled, without which every caller may use every filter" }}
{{- end }}

{{- $followed := dict }}
{{- range $follower := .Values.followers }}
  {{- $source := .from | default .name }}
  {{- $id := include "bloomsmith.followerId" . }}
  {{- if hasKey $followed $id }}
    {{- fail (printf "follower %q is declared twice, with different fields" .name) }}
  {{- end }}
  {{- $_ := set $followed $id true }}
  {{- if and (eq $source .name) (not .peer) }}
    {{- fail (printf "follower %q would follow itself: give it a peer" .name) }}
  {{- end }}
  {{- range splitList "," (.peer | default "") }}
    {{- if include "bloomsmith.hasPortOverLimit" . }}
      {{- fail (printf "follower %q: the port of %q is over 65535" $follower.name .) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- range .Values.server.allowPeers }}
  {{- if include "bloomsmith.hasPortOverLimit" . }}
    {{- fail (printf "server.allowPeers: the port of %q is over 65535" .) }}
  {{- end }}
{{- end }}

{{- range .Values.server.extraEnv }}
  {{- /* Only Kubernetes knows what $(NAME) stands for. */}}
  {{- if and (eq .name "BLOOMSMITH_LOG") .value (not (contains "$(" .value)) }}
    {{- range splitList "," .value | compact }}
      {{- if not (include "bloomsmith.isLogDirective" .) }}
        {{- fail (printf "server.extraEnv: %q in BLOOMSMITH_LOG is not a log filter. Give error, warn, info, debug or trace, or a list with no spaces such as info,bloomsmith=debug" .) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}

{{- if and (or $restore (.Values.backup).enabled) (not (.Values.backup).volume) }}
  {{- fail "the defaults of `backup` are missing. Use --reset-then-reuse-values in place of --reuse-values" }}
{{- end }}

{{- if and $restore (.Values.backup).enabled (eq (trimSuffix "/" $restore) (print .Release.Namespace "/" $name)) }}
  {{- fail "restore.from is where this release's backups go, so a backup of the unfinished restore would become the newest. Set backup.enabled=false until the restore is done" }}
{{- end }}

{{- /* The rest compares an upgrade with what runs, which `helm template` cannot see. */}}
{{- $shards := include "bloomsmith.shardCount" . | int }}
{{- $dropped := include "bloomsmith.shardName" (list . $shards) }}
{{- /* Its claims outlive an uninstall and a rollback. */}}
{{- if or (lookup "apps/v1" "StatefulSet" .Release.Namespace $dropped) (lookup "v1" "PersistentVolumeClaim" .Release.Namespace (printf "data-%s-0" $dropped)) }}
  {{- fail (printf "shards cannot be lowered to %d, and nothing was changed. %s or its claims hold parts of filters, which cannot move to other shards without their keys. For fewer shards, install a new release and add the keys again" $shards $dropped) }}
{{- end }}

{{- range $shard := until $shards }}
{{- with lookup "apps/v1" "StatefulSet" $.Release.Namespace (include "bloomsmith.shardName" (list $ $shard)) }}
  {{- $statefulSet := .metadata.name }}
  {{- $annotations := .metadata.annotations | default dict }}

  {{- /* Members leave before Helm applies anything, so nothing that it then applies may be refused. */}}
  {{- if and (lt (int $.Values.replicas) (int .spec.replicas)) (ne (get $annotations "bloomsmith/settings") (include "bloomsmith.settings" $)) }}
    {{- fail (printf "a scale-down must be an upgrade of its own, and nothing was changed. Upgrade with replicas=%d first, and then change only replicas" (int .spec.replicas)) }}
  {{- end }}

  {{- $claim := first .spec.volumeClaimTemplates }}
  {{- $storage := $.Values.storage }}
  {{- $has := dict "size" (include "bloomsmith.bytes" $claim.spec.resources.requests.storage) "className" $claim.spec.storageClassName "labels" $claim.metadata.labels "annotations" $claim.metadata.annotations }}
  {{- range $field, $wanted := merge (dict "size" (include "bloomsmith.bytes" $storage.size)) (omit $storage "size") }}
    {{- if ne ($wanted | default "" | toJson) (get $has $field | default "" | toJson) }}
      {{- fail (printf "storage.%s cannot change in a StatefulSet, and nothing was changed. Change the claims with kubectl, run `kubectl delete statefulset %s --cascade=orphan`, and upgrade again" $field $statefulSet) }}
    {{- end }}
  {{- end }}

  {{- $restoreJob := get $annotations "bloomsmith/restore-job" }}
  {{- if and $restore (not $restoreJob) }}
    {{- fail "restore.from is for a new release, since it skips filters that exist. To restore into this one, run `bloomsmith restore --merge`" }}
  {{- end }}
  {{- if and $restoreJob (not $restore) }}
    {{- $job := lookup "batch/v1" "Job" $.Release.Namespace $restoreJob }}
    {{- if and $job (not (dig "status" "succeeded" 0 $job)) }}
      {{- fail (printf "the restore has not finished, and without restore.from the declared filters would be created empty. To give it up, run `kubectl delete job %s`" $restoreJob) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
