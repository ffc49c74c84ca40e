image:
  repository: streamd  # build deploy/Dockerfile and push it where the cluster can pull it
  tag: ""              # the chart's appVersion
  pullSecrets: []

# streamd's own config, shared by all daemons. Each `group` gets a StatefulSet and a volume.
# The chart adds the tokens, and public_url when there is an Ingress.
config:
  cameras: {}
  #   gate-a:
  #     source: rtsp://camera.example/stream1
  #     username: viewer
  #     password: ${GATE_A_PASSWORD}
  #     group: north
  webrtc:
    enabled: false  # browsers cannot reach a pod's UDP ports without a TURN server

# A Secret of yours. Each of its keys supplies the value of ${KEY} in the config.
secrets: ""

# A Secret with ADMIN_TOKEN, VIEWER_TOKEN, METRICS_TOKEN and COOKIE_KEY. Unset, the chart makes one
# and keeps it over upgrades; tools that render without a cluster, such as Argo CD, need this set.
tokenSecret: ""

# For every group, unless `groups` says otherwise. See docs/sizing.md.
# A daemon starts one worker process for each core that it requests.
defaults:
  resources:
    requests: {cpu: "2", memory: 1Gi}
    limits: {memory: 2Gi}
  storage: 25Gi  # above retention.max_disk_gb, which is 20
  storageClass: ""
  nodeSelector: {}
  tolerations: []
groups: {}
#   north:
#     storage: 100Gi

ingress:
  host: ""  # no Ingress without one
  className: ""
  tlsSecret: ""
  annotations: {}

# ServiceMonitor and PrometheusRule; these need the Prometheus Operator.
monitoring:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboards:
  enabled: true
  labels: {grafana_dashboard: "1"}
