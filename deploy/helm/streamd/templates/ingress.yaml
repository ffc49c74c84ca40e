{{- $name := include "streamd.name" . }}
# Any daemon can serve the page and the login.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "streamd.labels" . | nindent 4 }}
spec:
  selector: {{- include "streamd.labels" . | nindent 4 }}
  ports:
    - {name: http, port: 8700, targetPort: http}
{{- if .Values.ingress.host }}
{{- $routes := dict "/" $name }}
{{- range $group, $cameras := include "streamd.groups" . | fromJson }}
{{- $service := printf "%s-%s" $name $group }}
{{- $_ := set $routes (printf "/api/groups/%s/" $group) $service }}
{{- range $cameras }}
{{- $_ := set $routes (printf "/api/cameras/%s/" .) $service }}
{{- end }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $name }}
  labels: {{- include "streamd.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .Values.ingress.tlsSecret }}
  tls:
    - hosts: [{{ quote $.Values.ingress.host }}]
      secretName: {{ quote . }}
  {{- end }}
  rules:
    - host: {{ quote .Values.ingress.host }}
      http:
        paths:
          {{- range $path, $service := $routes }}
          - path: {{ $path }}
            pathType: Prefix
            backend:
              service: {name: {{ $service }}, port: {name: http}}
          {{- end }}
{{- end }}
