apiVersion: 1
providers:
  - name: streamd
    folder: streamd
    type: file
    options:
      path: /etc/grafana/dashboards/streamd
