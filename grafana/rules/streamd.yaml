groups:
  - name: streamd-recording
    rules:
      - record: camera_zone:streamd_collectiveness:mean5m
        expr: |
          sum by (camera, zone) (rate(streamd_frame_collectiveness_sum[5m]))
            / (sum by (camera, zone) (rate(streamd_frame_collectiveness_count[5m])) > 0)
      - record: camera:streamd_frames_dropped:ratio_rate5m
        expr: |
          sum by (camera) (rate(streamd_frames_total{outcome="dropped"}[5m]))
            / (sum by (camera) (rate(streamd_frames_total[5m])) > 0)
      - record: camera_line_direction:streamd_line_crossings:per_minute5m
        expr: 60 * sum by (camera, line, direction) (rate(streamd_line_crossings_total[5m]))

  - name: streamd-alerts
    rules:
      - alert: StreamdDown
        expr: up{job=~".*streamd.*"} == 0 or absent(up{job=~".*streamd.*"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A streamd daemon does not answer, so its cameras are not monitored."
      - alert: StreamdCameraDown
        expr: streamd_camera_up == 0 unless streamd_camera_suspended == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Camera {{ $labels.camera }} sends no video."
      - alert: StreamdCameraBlind
        expr: avg_over_time(streamd_status{zone="all", status="unreliable"}[2m]) > 0.8
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Camera {{ $labels.camera }} is connected, but its video cannot be measured."
      - alert: StreamdUnrecognizedMotion
        expr: avg_over_time(streamd_unrecognized_motion[10m]) > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Camera {{ $labels.camera }}, zone {{ $labels.zone }}, shows crowd-like motion in which no people are recognized."
      - alert: StreamdCountingFailing
        expr: increase(streamd_head_counts_total{outcome!="completed"}[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Head counts are not completing, so people and density may not be measured."
      - alert: StreamdClockStepped
        expr: increase(streamd_clock_steps_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The system clock stepped {{ $labels.direction }}. Records from before the step keep the old clock's times."
      - alert: StreamdWorkerCrashed
        expr: increase(streamd_worker_crashes_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A worker process crashed, which interrupted its cameras. The log names them."
      - alert: StreamdFallingBehind
        expr: camera:streamd_frames_dropped:ratio_rate5m > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Camera {{ $labels.camera }} drops {{ $value | humanizePercentage }} of its frames."
      - alert: StreamdDeliveryStuck
        expr: streamd_delivery_oldest_age_seconds > 120
        labels: {severity: critical}
        annotations:
          summary: "Notifications to {{ $labels.receiver }} have waited {{ $value | humanizeDuration }}."
      - alert: StreamdDiskLow
        expr: streamd_disk_free_bytes < 1e9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The data directory's disk has {{ $value | humanize }}B left."
      - alert: StreamdStoreFailing
        expr: streamd_store_writable == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "streamd cannot write its data directory. It still measures and alerts."
      - alert: StreamdConfigRefused
        expr: streamd_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "streamd refused its changed config and runs the old one. Its log says why."
      # The counters catch an event that began and ended between two scrapes.
      - alert: StreamdCrowdEvent
        expr: |
          max by (camera, zone, kind) (
            streamd_open_events{kind!~"camera_.*", severity!="routine"} > 0
            or increase(streamd_events_total{kind!~"camera_.*"}[2m])
              > increase(streamd_routine_events_total[2m])
          )
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.kind }} on camera {{ $labels.camera }}, zone {{ $labels.zone }}."
