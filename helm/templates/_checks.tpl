{{/* A hash of all that an upgrade can change, except the number of replicas. */}}
{{- define "bloomsmith.settings" -}}
{{- $values := omit .Values "replicas" -}}
{{- /* One shard is the same as no such value, which is what an older release has. */ -}}
{{- if not (include "bloomsmith.isSharded" .) }}{{ $values = omit $values "shards" }}{{ end -}}
{{ list .Chart.Version $values | toJson | sha256sum }}
{{- end }}

{{/* Adds up text such as "1h 30m". Takes (list text units), and gives nothing for an unknown unit. */}}
{{- define "bloomsmith.amount" -}}
{{- $units := last . -}}
{{- $sum := 0.0 -}}
{{- $known := true -}}
{{- range regexFindAll `[0-9.]+ *[^0-9. ]*` (first .) -1 -}}
  {{- $unit := regexFind `[^0-9. ]+` . -}}
  {{- $known = and $known (hasKey $units $unit) -}}
  {{- $sum = addf $sum (mulf (regexFind `[0-9.]+` .) (get $units $unit)) -}}
{{- end -}}
{{- if $known }}{{ $sum }}{{ end -}}
{{- end }}

{{/* The bytes of a Kubernetes quantity, which the API may spell in another way than the values. */}}
{{- define "bloomsmith.bytes" -}}
{{- $units := dict "" 1 "m" 1e-3 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 0x1p10 "Mi" 0x1p20 "Gi" 0x1p30 "Ti" 0x1p40 -}}
{{ include "bloomsmith.amount" (list . $units) }}
{{- end }}

{{/* The milliseconds of a duration as `bloomsmith create` reads it. */}}
{{- define "bloomsmith.milliseconds" -}}
{{- $units := dict -}}
{{- range $names, $length := dict
  "ns nsec nanos" 1e-6 "us µs usec" 1e-3 "ms msec millis" 1 "s sec secs second seconds" 1e3
  "m min mins minute minutes" 60e3 "h hr hrs hour hours" 3600e3 "d day days" 86400e3
  "w wk wks week weeks" 604800e3 "month months" 2630016e3 "y yr yrs year years" 31557600e3
-}}
  {{- range splitList " " $names }}{{ $_ := set $units . $length }}{{ end -}}
{{- end -}}
{{ include "bloomsmith.amount" (list . $units) }}
{{- end }}

{{/* The number in text such as 1_000, 1e6 or 1.5M. Empty if `bloomsmith create` would not take it. */}}
{{- define "bloomsmith.count" -}}
{{- $text := include "bloomsmith.literal" . | lower | replace "_" "" -}}
{{- $text = $text | replace "k" "e3" | replace "m" "e6" | replace "g" "e9" | replace "t" "e12" -}}
{{- $decimals := regexFind `\.[0-9]*` $text | trimPrefix "." | len -}}
{{- $exponent := regexFind `e.*` $text | trimPrefix "e" | atoi -}}
{{- if and (regexMatch `^[0-9.]+(e\+?[0-9]+)?$` $text) (le $decimals $exponent) (ge (float64 $text) 1.0) (le (float64 $text) 0x1p64) -}}
{{ float64 $text }}
{{- end -}}
{{- end }}

{{/* The bits that Guava gives each key at a rate: -log2(rate) / ln(2). */}}
{{- define "bloomsmith.guavaBitsPerKey" -}}
{{- /* Helm has no logarithm. Doubling finds its whole part, and each squaring one more binary digit. */ -}}
{{- $rest := . -}}
{{- $log := 0.0 -}}
{{- $digit := 1.0 -}}
{{- range until 100 -}}
  {{- if ge $rest 0.5 -}}
    {{- $rest = mulf $rest $rest -}}
    {{- $digit = mulf $digit 0.5 -}}
  {{- end -}}
  {{- if lt $rest 0.5 -}}
    {{- $rest = mulf $rest 2 -}}
    {{- $log = addf $log $digit -}}
  {{- end -}}
{{- end -}}
{{ mulf $log 1.4426950408889634 }}
{{- end }}

