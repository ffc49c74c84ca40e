{{- $name := include "streamd.name" . }}
{{- if .Values.monitoring.enabled }}
{{- $labels := merge (include "streamd.labels" . | fromYaml) .Values.monitoring.labels }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{- include "streamd.labels" . | nindent 6 }}
    # The groups' Services only, or each daemon would be scraped twice.
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: Exists}
  endpoints:
    - port: http
      interval: 15s
      authorization:
        credentials: {name: {{ include "streamd.tokenSecret" . }}, key: METRICS_TOKEN}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{ toJson $labels }}
spec:
  {{- $rules := .Files.Get "rules.yaml" | fromYaml }}
  {{- $missing := list }}
  {{- /* A group with no pod has no target, and so no `up` series that could be 0. */}}
  {{- range $group, $_ := include "streamd.groups" . | fromJson }}
  {{- $missing = append $missing (dict
    "alert" "StreamdGroupMissing"
    "expr" (printf "absent(up{job=\"%s-%s\",namespace=%q})" $name $group $.Release.Namespace)
    "for" "1m"
    "labels" (dict "severity" "critical")
    "annotations" (dict "summary" (printf "Camera group %s has no daemon." $group))) }}
  {{- end }}
  groups: {{- append $rules.groups (dict "name" "streamd-groups" "rules" $missing) | toYaml | nindent 4 }}
{{- end }}
{{- if .Values.dashboards.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboards
  labels: {{ merge (include "streamd.labels" . | fromYaml) .Values.dashboards.labels | toJson }}
data:
  {{- range $path, $content := .Files.Glob "dashboards/*.json" }}
  streamd-{{ base $path }}: {{ toString $content | toJson }}
  {{- end }}
{{- end }}
