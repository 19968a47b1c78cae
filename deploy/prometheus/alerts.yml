# Prometheus rules for iggy-gateway. The first group needs a scrape of /lag/metrics, and the second one of /metrics.
groups:
  - name: iggy-lag
    rules:
      - alert: IggyConsumerBehind
        expr: iggy_gateway_lag_seconds > 300
        for: 5m
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} of {{ $labels.stream }}/{{ $labels.topic }} is {{ $value | humanizeDuration }} behind"
      - alert: IggyDeadLetters
        expr: iggy_gateway_lag_dead_messages > 0
        annotations:
          summary: "queue {{ $labels.name }} of {{ $labels.stream }}/{{ $labels.topic }} has {{ $value }} dead letters"
      - alert: IggyMessagesDropped
        expr: delta(iggy_gateway_lag_dropped_messages[1h]) > 0
        annotations:
          summary: "retention has deleted messages that queue {{ $labels.name }} of {{ $labels.stream }}/{{ $labels.topic }} had not finished"
      - alert: IggyLagFailed
        expr: iggy_gateway_lag_failed > 0
        for: 5m
        annotations:
          summary: "the lag of {{ $labels.kind }} {{ $labels.name }} of {{ $labels.stream }}/{{ $labels.topic }} cannot be measured; GET /lag says why"
      - alert: IggyLagUnknown
        expr: up{job="iggy-lag"} == 0
        for: 5m
        annotations:
          summary: the lag cannot be read, so the other alerts are blind

  - name: iggy-gateway
    rules:
      - alert: IggyGatewayDown
        expr: up{job="iggy-gateway"} == 0
        for: 5m
        annotations:
          summary: "{{ $labels.instance }} does not answer"
      - alert: IggyGatewayLogDropped
        expr: increase(iggy_gateway_log_dropped_total[10m]) > 0
        annotations:
          summary: "{{ $labels.instance }} has dropped log lines, which may include audit lines, because its output was blocked"
      - alert: IggyGatewayFailing
        expr: sum by (instance) (rate(http_server_request_duration_seconds_count{job="iggy-gateway", http_response_status_code=~"50[0234]"}[5m])) > 0
        for: 10m
        annotations:
          summary: "{{ $labels.instance }} keeps answering with server errors"
      - alert: IggySocketFramesFailing
        expr: sum by (instance) (rate(iggy_gateway_socket_frames_total{iggy_gateway_problem=~"backend_.+|outcome_unknown|partially_stored|overloaded|internal_error"}[5m])) > 0
        for: 10m
        annotations:
          summary: "{{ $labels.instance }} keeps answering the frames of sockets with server errors"
      - alert: IggyPushStalled
        expr: iggy_gateway_push_stalled > 0
        for: 10m
        annotations:
          summary: a push subscription is slowed or failing; GET /push says why
      - alert: IggyScheduleFailing
        expr: sum(iggy_gateway_schedules_failing) > 0
        for: 5m
        annotations:
          summary: a schedule cannot store its messages; the gateway's log says why
      - alert: IggyGatewayConfigBroken
        expr: iggy_gateway_config_broken > 0
        for: 5m
        annotations:
          summary: "{{ $labels.instance }} keeps an earlier configuration, and would not start with this one"
      - alert: IggyGatewayConfigWarnings
        expr: iggy_gateway_config_warnings > 0
        for: 10m
        annotations:
          summary: "the configuration of {{ $labels.instance }} names streams or topics that are missing or not durable; GET /config/warnings lists them"