{{/* "true" if the server takes this as one of the comma-separated parts of BLOOMSMITH_LOG. */}}
{{- define "bloomsmith.isLogDirective" -}}
{{- $target := `[\w:-][^=\[\s]*` -}}
{{- $span := `\[[^\]{]*(\{[^}]+\})?\]` -}}
{{- $level := `(?i:off|error|warn|info|debug|trace|[0-5])` -}}
{{- /* A field's value is a regular expression. With the `|`, any that compiles matches. */ -}}
{{- $value := regexFind `\{[^}]*` . | regexFind `=[^=]*` | trimPrefix "=" -}}
{{- $isMisspeltLevel := and (regexMatch `^\pL+$` .) (not (regexMatch (printf `^(%s|bloomsmith|openraft)$` $level) .)) -}}
{{- if and (not $isMisspeltLevel) (regexMatch (printf `^(%s|(%s)?%s)(=%s?)?$` $target $target $span $level) .) (regexMatch (print "|" $value) "") -}}
true
{{- end -}}
{{- end }}

{{/* Why a declared policy or a template's bounds would be refused, beyond what the schema finds. */}}
{{- define "bloomsmith.policyMistake" -}}
{{- $mistake := "" -}}
{{- range $field, $time := pick . "ttl" "idleTtl" -}}
  {{- $length := include "bloomsmith.milliseconds" $time | float64 -}}
  {{- if and (ne $time "none") (or (lt $length 1e3) (gt $length (mulf 36525 86400e3))) -}}
    {{- $mistake = print $field " must be from 1 second to 100 years, such as 90s, 24h or 7d" -}}
  {{- end -}}
{{- end -}}
{{- if and (hasKey . "maxFilters") (not (include "bloomsmith.count" .maxFilters)) -}}
  {{- $mistake = "maxFilters must be a whole number from 1 up, such as 5000 or 5k" -}}
{{- end -}}
{{ $mistake }}
{{- end }}

{{/* The same for the spec of a declared filter or template. */}}
{{- define "bloomsmith.specMistake" -}}
{{- $guava := hasPrefix "guava" (.scheme | default "native") -}}
{{- $raw := hasKey . "bits" -}}
{{- $count := include "bloomsmith.count" ($raw | ternary .bits .capacity) -}}
{{- $seed := include "bloomsmith.literal" (.seed | default 0) -}}
{{- $rate := hasKey . "fpRate" | ternary .fpRate 0.01 | float64 -}}
{{- $window := include "bloomsmith.milliseconds" (.window | default "1s") | float64 -}}
{{- $keyType := has .funnel (list "int" "long") | ternary "int64" "bytes" -}}
{{- if or (and $raw (or (hasKey . "capacity") (hasKey . "fpRate"))) (and .hashes (not $raw)) -}}
give either capacity and fpRate, or bits and hashes
{{- else if not $count -}}
{{ $raw | ternary "bits" "capacity" }} must be a whole number from 1 up, such as 1000000, 1e6 or 1M
{{- else if not (and (ge $rate 1e-15) (lt $rate 1.0)) -}}
fpRate must be a number from 1e-15 to below 1
{{- else if or (not (regexMatch `^[0-9]{1,20}$` $seed)) (gt (printf "%020s" $seed) "18446744073709551615") -}}
seed must be a whole number below 2^64
{{- else if or (lt $window 1e3) (gt $window (mulf 3653 86400e3)) (ne $window (floor $window)) -}}
window must be whole milliseconds from 1 second to 10 years, such as 90s, 24h or 7d
{{- else if and (or $guava $raw) (or .window (eq (toString .whenFull) "grow")) -}}
a filter with bits or a Guava scheme cannot grow or have a window
{{- else if ne $guava (hasKey . "funnel") -}}
a Guava scheme needs a funnel, and the native scheme has none
{{- else if and $guava (ne (float64 $seed) 0.0) -}}
a Guava scheme has no seed
{{- else if and $guava .keyType (ne (toString .keyType) $keyType) -}}
the funnel {{ .funnel }} needs keyType {{ $keyType }}
{{- else if and (not $guava) (gt (int .hashes) 64) -}}
hashes may pass 64 only in a Guava scheme
{{- else if $guava -}}
  {{- $bits := $raw | ternary 1 (include "bloomsmith.guavaBitsPerKey" $rate) | mulf $count | floor -}}
  {{- /* Guava counts words of 64 bits in a Java int. */ -}}
  {{- if gt $bits (mulf 2147483647 64) -}}
    it needs {{ printf "%.0f" $bits }} bits, and Guava holds at most 2^37 - 64. Make it smaller, or use the native scheme
  {{- end -}}
{{- end -}}
{{- end }}

{{/* Of an address. Empty unless it has. */}}
{{- define "bloomsmith.hasPortOverLimit" -}}
{{ if gt (regexFind `:[0-9]+$` . | trimPrefix ":" | atoi) 65535 }}yes{{ end }}
{{- end }}
