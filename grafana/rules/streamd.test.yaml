# promtool test rules grafana/rules/streamd.test.yaml
rule_files: [streamd.yaml]
evaluation_interval: 30s
tests:
  - name: the mean of Φ is over all frames, and absent while nothing is measured
    interval: 1m
    input_series:
      - {series: 'streamd_frame_collectiveness_sum{camera="a",zone="all"}', values: 0+750x6 4500x6}
      - {series: 'streamd_frame_collectiveness_count{camera="a",zone="all"}', values: 0+1500x6 9000x6}
    promql_expr_test:
      - expr: camera_zone:streamd_collectiveness:mean5m
        eval_time: 6m
        exp_samples:
          - {labels: 'camera_zone:streamd_collectiveness:mean5m{camera="a",zone="all"}', value: 0.5}
      - {expr: "camera_zone:streamd_collectiveness:mean5m", eval_time: 13m}

  - name: a daemon or camera is down, but not for a blip
    interval: 1m
    input_series:
      - {series: 'up{job="streamd"}', values: 1 1 1 0 0}
      - {series: 'streamd_camera_up{camera="a"}', values: 1 0 1 0 0}
    alert_rule_test:
      - {eval_time: 2m, alertname: StreamdDown}
      - {eval_time: 90s, alertname: StreamdCameraDown}
      - eval_time: 4m
        alertname: StreamdDown
        exp_alerts:
          - exp_labels: {severity: critical, job: streamd}
            exp_annotations: {summary: "A streamd daemon does not answer, so its cameras are not monitored."}
      - eval_time: 4m
        alertname: StreamdCameraDown
        exp_alerts:
          - exp_labels: {severity: warning, camera: a}
            exp_annotations: {summary: Camera a sends no video.}

  - name: blind, and falling behind
    interval: 30s
    input_series:
      - {series: 'streamd_status{camera="a",zone="all",status="unreliable"}', values: 0 1x20}
      - {series: 'streamd_status{camera="b",zone="all",status="unreliable"}', values: 0x18 1 0 0}
      - {series: 'streamd_frames_total{camera="a",outcome="analyzed"}', values: 0+600x21}
      - {series: 'streamd_frames_total{camera="a",outcome="dropped"}', values: 0+150x21}
      - {series: 'streamd_frames_total{camera="b",outcome="analyzed"}', values: 0+745x21}
      - {series: 'streamd_frames_total{camera="b",outcome="dropped"}', values: 0+5x21}
    alert_rule_test:
      - eval_time: 10m
        alertname: StreamdCameraBlind
        exp_alerts:
          - exp_labels: {severity: warning, camera: a, zone: all, status: unreliable}
            exp_annotations: {summary: "Camera a is connected, but its video cannot be measured."}
      - eval_time: 10m
        alertname: StreamdFallingBehind
        exp_alerts:
          - exp_labels: {severity: warning, camera: a}
            exp_annotations: {summary: Camera a drops 20% of its frames.}

  - name: line flow survives a counter reset
    interval: 1m
    input_series:
      - {series: 'streamd_line_crossings_total{camera="a",line="gate",direction="forward"}', values: 0+30x7 30+30x2}
    promql_expr_test:
      - expr: round(camera_line_direction:streamd_line_crossings:per_minute5m)
        eval_time: 10m
        exp_samples:
          - {labels: '{camera="a",line="gate",direction="forward"}', value: 30}

  - name: lasting unrecognized motion and failing counts fire, and a clock step fires for a while
    interval: 1m
    input_series:
      - {series: 'streamd_unrecognized_motion{camera="a",zone="all"}', values: 0x9 1x30}
      - {series: 'streamd_unrecognized_motion{camera="b",zone="all"}', values: 0x24 1x4 0x10}
      - {series: 'streamd_head_counts_total{outcome="completed"}', values: 0+20x40}
      - {series: 'streamd_head_counts_total{outcome="failed"}', values: 0x19 1+20x20}
      - {series: 'streamd_clock_steps_total{direction="backward"}', values: 0x4 1x35}
      - {series: 'streamd_clock_steps_total{direction="forward"}', values: 0x40}
    alert_rule_test:
      - {eval_time: 15m, alertname: StreamdUnrecognizedMotion}
      - eval_time: 30m
        alertname: StreamdUnrecognizedMotion
        exp_alerts:
          - exp_labels: {severity: warning, camera: a, zone: all}
            exp_annotations: {summary: "Camera a, zone all, shows crowd-like motion in which no people are recognized."}
      - {eval_time: 19m, alertname: StreamdCountingFailing}
      - eval_time: 30m
        alertname: StreamdCountingFailing
        exp_alerts:
          - exp_labels: {severity: warning, outcome: failed}
            exp_annotations: {summary: "Head counts are not completing, so people and density may not be measured."}
      - eval_time: 6m
        alertname: StreamdClockStepped
        exp_alerts:
          - exp_labels: {severity: warning, direction: backward}
            exp_annotations: {summary: "The system clock stepped backward. Records from before the step keep the old clock's times."}
      - {eval_time: 25m, alertname: StreamdClockStepped}

  - name: a worker crash
    interval: 1m
    input_series:
      - {series: streamd_worker_crashes_total, values: 0x4 1x25}
    alert_rule_test:
      - eval_time: 6m
        alertname: StreamdWorkerCrashed
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "A worker process crashed, which interrupted its cameras. The log names them."}
      - {eval_time: 25m, alertname: StreamdWorkerCrashed}

  - name: delivery, disk and config
    interval: 1m
    input_series:
      - {series: 'streamd_delivery_oldest_age_seconds{receiver="pager"}', values: 0+60x10}
      - {series: streamd_disk_free_bytes, values: 5e9 5e8x10}
      - {series: streamd_store_writable, values: 1 0x10}
      - {series: streamd_config_last_reload_successful, values: 1 0x10}
    alert_rule_test:
      - {eval_time: 1m, alertname: StreamdDeliveryStuck}
      - {eval_time: 3m, alertname: StreamdDiskLow}
      - eval_time: 3m
        alertname: StreamdDeliveryStuck
        exp_alerts:
          - exp_labels: {severity: critical, receiver: pager}
            exp_annotations: {summary: Notifications to pager have waited 3m 0s.}
      - eval_time: 7m
        alertname: StreamdDiskLow
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The data directory's disk has 500MB left."}
      - eval_time: 3m
        alertname: StreamdStoreFailing
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: streamd cannot write its data directory. It still measures and alerts.}
      - eval_time: 7m
        alertname: StreamdConfigRefused
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: streamd refused its changed config and runs the old one. Its log says why.}

  - name: a brief surge and a lasting jam fire; routine changes do not
    interval: 30s
    input_series:
      - {series: 'streamd_events_total{camera="a",zone="all",kind="surge"}', values: 0 0 1x20}
      - {series: 'streamd_routine_events_total{camera="a",zone="all",kind="surge"}', values: 0x22}
      - {series: 'streamd_events_total{camera="a",zone="all",kind="ordering"}', values: 0 0 1x20}
      - {series: 'streamd_routine_events_total{camera="a",zone="all",kind="ordering"}', values: 0 0 1x20}
      - series: 'streamd_open_events{camera="a",zone="all",kind="ordering",severity="routine",state="open"}'
        values: _ _ 1x20
      - series: 'streamd_open_events{camera="b",zone="all",kind="stall",severity="critical",state="unknown"}'
        values: _x10 1x12
    alert_rule_test:
      - {eval_time: 30s, alertname: StreamdCrowdEvent}
      - eval_time: 90s
        alertname: StreamdCrowdEvent
        exp_alerts:
          - exp_labels: {severity: critical, camera: a, zone: all, kind: surge}
            exp_annotations: {summary: "surge on camera a, zone all."}
      - eval_time: 10m
        alertname: StreamdCrowdEvent
        exp_alerts:
          - exp_labels: {severity: critical, camera: b, zone: all, kind: stall}
            exp_annotations: {summary: "stall on camera b, zone all."}
