{{- $added := dict "cookie_key" "${COOKIE_KEY}" "tokens" (dict "admin" "${ADMIN_TOKEN}" "viewer" "${VIEWER_TOKEN}" "metrics" "${METRICS_TOKEN}") }}
{{- with .Values.ingress.host }}
{{- $_ := set $added "public_url" (printf "%s://%s" (empty $.Values.ingress.tlsSecret | ternary "http" "https") .) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "streamd.name" . }}
  labels: {{- include "streamd.labels" . | nindent 4 }}
data:
  streamd.yaml: |
    {{- merge (deepCopy .Values.config) $added | toYaml | nindent 4 }}
