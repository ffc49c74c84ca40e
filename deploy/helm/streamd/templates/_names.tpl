{{- define "streamd.name" -}}
{{- $name := contains "streamd" .Release.Name | ternary .Release.Name (printf "%s-streamd" .Release.Name) -}}
{{- $name | trunc 28 | trimSuffix "-" -}}
{{- end -}}

{{- define "streamd.labels" -}}
app.kubernetes.io/name: streamd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "streamd.tokenSecret" -}}
{{- .Values.tokenSecret | default (printf "%s-tokens" (include "streamd.name" .)) -}}
{{- end -}}

{{/* Camera names by group, as JSON. */}}
{{- define "streamd.groups" -}}
{{- $groups := dict -}}
{{- range $name, $camera := .Values.config.cameras -}}
  {{- $group := $camera.group | default "default" | toString -}}
  {{- if not (regexMatch "^[a-z0-9]([a-z0-9-]{0,21}[a-z0-9])?$" $group) -}}
    {{- fail (printf "group %q names a StatefulSet: use up to 23 small letters, digits and hyphens" $group) -}}
  {{- end -}}
  {{- if not (regexMatch "^[A-Za-z0-9_-]+$" $name) -}}
    {{- fail (printf "camera %q names an Ingress path: use letters, digits, - and _" $name) -}}
  {{- end -}}
  {{- $_ := set $groups $group (append (get $groups $group | default list) $name) -}}
{{- end -}}
{{- range $group, $_ := .Values.groups -}}
  {{- if not (hasKey $groups $group) -}}
    {{- fail (printf "groups.%s: no camera in config.cameras has that group" $group) -}}
  {{- end -}}
{{- end -}}
{{- toJson $groups -}}
{{- end -}}
