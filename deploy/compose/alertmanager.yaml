route:
  receiver: operators
  group_by: [alertname, camera]
  group_wait: 0s  # the default would hold a surge back for 30 s
  group_interval: 10s
receivers:
  - name: operators  # add email_configs, slack_configs or the like
