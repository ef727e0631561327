rule_files: [../../deploy/alerts.yaml]
tests:
  - name: a good day
    interval: 1m
    input_series:
      - {series: 'up{job="streamguard"}', values: 1+0x30}
      - {series: streamguard_store_up, values: 1+0x30}
      - {series: 'streamguard_unscreened_calls_total{state="refused"}', values: 3+0x30}
      - {series: streamguard_webhooks_waiting, values: 2+0x30}
      - {series: streamguard_webhook_failures_total, values: 7+0x30}
      - {series: 'streamguard_unsent_events_total{output="stdout"}', values: 0+0x30}
      - {series: 'streamguard_verdict_delay_seconds_bucket{le="0.5"}', values: 0+100x30}
      - {series: 'streamguard_verdict_delay_seconds_bucket{le="+Inf"}', values: 0+100x30}
      - {series: streamguard_live_calls, values: 10+0x30}
      - {series: streamguard_lost_audio_seconds_total, values: 0+6x30}
      - {series: streamguard_dropped_audio_seconds_total, values: 0+0x30}
      - {series: 'streamguard_summaries_total{label="spoof"}', values: 0+1x30}
      - {series: 'streamguard_summaries_total{label="genuine"}', values: 0+50x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}
  - name: a day on which every rule fires
    interval: 1m
    input_series:
      - {series: 'up{job="streamguard"}', values: 0+0x30}
      - {series: streamguard_store_up, values: 0+0x30}
      - {series: 'streamguard_unscreened_calls_total{state="refused"}', values: 0+1x30}
      - {series: streamguard_webhooks_waiting, values: 2+0x30}
      - {series: streamguard_webhook_failures_total, values: 0+5x30}
      - {series: 'streamguard_unsent_events_total{output="stdout"}', values: 0+1x30}
      - {series: 'streamguard_verdict_delay_seconds_bucket{le="1"}', values: 0+50x30}
      - {series: 'streamguard_verdict_delay_seconds_bucket{le="5"}', values: 0+100x30}
      - {series: 'streamguard_verdict_delay_seconds_bucket{le="+Inf"}', values: 0+100x30}
      - {series: streamguard_live_calls, values: 10+0x30}
      - {series: streamguard_lost_audio_seconds_total, values: 0+60x30}
      - {series: streamguard_dropped_audio_seconds_total, values: 0+0x30}
      - {series: 'streamguard_summaries_total{label="spoof"}', values: 0+20x30}
      - {series: 'streamguard_summaries_total{label="genuine"}', values: 0+50x30}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 30m, exp_samples: [{value: 8}]}
