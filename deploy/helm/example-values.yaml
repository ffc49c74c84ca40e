# Two groups of simulated cameras:
#   helm install site deploy/helm/streamd -f deploy/helm/example-values.yaml
config:
  cameras:
    north-gate: {source: "sim://flow", group: north}
    north-hall: {source: "sim://milling", group: north}
    south-gate: {source: "sim://crossing", group: south}
groups:
  south:
    storage: 50Gi
ingress:
  host: streamd.example
  tlsSecret: streamd-tls
monitoring:
  enabled: true
