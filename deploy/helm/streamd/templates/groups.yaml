{{- range $group, $_ := include "streamd.groups" . | fromJson }}
{{- $name := printf "%s-%s" (include "streamd.name" $) $group }}
{{- $own := mergeOverwrite (deepCopy $.Values.defaults) (get $.Values.groups $group | default dict) }}
{{- $labels := printf "%s\napp.kubernetes.io/component: %q" (include "streamd.labels" $) $group }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector: {{- $labels | nindent 4 }}
  ports:
    - {name: http, port: 8700, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  serviceName: {{ $name }}
  replicas: 1
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        # Cameras, receivers and retention reload in place. Any other change needs a restart.
        checksum/restart: {{ list (omit $.Values.config "cameras" "notify" "retention" "quiet_hours" "heartbeat") $.Values.ingress.host $.Values.ingress.tlsSecret | toJson | sha256sum }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson $.Values.image.pullSecrets }}
      nodeSelector: {{ toJson $own.nodeSelector }}
      tolerations: {{ toJson $own.tolerations }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: streamd
          image: {{ printf "%s:%s" $.Values.image.repository ($.Values.image.tag | default $.Chart.AppVersion | toString) | quote }}
          args: [run, --config, /etc/streamd/streamd.yaml, --group, {{ quote $group }}]
          env:
            # Subdirectories, because the volume's root belongs to root.
            - {name: STREAMD_DATA_DIR, value: /var/lib/streamd/data}
            - {name: NUMBA_CACHE_DIR, value: /var/lib/streamd/cache}
            - {name: CREDENTIALS_DIRECTORY, value: /run/streamd}
            # One worker per requested core: without a CPU limit, the pod sees all of the node's.
            - name: STREAMD_WORKERS
              valueFrom: {resourceFieldRef: {resource: requests.cpu}}
          ports:
            - {name: http, containerPort: 8700}
          # The first start compiles the Numba kernels.
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources: {{ toJson $own.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/streamd}
            - {name: config, mountPath: /etc/streamd, readOnly: true}
            - {name: secrets, mountPath: /run/streamd, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: {{ include "streamd.name" $ }}}
        - name: secrets
          projected:
            defaultMode: 0440
            sources:
              - secret: {name: {{ include "streamd.tokenSecret" $ }}}
              {{- with $.Values.secrets }}
              - secret: {name: {{ quote . }}}
              {{- end }}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $own.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote $own.storage }}}
{{- end }}
