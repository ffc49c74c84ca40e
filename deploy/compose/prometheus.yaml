global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [rules/streamd.yaml]
alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]
scrape_configs:
  - job_name: streamd
    authorization:
      credentials_file: /run/secrets/metrics-token
    static_configs:
      - targets: [streamd:8700]
