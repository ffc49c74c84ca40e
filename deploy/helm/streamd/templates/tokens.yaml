{{- if not .Values.tokenSecret }}
{{- $name := include "streamd.tokenSecret" . }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "streamd.labels" . | nindent 4 }}
data:
  {{- range list "ADMIN_TOKEN" "VIEWER_TOKEN" "METRICS_TOKEN" "COOKIE_KEY" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 40 | b64enc) | quote }}
  {{- end }}
{{- end }}
